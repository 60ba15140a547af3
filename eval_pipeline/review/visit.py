"""One request: who asks, about which run, with which fields."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property, wraps
from typing import Any, TypeVar
from urllib.parse import urlencode, urlsplit

from eval_pipeline.pipeline.deciding import Seen
from eval_pipeline.records.problems import BadInput
from eval_pipeline.review.browsing import Filter
from eval_pipeline.review.guard import is_loopback
from eval_pipeline.review.open_suite import OpenSuite, Review
from eval_pipeline.review.people import Person
from eval_pipeline.review.suites import Suites
from eval_pipeline.suite.suite_file import FILE

T = TypeVar("T")

PAGE_SIZE = 50


@dataclass
class Visit:
    suites: Suites
    person: Person
    given: Mapping[str, Sequence[str]]
    """The query of a page, or the form of an action."""

    def __getitem__(self, name: str) -> str:
        """The field's last value, or empty text."""
        return ["", *self.all(name)][-1]

    def all(self, name: str) -> Sequence[str]:
        return self.given.get(name, ())

    def prefixed(self, prefix: str) -> dict[str, str]:
        return {name.removeprefix(prefix): self[name] for name in self.given if name.startswith(prefix)}

    def number(self, name: str) -> int | None:
        return whole_number(self[name]) if self[name] else None

    @property
    def author(self) -> str:
        return self.person.name

    @property
    def dagster(self) -> str | None:
        """The address of Dagster's UI, unless it is on a loopback that is not the visitor's."""
        url = self.suites.dagster
        return (
            None
            if url and is_loopback(urlsplit(url).hostname or "") and not self.person.came_by_loopback
            else url
        )

    @cached_property
    def opened(self) -> OpenSuite:
        suites = self.suites
        return suites.with_key(self["suite_key"]) if self["suite_key"] else suites.named(self["suite"])

    @cached_property
    def taken(self) -> dict[str, str]:
        """Returns, by case, the name of somebody else who has it open."""
        return self.opened.open_cases.of_others(self.person)

    def take(self, choose: Callable[[], T | None], case_of: Callable[[T], str]) -> T | None:
        """Opens what `choose` gives, before anybody else can choose it."""
        with self.opened.open_cases.lock:
            if (chosen := choose()) is not None:
                self.opened.open_cases.take(self.person, case_of(chosen))
            return chosen

    @cached_property
    def review(self) -> Review:
        return self.opened.review(self["run"])

    @property
    def filter(self) -> Filter:
        return Filter(**{f.name: self[f.name] for f in fields(Filter) if self[f.name]})

    @property
    def seen(self) -> Seen:
        if not (self["id"] and self["input_hash"]):
            raise BadInput("The form names no case. Reload the page.")
        hashes = self["input_hash"], self["output_hash"] or None, self["trace_hash"] or None
        saw, failed_on = tuple(self["saw"].split()), self["failed_on"] or None
        return Seen(self["id"], *hashes, self["run"] or None, saw, failed_on)

    def page_of(self, items: Sequence[T]) -> tuple[Sequence[T], int, int]:
        """Returns the items of the page that was asked for, its number, and how many pages there are."""
        pages = max(1, -(-len(items) // PAGE_SIZE))
        number = min(max(self.number("page") or 1, 1), pages)
        return items[(number - 1) * PAGE_SIZE :][:PAGE_SIZE], number, pages

    def link(self, path: str, within: Filter | None = None, **query: Any) -> str:
        """An address that names the run, so that a newer one never takes its place in mid-review."""
        run = self.review.view.run.name if "review" in vars(self) else self["run"]
        suite = self.opened.name if "opened" in vars(self) else self["suite"]
        parts = {"suite": suite, "run": run} | (asdict(within) if within else {}) | query
        kept = {name: value for name, value in parts.items() if value not in (None, "")}
        return f"{path}?{urlencode(kept, doseq=True, errors='replace')}" if kept else path


@dataclass(frozen=True)
class Page:
    template: str
    facts: dict[str, Any]


@dataclass(frozen=True)
class ActionResult:
    """How an action ended."""

    say: str
    go: str | None = None
    """Where to go next. By default the form's `data-then`, or else the same page."""
    undo: Sequence[str] = ()
    """What takes it back."""


def whole_number(text: str) -> int:
    if not (text.isdecimal() and len(text) < 16):
        raise BadInput(f'"{text}" is not a whole number.')
    return int(text)


def edits_suite_file(act: Callable[[Visit], ActionResult]) -> Callable[[Visit], ActionResult]:
    """Lets an action that changes suite.yaml be undone."""

    @wraps(act)
    def undoable(visit: Visit) -> ActionResult:
        with visit.opened.undoer.recording(visit.opened.folder / FILE) as undo:
            done = act(visit)
        return replace(done, undo=undo)

    return undoable
