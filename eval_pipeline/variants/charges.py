"""Pays for the calls of a system that sends its own model requests, whether or not they are seen."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import replace
from typing import TypeVar

from eval_pipeline.models.concurrency import WITH_A_SERVICE
from eval_pipeline.models.recorder import Recorder, Recordings
from eval_pipeline.models.retries import Transient
from eval_pipeline.records.problems import CallAgain, CallError, Fatal, RunStopped
from eval_pipeline.records.result import Answer, Usage
from eval_pipeline.variants.call_requests import CallRequests
from eval_pipeline.variants.variant import Setting

T = TypeVar("T")

_BLIND_CALLS = 3
"""So many calls with no sign of a cost show that it is out of sight. Fewer may have needed no model."""


class Charges:
    """Holds a call's ceiling while it runs, or else the most that a call has reported so far."""

    def __init__(self, setting: Setting, ceiling: float | None = None, is_variant: bool = False) -> None:
        """`ceiling` is the most that one call can cost, by the user's word."""
        self.recorder = Recorder(setting.prices, setting.budget, setting.concurrency, ceiling)
        self.reaches_out = False
        """Whether the system may pay unseen: it is a program, or has started one or opened a connection."""
        self._budget, self._ceiling, self._is_variant = setting.budget, ceiling, is_variant
        self._surroundings = setting.surroundings
        self._dearest, self._has_shown_a_cost, self._blind_calls = 0.0, False, 0

    async def paid(self, run: Callable[[CallRequests], Awaitable[Answer]], recordings: Recordings) -> Answer:
        """Makes one call. Its answer, or the `partial` of its fault, gains what was seen and is priced."""
        self._refuse_if_blind()
        held = max(self._ceiling or 0.0, self._dearest)
        if held or self._is_variant:
            await self._budget.reserve(held)
        requests, answer = CallRequests(self.recorder, recordings, held), Answer()
        fault: CallError | Transient | None = None
        was_cut_off = may_have_paid = True
        try:
            answer, was_cut_off, may_have_paid = await run(requests), False, bool(self._ceiling)
        except CallError as error:
            answer, fault, was_cut_off = error.partial or answer, error, error.partial is None
        except Transient as error:
            answer, fault, was_cut_off, may_have_paid = (
                error.partial or answer,
                error,
                False,
                error.maybe_billed,
            )
        except (RunStopped, Fatal):
            was_cut_off = may_have_paid = False
            raise
        finally:
            answer = self._closed(requests, answer)
            reported = sum(usage.usd or 0.0 for usage in requests.reported)
            is_untold = not answer.usage or any(usage.usd is None for usage in answer.usage)
            requests.release(may_be_billed=reported < held and (was_cut_off or (may_have_paid and is_untold)))
            self._dearest = max(self._dearest, reported)
        if requests.refusal:
            raise requests.refusal
        if requests.is_void:
            raise CallAgain
        self._has_shown_a_cost |= bool(answer.usage or requests.seen)
        if fault:
            fault.partial = answer if fault.partial or requests.seen or answer.usage else None
            raise fault
        self._blind_calls += self.reaches_out
        if self._ceiling == 0 and not answer.usage:
            answer = replace(answer, usage=[self.recorder.count(Usage())])
        return requests.with_ending(answer) if self._is_variant else answer

    async def apart(self, run: Callable[[CallRequests], Awaitable[T]], recordings: Recordings) -> T:
        """Runs code that is no case's call, such as an import. Its requests count for the run."""
        requests = CallRequests(self.recorder, recordings)
        try:
            return await run(requests)
        finally:
            self._closed(requests, Answer())
            if requests.refusal:
                raise requests.refusal

    def note_services(self, hosts: Collection[str]) -> None:
        """Takes the hosts, other than a model's, that the system has called."""
        if hosts:
            self.recorder.concurrency.keep_to(WITH_A_SERVICE)
        if self._surroundings:
            self._surroundings.note_services(hosts)

    def _closed(self, requests: CallRequests, answer: Answer) -> Answer:
        self.note_services(requests.services)
        return requests.close(answer)

    def _refuse_if_blind(self) -> None:
        is_unknown = self._is_variant and self._ceiling is None and not self._has_shown_a_cost
        if is_unknown and self._budget.is_explicit and self._blind_calls >= _BLIND_CALLS:
            raise Fatal(
                f"No model request was seen in {self._blind_calls} calls, so max_cost cannot be kept. "
                "Give the variant `max_cost_per_call`. If it pays nothing, give a function `free: true`, and "
                "a command `max_cost_per_call: 0`."
            )


def counted_answer(setting: Setting, answer: Answer) -> Answer:
    """Counts and prices the usage of an answer that was given elsewhere."""
    recorder = Recorder(setting.prices, setting.budget, setting.concurrency)
    return replace(answer, usage=[recorder.count(usage) for usage in answer.usage])
