"""The cap and the concurrency of paid calls, and buying answers within them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from eval_pipeline.models.concurrency import FEW, ConcurrencySetting
from eval_pipeline.pipeline.view import RunView
from eval_pipeline.records.run import Purpose, Stopped
from eval_pipeline.records.values import counted
from eval_pipeline.running.budget import Cap
from eval_pipeline.running.questions import Answerer, Ask, Questions, Reply
from eval_pipeline.running.runner import Progress, Runner, Work
from eval_pipeline.running.supervision import supervise
from eval_pipeline.store.database import Store
from eval_pipeline.store.leases import Lease
from eval_pipeline.store.replies import last_reply_id, load_replies
from eval_pipeline.suite.suite import Suite
from eval_pipeline.suite.suite_file import SuiteFile


class Listener:
    """Is told of a run's progress. This base class shows nothing."""

    def say(self, line: str) -> None:
        pass

    def watch(self, purpose: Purpose, progress: Progress) -> None:
        pass


class LeftOfDefaultCap(float):
    """A `max_cost` that the user did not set: what a command's other runs have left of the default."""


def cap_less(cap: Cap, spent: float) -> float:
    """Returns the `max_cost` of a run that shares a cap, of which others have spent so much."""
    left = max(0.0, round(cap.usd - spent, 9))
    return left if cap.explicit else LeftOfDefaultCap(left)


@dataclass(frozen=True)
class SpendingLimits:
    cap: Cap
    concurrency: ConcurrencySetting
    listener: Listener

    @classmethod
    def of(
        cls,
        suite: SuiteFile,
        max_cost: float | None,
        concurrency: ConcurrencySetting | None,
        listener: Listener,
    ) -> "SpendingLimits":
        settings = suite.settings.run
        explicit = max_cost is not None or "max_cost" in settings.model_fields_set
        explicit &= not isinstance(max_cost, LeftOfDefaultCap)
        cap = Cap(settings.max_cost if max_cost is None else max_cost, explicit)
        return cls(cap, concurrency or settings.concurrency, listener)

    def run(
        self,
        store: Store,
        lease: Lease,
        work: Work,
        first: Sequence[str] | None = None,
        more: Callable[[], Sequence[str]] = list,
    ) -> Stopped | None:
        """Does the work, or its `first` keys and then `more`. Returns why it stopped short, if it did."""
        said = set()

        def watch(progress: Progress) -> None:
            again = progress.called_again and (
                f"{counted(progress.called_again, 'call')} timed out or left a request while many ran at "
                f"once. Calling those again, {FEW} at a time."
            )
            for line in (progress.waiting_for, again):
                if line and line not in said:
                    said.add(line)
                    self.listener.say(line)
            self.listener.watch(lease.purpose, progress)

        return supervise(Runner(store, lease, work, self.concurrency, self.cap, first), watch, more)


def stored_answers(store: Store, suite: Suite) -> Ask:
    """Gives what is stored, and calls nothing."""

    def ask(topic: str, questions: Mapping[str, Any], answerer: Answerer) -> dict[str, Reply]:
        with store.reading() as connection:
            stored = load_replies(connection, suite.name, topic, questions) if questions else {}
        return {key: Reply(**stored[key]) for key in questions if key in stored}

    return ask


def bought_answers(view: RunView, purpose: Purpose, limits: SpendingLimits) -> Ask:
    """Gives what is stored, after buying the rest at the run's expense."""
    return bought_under(
        view.store, view.suite, lambda: Lease(view.suite.name, view.run.payer, purpose), limits
    )


def bought_under(store: Store, suite: Suite, new_lease: Callable[[], Lease], limits: SpendingLimits) -> Ask:
    """Gives what is stored, after buying the rest under a lease."""
    stored = stored_answers(store, suite)

    def ask(topic: str, questions: Mapping[str, Any], answerer: Answerer) -> Mapping[str, Reply]:
        with store.reading() as connection:
            planned_at = last_reply_id(connection, suite.name)
        replies = stored(topic, questions, answerer)
        unanswered = {key: q for key, q in questions.items() if key not in replies or replies[key].error}
        if not unanswered:
            return replies
        work = Questions(suite.name, topic, unanswered, answerer, suite.folder, suite.prices, planned_at)
        limits.run(store, new_lease(), work)
        return stored(topic, questions, answerer)

    return ask
