"""Inspect's logs, and the folders of its eval sets."""

import re
import struct
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product, takewhile
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from zipfile import BadZipFile, ZipFile, ZipInfo

import pyarrow

from eval_pipeline.grading.check import GradedBy
from eval_pipeline.importers.directions import directed
from eval_pipeline.importers.messages import Conversation, read_message, stop_of
from eval_pipeline.importers.recording import INSPECT, ImportedScore, LoggedTrace, field_at, moment
from eval_pipeline.importers.source import LogFormat, NumberedRecord, Source
from eval_pipeline.importers.tokens import Tokens, read_tokens
from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.records.result import Step, StepKind, Stop, Usage
from eval_pipeline.records.values import as_text, digest
from eval_pipeline.suite.follow import FieldNames
from eval_pipeline.tables import limits
from eval_pipeline.tables.cells import as_id
from eval_pipeline.tables.json_text import parse_value

_ZSTANDARD = 93
_LOCAL_HEADER = struct.Struct("<26xHH")

_OTHER_ROLES = re.compile(r"user|simulat|grader|judge", re.IGNORECASE)
_COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")

_ATTACHMENT = "attachment://"
_NO_VERDICT = ("grader_failed", "scoring_failed")
_NO_GRADE = "Grade not found in model output"
_OWN_SCORERS = (
    "includes",
    "pattern",
    "answer",
    "exact",
    "choice",
    "math",
    "model_graded_qa",
    "model_graded_fact",
)
_SCORED_ANYWAY = "under score_on_error, a sample that ended in an error counts by its scores, as in Inspect."
_INVALIDATED = "a sample that was invalidated in Inspect is an error here, until a retry replaces it."
_SAMPLING = ("temperature", "top_p", "top_k", "max_tokens", "reasoning_effort", "reasoning_tokens", "effort")


def read_archive(path: Path, name: str) -> dict[str, Any]:
    """The log as its `.json` form holds it. A log that is still being written has the samples so far."""
    with limits.checked_zip(path, name) as archive:
        # A sample that was scored again is appended under the same name.
        members = {member.filename: member for member in archive.infolist()}
        header = members.get("header.json") or members.get("_journal/start.json")
        if header is None:
            raise BadInput(
                Problem("this zip is not an Inspect log. Unpack it, and import what it holds.", name)
            )
        wanted = [
            header,
            *(m for n, m in members.items() if n.startswith("samples/") and n.endswith(".json")),
        ]
        try:
            log, *samples = (parse_value(_unpacked(archive, path, member).decode()) for member in wanted)
            return {**log, "samples": samples}
        except (
            BadZipFile,
            NotImplementedError,
            OSError,
            TypeError,
            ValueError,
            zlib.error,
            struct.error,
        ) as error:
            raise BadInput(Problem(f"the log is damaged ({error}). Copy it again.", name)) from None


def _unpacked(archive: ZipFile, path: Path, member: ZipInfo) -> bytes:
    if member.compress_type != _ZSTANDARD:
        return archive.read(member)
    # zipfile reads Zstandard only from Python 3.14.
    with path.open("rb") as file:
        file.seek(member.header_offset)
        file.seek(sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))), 1)
        data: bytes = pyarrow.decompress(
            file.read(member.compress_size), member.file_size, "zstd", asbytes=True
        )
    if zlib.crc32(data) != member.CRC:
        raise BadZipFile(f"{member.filename} fails its checksum")
    return data


class Events:
    def __init__(self, sample: dict[str, Any]) -> None:
        self._sample, self._events = sample, sample.get("events") or []
        self._calls: list[tuple[dict[str, Any], str]] = []
        """Each model call, with the scorer that made it, if one did."""
        scorers: dict[str | None, str] = {}
        for event in self._events:
            scorer = as_text(event.get("name")) if event.get("type") == "scorer" else ""
            if event.get("event") == "span_begin":
                scorers[event["id"]] = scorer or scorers.get(event.get("parent_id"), "")
            elif event.get("event") == "step" and scorer:
                # Older logs have steps in place of spans.
                scorers[None] = scorer if event.get("action") == "begin" else ""
            elif event.get("event") == "model":
                self._calls.append((event, scorers.get(event.get("span_id"), "")))

    def asked_a_model(self, scorer: str) -> bool:
        return any(name == scorer for _, name in self._calls)

    def offered_tools(self) -> list[Any]:
        own = (e for e, scorer in self._calls if not (scorer or _OTHER_ROLES.search(as_text(e.get("role")))))
        return [event.get("tools") for event in own]

    def failed_in_scoring(self) -> bool:
        """Whether the sample's error came after its solver had finished."""
        before = takewhile(lambda event: event.get("event") != "error", self._events)
        stages = [
            e.get("type")
            for e in before
            if e.get("event") in ("span_begin", "step") and not e.get("parent_id")
        ]
        return bool(self._sample.get("error")) and stages[-1:] in (["scorers"], ["scorer"])

    def error(self) -> str | None:
        """A failed model call's own error comes first, since the sample's begins with the whole request."""
        if not (error := self._sample.get("error")):
            return None
        message = as_text(error.get("message"))
        of_call = self._calls[-1][0].get("error") if self._calls and "Request:" in message else None
        return as_text(of_call or message).rpartition("\n}\n")[2].strip() or "error"

    def tokens(self) -> tuple[Tokens, list[Usage]]:
        """The solver's, and those of graders and simulated users.

        Call by call where those add up to the totals, since a price can depend on a call's size.
        """
        totals = self._sample.get("model_usage") or {}
        stated = sum((_tokens(model, counts) for model, counts in totals.items()), Tokens())
        own: list[Usage] = []
        others: list[Usage] = []
        for event, scorer in self._calls:
            if event.get("cache") != "read":
                usage = _tokens(event.get("model"), (event.get("output") or {}).get("usage") or {}).usage
                (others if scorer or _OTHER_ROLES.search(as_text(event.get("role"))) else own).extend(usage)
        if _sums(own + others) != _sums(stated.usage):
            own = [rest for total in stated.usage if any(_sums([rest := _less(total, others)]))]
        return replace(stated, usage=own), others


