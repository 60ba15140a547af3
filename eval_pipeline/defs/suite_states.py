"""The suites in a folder as they are now, each readable or not, for a process that outlives their edits."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from eval_pipeline.labels.load import load_suite
from eval_pipeline.labels.source import source_of
from eval_pipeline.pipeline.versions import Versions
from eval_pipeline.records.files import stamp
from eval_pipeline.records.problems import BadInput, StoreFault
from eval_pipeline.runtime.secrets import redact
from eval_pipeline.store import annotations
from eval_pipeline.suite.suite import Suite
from eval_pipeline.suite.suite_file import FILE, REGRESSIONS, SuiteFile, read_suite_file
from eval_pipeline.variants.fingerprint import Fingerprint, watched

_MOST_FILES = 5000
_Stamp = dict[Path, tuple[int, ...]]
_read: dict[Path, tuple[_Stamp, "SuiteState"]] = {}


@dataclass(frozen=True)
class SuiteState:
    folder: Path
    file: SuiteFile | None = None
    """None if suite.yaml cannot be read."""
    suite: Suite | None = None
    """None if there is any problem."""
    problems: list[str] = field(default_factory=list)
    versions: Versions | None = None
    fingerprints: dict[str, str] = field(default_factory=dict)
    sources: list[Path] = field(default_factory=list)
    """Its variants' files, which may be outside its folder."""

    @property
    def name(self) -> str:
        return self.file.name if self.file else self.folder.name

    def version(self, step: str, variant: str = "") -> str | None:
        return self.versions.step(step, self.fingerprints.get(variant, "")) if self.versions else None


def suite_folders(folder: Path | str) -> list[Path]:
    """Returns `folder` if it is a suite, or else the suites in it, each followed by its regression suite.

    Raises `BadInput` if there is none.
    """
    root = Path(folder).expanduser().resolve()
    if found := [root] if (root / FILE).is_file() else sorted(f.parent for f in root.glob(f"*/{FILE}")):
        return [one for outer in found for one in with_regressions(outer)]
    raise BadInput(
        f"There is no suite in {folder}. Name a folder of suites, or run `eval-pipeline init DIR`."
    )


def with_regressions(folder: Path) -> list[Path]:
    """Returns a suite's folder, and that of the regression suite inside it if there is one."""
    return [folder, folder / REGRESSIONS] if (folder / REGRESSIONS / FILE).is_file() else [folder]


def read_state(folder: Path) -> SuiteState:
    """Never raises for what a user wrote, and reads the files again only if one of them has changed."""
    before, state = _read.get(folder, ({}, SuiteState(folder)))
    if (now := _stamp(state)) != before:
        _read[folder] = now, (state := _load(folder))
    return state


def _load(folder: Path) -> SuiteState:
    file = None
    sources: list[Path] = []
    try:
        file = read_suite_file(folder)
        suite = load_suite(folder)
        variants = suite.settings.variants
        sources += [path for v in variants.values() for path in (*v.files(folder), *watched(v, folder))]
        return SuiteState(folder, suite, suite, [], Versions.of(suite), _fingerprints(suite), sources)
    except BadInput as bad:
        problems = [str(problem) for problem in bad.problems]
    except Exception as error:
        # Whatever is wrong with one suite, the others must load.
        problems = [f"{type(error).__name__}: {error}"]
    earlier = _read[folder][1].sources if folder in _read else []
    state = SuiteState(folder, file, None, [redact(p) for p in problems], sources=[*sources, *earlier])
    # The code versions of an asset's suite need no cases, and the run that first takes those stores them.
    with suppress(BadInput, OSError):
        if file and file.settings.cases.asset:
            pins = {name: check.pin(folder) for name, check in file.settings.checks.items()}
            empty = Suite(folder, file.settings, file.lines, file.saved_in, cases=[], columns=[], pins=pins)
            return replace(state, versions=Versions.of(empty), fingerprints=_fingerprints(file))
    return state


def _fingerprints(file: SuiteFile) -> dict[str, str]:
    return {name: Fingerprint.of(one, file.folder).hash for name, one in file.settings.variants.items()}


def _stamp(state: SuiteState) -> _Stamp:
    paths = {state.folder / FILE, *state.sources, *islice(_files(state.folder), _MOST_FILES)}
    stamps = {path: stamp(path) for path in paths}
    # While the store is down an asset's snapshot has no stamp, and loading it says why.
    with suppress(BadInput, StoreFault):
        stamps |= {state.folder: source_of(state.file).stamp(state.file)} if state.file else {}
    return stamps


def _files(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__", "node_modules")))
        # These grow while a run goes on, and change nothing that is loaded.
        growing = (annotations.FILE, ".log")
        yield from (Path(parent, name) for name in sorted(files) if not name.endswith(growing))
