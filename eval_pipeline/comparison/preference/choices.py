"""A judge's choices between two runs' outputs, in both orders: those that are stored, and buying the rest."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from eval_pipeline.comparison.preference.judge import PreferenceJudge, material_for
from eval_pipeline.comparison.preference.pairs import OutputPair, Unjudged, output_pairs
from eval_pipeline.export.run_files import FileView
from eval_pipeline.pipeline.spending import SpendingLimits, bought_under, stored_answers
from eval_pipeline.pipeline.view import RunView
from eval_pipeline.records.run import Purpose, Stopped
from eval_pipeline.records.values import digest
from eval_pipeline.report.forecast import Part
from eval_pipeline.report.preference import Favoured, JudgedPair
from eval_pipeline.running.questions import Reply
from eval_pipeline.store.leases import Lease, leases_of
from eval_pipeline.store.preferences import CHOICES, choice_key, save_request

_ORDERS = ((Favoured.A, Favoured.B), (Favoured.B, Favoured.A))


@dataclass(frozen=True)
class StoredChoices:
    judged: list[tuple[OutputPair, JudgedPair]]
    unjudged: list[Unjudged]
    lacking: list[dict[str, Any]]
    """The material of each call that is still to be made."""


@dataclass(frozen=True)
class PreferenceRequest:
    """One judge, asked about two runs."""

    a: RunView
    b: RunView
    judge: PreferenceJudge

    @cached_property
    def key(self) -> str:
        """The same with the runs swapped."""
        return digest([self._run_ids, self.judge.identity])

    def buy(self, limits: SpendingLimits) -> Stopped | None:
        """Makes the calls that have no stored reply. Returns why it stopped short, if it did."""
        store, suite = self.b.store, self.b.suite
        filed = self._in_files()
        wanted = {key: material for key, material in self._questions.items() if key not in filed}
        save_request(store, suite.name, self.key, self._run_ids, self.judge.model_dump(exclude_unset=True))
        lease = Lease(suite.name, self._account, Purpose.JUDGES)
        bought_under(store, suite, lambda: lease, limits)(CHOICES, wanted, self.judge.open)
        return lease.stopped

    def stored(self) -> StoredChoices:
        """Calls nothing."""
        in_store = stored_answers(self.b.store, self.b.suite)(CHOICES, self._questions, self.judge.open)
        replies = {**in_store, **self._in_files()}
        lacking = [m for key, m in self._questions.items() if key not in replies or replies[key].error]
        found = StoredChoices([], [], lacking)
        for pair, orders in self._pairs:
            if isinstance(pair, Unjudged):
                found.unjudged.append(pair)
            elif unjudged := _without_verdict(pair, [replies.get(key) for key in orders]):
                found.unjudged.append(unjudged)
            else:
                found.judged.append((pair, _judged(pair, [replies[key].value for key in orders])))
        return found

    def cost_of(self, lacking: list[dict[str, Any]]) -> Part:
        bounds = [self.judge.most_for(material, self.b.suite.prices) for material in lacking]
        return Part("preference", len(bounds), None if None in bounds else sum(b or 0.0 for b in bounds))

    def leases(self) -> list[Lease]:
        with self.b.store.reading() as connection:
            return leases_of(connection, self._account)

    @property
    def _account(self) -> str:
        """The name that this judge's leases use in place of a run's id.

        So the cap holds over resumes and with the runs swapped, and reaching it leaves neither run
        incomplete.
        """
        return f"preference {self.key}"

    @property
    def _run_ids(self) -> list[str]:
        return sorted([self.a.run.id, self.b.run.id])

    @cached_property
    def _pairs(self) -> list[tuple[OutputPair | Unjudged, dict[str, dict[str, Any]]]]:
        """Returns each pair with the material of its calls by key, a's output first and then b's."""
        identity = self.judge.identity

        def orders(pair: OutputPair | Unjudged) -> dict[str, dict[str, Any]]:
            if isinstance(pair, Unjudged) or pair.is_identical:
                return {}
            found = {}
            for first, second in ((pair.a, pair.b), (pair.b, pair.a)):
                material = material_for(pair.given, first.shown, second.shown)
                found[choice_key(first.result, second.result, [identity, material])] = material
            return found

        return [(pair, orders(pair)) for pair in output_pairs(self.a, self.b)]

    @cached_property
    def _questions(self) -> dict[str, dict[str, Any]]:
        """A pair's two orders are together, so that the cap leaves few pairs half judged."""
        return {key: material for _, orders in self._pairs for key, material in orders.items()}

    def _in_files(self) -> Mapping[str, Reply]:
        """The choices that a packed run brings with it."""
        files = (
            view.file.replies.get(CHOICES, {}) for view in (self.a, self.b) if isinstance(view, FileView)
        )
        return {key: Reply(**reply) for file in files for key, reply in file.items() if not reply["error"]}


def _without_verdict(pair: OutputPair, replies: list[Reply | None]) -> Unjudged | None:
    for reply in filter(None, replies):
        if reply.error:
            return Unjudged(pair.case, pair.repeat, "the judge's call failed", detail=reply.error)
        if reply.value["choice"] is None:
            why = "the judge refused" if reply.value["refused"] else "the judge's reply is unreadable"
            return Unjudged(pair.case, pair.repeat, why, detail=reply.value["reason"])
    return Unjudged(pair.case, pair.repeat, "the judge was not asked yet") if None in replies else None


def _judged(pair: OutputPair, replies: list[dict[str, Any]]) -> JudgedPair:
    choices = (
        {"first": first, "second": second, "tie": Favoured.TIE}[reply["choice"]]
        for reply, (first, second) in zip(replies, _ORDERS, strict=False)
    )
    reasons = tuple(reply["reason"] for reply in replies)
    return JudgedPair(pair.case.id, pair.repeat, tuple(choices), reasons, (pair.a.length, pair.b.length))