def model_name(name: Any) -> str:
    """Returns a model's name without its provider."""
    return as_text(name).rpartition("/")[2]


def _tokens(model: Any, counts: dict[str, Any]) -> Tokens:
    return read_tokens(model_name(model), counts, usd=counts.get("total_cost"))


def _sums(usage: list[Usage]) -> list[int]:
    return [sum(getattr(one, name) for one in usage) for name in _COUNTS]


def _less(total: Usage, others: list[Usage]) -> Usage:
    if not (same := [usage for usage in others if usage.model == total.model]):
        return total
    given, made, read, written = (max(0, a - b) for a, b in zip(_sums([total]), _sums(same), strict=True))
    return Usage(total.model, given, made, read, written)


def is_log(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("eval"), dict) and "task" in value["eval"]


def is_index(value: Any) -> bool:
    """Whether it only lists logs, as `eval-set.json`, `logs.json` and `listing.json` do."""
    if not isinstance(value, dict) or not value:
        return False
    return {"eval_set_id", "tasks"} <= value.keys() or all(
        name.endswith((".eval", ".json"))
        and isinstance(entry, dict)
        and (is_log(entry) or "task_id" in entry)
        for name, entry in value.items()
    )


class Samples:
    """A sample is a case, an epoch is a repeat, and the model is the variant."""

    def __init__(self, log: dict[str, Any]) -> None:
        self._about = log["eval"]
        self._accuracies = {*_OWN_SCORERS, *_accuracies(log)}
        self._setup = _setup(log)
        self._score_names: dict[str, dict[str, None]] = defaultdict(dict)
        """The names of each scorer's scores, which a sample that it failed on does not tell."""
        for sample in log["samples"]:
            for scorer, given in (sample.get("scores") or {}).items():
                if given.get("value") is not None:
                    self._score_names[scorer] |= dict.fromkeys(_values(scorer, given))

    def read(self, sample: dict[str, Any]) -> LoggedTrace:
        attached, about, events = sample.get("attachments") or {}, self._about, Events(sample)
        conversation = Conversation.of(_resolved(sample.get("messages") or [], attached))
        conversation.tools += _resolved(events.offered_tools(), attached)
        tokens, others = events.tokens()
        scores, notes = list(self._scores(sample.get("scores") or {}, events)), []
        error = None if events.failed_in_scoring() else events.error()
        if invalidation := sample.get("invalidation"):
            error = f"it was invalidated: {invalidation.get('reason') or 'no reason was given'}"
            scores, notes = [], [_INVALIDATED]
        elif error and scores and field_at(about, "config.score_on_error"):
            conversation.append(Step(StepKind.EVENT, "error", error))
            error, notes = None, [_SCORED_ANYWAY]
        answer = conversation.answer(tokens.usage, sample.get("total_time"))
        output = _resolved(sample.get("output") or {}, attached)
        if choices := output.get("choices"):
            final = output.get("completion") or read_message(choices[0]["message"]).text
            answer = replace(
                answer, output=final or answer.output, stop=stop_of(choices[0].get("stop_reason"))
            )
        if sample.get("limit"):
            answer = replace(answer, stop=Stop.STEP_LIMIT)
        question = _resolved(sample["input"], attached)
        if isinstance(question, list):
            question = "\n\n".join(step.output for step in Conversation.of(question).said("user"))
        labels = {"target": sample.get("target"), "choices": sample.get("choices")}
        reducers = (about.get("config") or {}).get("epochs_reducer") or ["mean"]
        recording = LoggedTrace(
            as_id(sample["id"]),
            question,
            answer,
            error=error,
            scores=scores,
            notes=notes,
            setup=self._setup,
            labels=(sample.get("metadata") or {}) | {name: value for name, value in labels.items() if value},
            repeat=as_text(sample.get("epoch", 1)),
            variant=model_name(about.get("model")) or "recorded",
            task=as_text(about["task"]),
            log=f"{about.get('created')} {about.get('task_id')}",
            reducer="" if reducers[0] == "mean" else as_text(reducers[0]),
            others_usage=others,
            unread=tokens.unread,
            time=moment(sample.get("started_at") or about.get("created")),
        )
        # A retry writes a new log under the same task_id.
        return replace(
            recording,
            log=as_text(about.get("task_id") or about.get("created")),
            variant_details=_variant_details(about),
            task_details=_settings(about.get("task_args") or {}),
            one_attempt=True,
            former_key=recording.key,
        )

    def _scores(self, scores: dict[str, Any], events: Events) -> Iterator[ImportedScore]:
        if events.failed_in_scoring():
            scorers = [*self._score_names, *(scorer["name"] for scorer in self._about.get("scorers") or ())]
            scores = {scorer: {"explanation": events.error()} for scorer in scorers} | scores
        for scorer, given in scores.items():
            reason = as_text(given.get("explanation"))
            by: GradedBy = (
                "model" if scorer.startswith("model_graded") or events.asked_a_model(scorer) else "code"
            )
            values = _values(scorer, given)
            if (
                given.get("value") is None
                or given.get("reason") in _NO_VERDICT
                or reason.startswith(_NO_GRADE)
            ):
                values = dict.fromkeys(self._score_names.get(scorer) or values)
            for name, value in values.items():
                if value is None:
                    yield ImportedScore.ungraded(name, reason or given.get("reason") or "unscored", by)
                else:
                    yield directed(ImportedScore.of(name, value, reason, by), name in self._accuracies)


