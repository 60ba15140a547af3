"""What Dagster calls a suite's and a variant's parts."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import dagster as dg

from eval_pipeline.grading.metrics.gates import Gate
from eval_pipeline.records.values import digest
from eval_pipeline.suite.addresses import job_name, name_stem
from eval_pipeline.suite.suite_file import FILE, SuiteFile, slug

NIGHT_TAG = "eval_pipeline/night"
"""The tag of a scheduled run. Its value is the suite's prefix."""
RUN_TAG = "eval_pipeline/run"
FREE_TAG = "eval_pipeline/free"
"""A Dagster run with this tag makes no paid call, to a variant, a judge or the triage model."""
ALL_CASES_TAG = "eval_pipeline/all_cases"
"""The tag of a Dagster run that also covers the cases that it has just taken from an asset: the suite's
prefix."""
LAST_KEY_TAG = "eval_pipeline/last_partition"
"""The tag that says where the partitions ended when such a run took its cases."""
PAY_TAG = "eval_pipeline/pay"
"""Set to `true`, it lets a Dagster run pay for every variant that it covers."""

_ASSETS = ["results", "run", "grades", "metrics", "failures", "evidence", "proposed_modes", "confirmed_modes"]
_ASSETS += ["ranking", "comparison", "report"]
_BOUNDS = {">": "min", "<": "max", "=": "is"}


@dataclass(frozen=True)
class SuiteNames:
    prefix: str

    @property
    def labels(self) -> dg.AssetKey:
        return dg.AssetKey([self.prefix, "labels"])

    @property
    def annotations(self) -> dg.AssetKey:
        return dg.AssetKey([self.prefix, "annotations"])

    @property
    def store(self) -> str:
        return f"eval_pipeline_{self.prefix}_store"

    @property
    def loaded(self) -> str:
        return f"eval_pipeline_{self.prefix}_suite"

    @property
    def files(self) -> str:
        return f"eval_pipeline_{self.prefix}_files"

    @property
    def sensor(self) -> str:
        return f"{self.prefix}__watch"


@dataclass(frozen=True, init=False)
class VariantNames(SuiteNames):
    suite: SuiteFile
    variant: str

    def __init__(self, suite: SuiteFile, variant: str) -> None:
        vars(self).update(prefix=slug(suite.name), suite=suite, variant=variant)

    @property
    def baseline(self) -> "VariantNames | None":
        """The baseline variant's names, or None if this is the baseline."""
        first = next(iter(self.suite.settings.variants))
        return None if first == self.variant else VariantNames(self.suite, first)

    @property
    def group(self) -> str:
        """The asset group and the job."""
        return job_name(self.suite, self.variant)

    @property
    def retry_job(self) -> str:
        return f"{self.group}__retry_failed"

    @property
    def schedule(self) -> str:
        return f"{name_stem(self.suite, self.variant)}__nightly"

    def key(self, asset: str) -> dg.AssetKey:
        return dg.AssetKey([self.prefix, slug(self.variant), asset])

    def op(self, asset: str) -> str:
        return "__".join(self.key(asset).path)

    def from_on(self, first: str) -> list[dg.AssetKey]:
        """The keys of `first` and of the variant's assets after it."""
        assets = [asset for asset in _ASSETS if self.baseline or asset != "comparison"]
        return [self.key(asset) for asset in assets[assets.index(first) :]]


def variant_of(key: dg.AssetKey) -> tuple[str, str] | None:
    """The suite and the variant in the key of a variant's asset."""
    return (key.path[0], key.path[1]) if len(key.path) == 3 and key.path[2] in _ASSETS else None


def gate_names(gates: Sequence[str]) -> dict[str, str]:
    """Returns each gate by its check's name, which keeps its history when the bound or the order of gates
    changes."""
    parsed = [Gate.parse(text) for text in dict.fromkeys(gates)]
    subjects = [(g.metric, g.side, _BOUNDS[g.test[0]]) for g in parsed]
    stems = ["_".join(slug(part) for part in subject if part != "value") for subject in subjects]
    same_stem, same_subject = Counter(stems), Counter(subjects)
    return {
        stem + (f"_{digest(g.text if same_subject[s] > 1 else s)[:6]}" if same_stem[stem] > 1 else ""): g.text
        for g, s, stem in zip(parsed, subjects, stems, strict=True)
    }


def naming_problems(suites: Sequence[SuiteFile]) -> dict[Path, str]:
    """Returns, by folder, the suites that Dagster cannot name or cannot tell apart."""
    problems = {}
    owners: dict[str, list[tuple[SuiteFile, str]]] = defaultdict(list)
    for suite in suites:
        if not _allowed(slug(suite.name)):
            problems[suite.folder] = f'{FILE}: Dagster reserves the name "{suite.name}". Set another `name:`.'
        for names in (VariantNames(suite, variant) for variant in suite.settings.variants):
            for name in (names.group, names.retry_job, names.op("results")):
                owners[name].append((suite, names.variant))
    for name, claims in owners.items():
        for (suite, variant), (other, its) in zip(claims, claims[1:] + claims[:1], strict=True):
            if other is not suite:
                clash = (
                    f'Dagster would call parts of both "{suite.name}" and the suite in {other.folder} {name}'
                )
                problems.setdefault(suite.folder, f"{FILE}: {clash}. Give one of them another `name:`.")
            elif its != variant:
                clash = f'Dagster would call parts of both the variants "{variant}" and "{its}" {name}'
                problems.setdefault(suite.folder, f"{FILE}: {clash}. Rename one.")
    return problems


def _allowed(name: str) -> bool:
    try:
        dg.GraphDefinition(name)
    except dg.DagsterInvalidDefinitionError:
        return False
    return True