def _accuracies(log: dict[str, Any]) -> Iterator[str]:
    """Yields the names of the scores that Inspect reports as an accuracy."""
    for scorer in log["eval"].get("scorers") or ():
        if isinstance(metrics := scorer.get("metrics"), list) and any(
            as_text(field_at(metric, "name")).rpartition("/")[2] == "accuracy" for metric in metrics
        ):
            yield scorer["name"]
    for score in field_at(log, "results.scores") or ():
        if "accuracy" in (score.get("metrics") or ()):
            name, scorer = score["name"], score.get("scorer")
            yield f"{scorer}.{name}" if scorer and scorer != name else name


def _setup(log: dict[str, Any]) -> tuple[str, ...]:
    """Hashes of the model's arguments, which may hold a key, its system message and the solver's steps."""
    about = log["eval"]
    parts = {
        "model_args": about.get("model_args"),
        "system": field_at(about, "model_generate_config.system_message"),
        "plan": [[step.get("solver"), step.get("params")] for step in field_at(log, "plan.steps") or ()],
    }
    return tuple(f"{name}={digest(part)[:8]}" for name, part in parts.items() if part)


def _values(scorer: str, given: dict[str, Any]) -> dict[str, Any]:
    value = given.get("value")
    return (
        {f"{scorer}.{key}": part for key, part in value.items()}
        if isinstance(value, dict)
        else {scorer: value}
    )


def _variant_details(about: dict[str, Any]) -> tuple[str, ...]:
    config = about.get("model_generate_config") or {}
    named = (
        as_text(about.get("model")).rpartition("/")[0],
        urlsplit(as_text(about.get("model_base_url"))).hostname,
        as_text(about.get("solver")),
    )
    settings = {name: config[name] for name in _SAMPLING if name in config} | (about.get("solver_args") or {})
    return *filter(None, named), *_settings(settings)


def _settings(given: dict[str, Any]) -> tuple[str, ...]:
    return tuple(f"{name}={as_text(value)}" for name, value in sorted(given.items()))


def _resolved(value: Any, attached: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _resolved(inner, attached) for key, inner in value.items()}
    if isinstance(value, list):
        return [_resolved(inner, attached) for inner in value]
    if isinstance(value, str) and value.startswith(_ATTACHMENT):
        return attached.get(value.removeprefix(_ATTACHMENT), value)
    return value


def _unfinished(log: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yields an errored sample, whose input is unknown, for each that a stopped evaluation was to run."""
    about, samples = log["eval"], log.get("samples") or ()
    done = {(sample["id"], sample.get("epoch", 1)) for sample in samples}
    dataset, config = about.get("dataset") or {}, about.get("config") or {}
    error = {"message": f"Inspect did not run it: the log has the status {log.get('status') or 'started'}"}
    for sample, epoch in product(dataset.get("sample_ids") or (), range(1, (config.get("epochs") or 1) + 1)):
        if (sample, epoch) not in done:
            yield {"id": sample, "epoch": epoch, "input": None, "error": error}


def _read_file(source: Source, items: Sequence[NumberedRecord], fields: FieldNames) -> None:
    for _, log in items:
        if log.get("status") != "success":
            log = {**log, "samples": [*(log.get("samples") or ()), *_unfinished(log)]}
            if not (log["eval"].get("dataset") or {}).get("sample_ids"):
                source.notes.append(f"{source.name} did not finish, and does not say which samples it lacks.")
        if log.get("samples"):
            source.take(((None, sample) for sample in log["samples"]), Samples(log).read)
        elif log.get("status") == "success":
            raise ValueError(
                "this Inspect log holds no samples. Run Inspect again without its --no-log-samples."
            )


FORMAT = LogFormat(INSPECT, lambda values, _: is_log(values[0]), _read_file)
