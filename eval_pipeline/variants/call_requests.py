"""The model requests of one call of the user's own code, and what that code says it has spent.

A request that the provider refuses for the run's load is sent again. If the code leaves a request under that
load, or times out after such a wait, its answer is void, and the case is called once more, with few others.
The time-outs of requests, of `asyncio` and of `Future.result` are seen. On Linux, a call's latency also
leaves out the time for which its worker's main thread waited for a core.
"""

import asyncio
import contextlib
import json
import math
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import replace
from urllib.parse import urlsplit

from eval_pipeline.models import retries
from eval_pipeline.models.recorder import RecordedRequest, Recorder, Recordings
from eval_pipeline.models.request import ModelRequest
from eval_pipeline.models.responses import may_be_billed
from eval_pipeline.models.streams import media_type
from eval_pipeline.records.problems import CallError, CapReached, Fatal
from eval_pipeline.records.result import QUEUED, Answer, Step, StepKind, Stop, Usage
from eval_pipeline.records.values import as_text, excerpt
from eval_pipeline.runtime.call_log import ENDED, WorkerMessage
from eval_pipeline.runtime.transfer import (
    POLLED_PATH,
    REFUSALS,
    carried,
    service_at,
    unpacked,
    without_usage_chunk,
)
from eval_pipeline.variants.request_steps import SeenRequest, merged_trace

Period = tuple[float, float]

_NOTICEABLE_WAIT = 0.5


class CallRequests:
    """Takes the messages of a `Transfer` to the recorder, and completes the call's answer with them."""

    def __init__(self, recorder: Recorder, recordings: Recordings, held: float = 0.0) -> None:
        """`held` is reserved for the call as a whole, until its requests reserve for themselves."""
        self.held = held
        self.seen: list[SeenRequest] = []
        self.reported: list[Usage] = []
        """What the code says that it spent, besides what was seen."""
        self.services: set[str] = set()
        """The hosts of the requests that looked like a model's, and were not."""
        self.refusal: CapReached | Fatal | None = None
        """Why a request was refused. The user's code may have swallowed that, but its answer is void."""
        self.lacks_steps = False
        """Whether some of its steps went elsewhere, so that the rest would mislead."""
        self.waited_for_a_core = 0.0
        """The seconds for which other processes, such as our other calls, kept the code from running."""
        self.busy_seconds = 0.0
        """For how long it has taken up the cores that it can use, in threads whose waits are not known."""
        self._recorder, self._recordings = recorder, recordings
        self._open: dict[str, RecordedRequest] = {}
        self._asking: dict[str, asyncio.Timeout] = {}
        self._withdrawn: set[str] = set()
        self._duplicates: list[Usage] = []
        self._is_metered = False
        self._waits: list[Period] = []
        self._flights: list[Period] = []
        self._limit: asyncio.Timeout | None = None
        self._waiting, self._time_left = 0, 0.0
        self._resending: set[str] = set()
        """The requests that are sent again if refused, since the user's code must not fail for our load."""
        self._refusals, self._resend_at = 0, 0.0
        self._is_steered = recorder.concurrency.steers_users_code
        self._patience = math.inf
        self._was_under_load = self._waited_for_money = False
        self._gave_up = self._ran_out_of_time = False
        """Whether the code has left a request unanswered, and whether a deadline of its own has passed."""

    @property
    def is_void(self) -> bool:
        """Whether the code ran out of time after we had held it back, or left a request under our load."""
        if self._waited_for_money or self._refusals or _covered(self._waits) > _NOTICEABLE_WAIT:
            return self._is_steered and (self._gave_up or self._ran_out_of_time)
        return self._is_steered and self._gave_up and self._was_under_load

    def ran_out_of_time(self) -> None:
        """Takes note that a deadline of the code's own has passed, whatever it was doing then."""
        self._ran_out_of_time = True

    def withdraw(self, request_id: str) -> None:
        """Takes note that the code no longer waits for leave to send a request, which so costs nothing."""
        self._ran_out_of_time = True
        self._withdrawn.add(request_id)
        if waiting := self._asking.pop(request_id, None):
            waiting.reschedule(0)
        if recorded := self._open.pop(request_id, None):
            recorded.failed(may_be_billed=False)

    @contextlib.asynccontextmanager
    async def time_limit(self, seconds: float) -> AsyncIterator[None]:
        """Raises `CallError` after that long. The clock stops while a request waits to be sent."""
        try:
            async with asyncio.timeout(seconds) as self._limit:
                yield
        except TimeoutError:
            raise CallError(f"timed out after {seconds:g} s") from None
        finally:
            self._limit = None

    async def start(self, message: WorkerMessage) -> WorkerMessage:
        """Replies to a `request_message`."""
        if message["method"] == "GET":
            return self._poll(message["url"], message["id"])
        request = ModelRequest.parse(
            message["url"], unpacked(message["body"]), message["headers"], message["agent"]
        )
        if request is None:
            self.services.update(filter(None, [service_at(message["url"])]))
            return {}
        self._is_metered |= message.get("is_metered", False)
        self.release()
        with contextlib.suppress(TypeError, ValueError):
            self._patience = float(message["patience"]) or math.inf
        try:
            recorded = await self._unless_withdrawn(request, request_id := message["id"])
        except (CapReached, Fatal) as refusal:
            self.refusal = refusal
            return {"refused": str(refusal)}
        if recorded is None:
            return ENDED
        if request_id in self._withdrawn:
            recorded.failed(may_be_billed=False)
            return ENDED
        self.seen.append(SeenRequest(recorded, message.get("position"), message.get("turn")))
        asking = request.asking_for_usage()
        if recorded.replayed:
            return _replay(without_usage_chunk(recorded.replayed.body) if asking else recorded.replayed.body)
        self._open[request_id] = recorded
        self._was_under_load |= self._recorder.concurrency.is_crowded
        has_attempts = self._refusals < retries.ATTEMPTS_WHILE_OTHERS_PASS
        if self._is_steered and recorded.is_under_our_load and has_attempts:
            self._resending.add(request_id)
        reply = {"id": request_id, "resends": request_id in self._resending}
        return reply | ({"body": json.dumps(asking)} if asking and not message["as_is"] else {})

    def end(self, message: WorkerMessage) -> None:
        """Takes a `Transfer`'s report of how its request ended."""
        if not ((recorded := self._open.pop(message["id"], None)) and recorded.is_open):
            return
        status, now, asked = message.get("status"), time.time(), retries.retry_after(message["limits"])
        if was_refused := status in REFUSALS and not recorded.is_in_background:
            recorded.refused(asked)
        if was_refused and message["id"] in self._resending:
            self._refusals += 1
            self._resend_at = time.monotonic() + retries.backoff(self._refusals, asked)
            self._waits.append((recorded.began, now))
            self.seen = [seen for seen in self.seen if seen.recorded is not recorded]
        else:
            self._flights.append((recorded.began, now))
        self._gave_up |= message.get("gave_up", False)
        if "body" in message:
            seconds = now - recorded.began if recorded.is_in_background else message["seconds"]
            recorded.answered(unpacked(message["body"]), seconds, message["limits"])
            self._gave_up |= recorded.response is None and seconds >= self._patience
        elif not recorded.is_in_background:
            recorded.failed(may_be_billed(status, message["is_json"]) if status else message["was_sent"])

    def report(self, usage: Usage) -> None:
        """Counts what the code says that it spent, unless that is what its requests have shown."""
        if self._was_seen(usage):
            self._duplicates.append(usage)
        else:
            self.reported.append(self._recorder.count(usage))

    def release(self, may_be_billed: bool = False) -> None:
        """Gives back what is held for the call as a whole."""
        held, self.held = self.held, 0.0
        self._recorder.budget.settle(held, None, at_most=held if may_be_billed else None)

    def close(self, answer: Answer) -> Answer:
        """Ends what is still open, and returns the answer with all its usage, steps and time."""
        self._gave_up |= any(recorded.is_open for recorded in self._open.values())
        if self._ran_out_of_time and self._waited_for_money and not (self._is_steered or self.refusal):
            self.refusal = CapReached(
                "The system timed out after a request had waited for room under the cap. Raise --max-cost, "
                "lower --concurrency, or set a limit on its replies, and run again to go on."
            )
        for seen in self.seen:
            if seen.recorded.is_in_background:
                self._recorder.budget.settle(0.0, Usage(), at_most=0.0)
                self.reported.append(Usage())
            seen.recorded.failed(may_be_billed=True)
        for usage in answer.usage:
            self.report(usage)
        usage_seen = [usage for seen in self.seen for usage in seen.recorded.usage]
        answer = replace(answer, usage=usage_seen + self.reported, requests=len(usage_seen))
        own = answer.seconds and max(0.0, answer.seconds - _covered([*self._waits, *self._flights]))
        self._recorder.concurrency.call_ended(own, self.busy_seconds, self.is_void)
        answer = replace(answer, seconds=answer.seconds and self._own_time(answer.seconds))
        if self.seen:
            answer = self._with_steps(answer)
        return replace(answer, trace=None) if self.lacks_steps else answer

    def with_ending(self, answer: Answer) -> Answer:
        """Gives the answer the last reply's ending, if it is that reply. A fault raises `CallError`."""
        response = next((seen.recorded.response for seen in reversed(self.seen)), None)
        if response is None or answer.stop is not Stop.DONE or answer.fallback:
            return answer
        said, output = response.text.strip(), as_text(answer.output).strip()
        if response.fault and output == said:
            raise CallError(f"the model did not finish: {excerpt(response.fault, 200)}", partial=answer)
        return (
            replace(answer, stop=Stop(response.stop))
            if output == said or (said and said in output)
            else answer
        )

    async def _unless_withdrawn(self, request: ModelRequest, request_id: str) -> RecordedRequest | None:
        """Waits until the request may be sent."""
        if request_id in self._withdrawn:
            return None
        # A request that waited beside another of its call would add to that call's time, or wait for itself.
        may_wait, recorder = self._is_steered and not (self._open or self._waiting), self._recorder
        try:
            with self._clock_stopped():
                async with asyncio.timeout(None) as self._asking[request_id]:
                    await retries.pause(self._resend_at - time.monotonic(), recorder.budget.stopped)
                    return await recorder.start(request, self._recordings, may_wait, self._patience)
        except TimeoutError:
            return None
        except asyncio.CancelledError:
            self._ran_out_of_time = True
            raise
        finally:
            self._asking.pop(request_id, None)

    def _poll(self, url: str, request_id: str) -> WorkerMessage:
        """A response that is made in the background is fetched by its id, and shows its usage only then."""
        found = POLLED_PATH.search(urlsplit(url).path)
        for recorded in (
            seen.recorded for seen in self.seen if found and seen.recorded.data.get("id") == found[1]
        ):
            if recorded.replayed:
                return _replay(recorded.replayed.body)
            if recorded.is_in_background:
                self._open[request_id] = recorded
                return {"id": request_id}
        return {}

    def _was_seen(self, usage: Usage) -> bool:
        """Code may report each request's usage or their sum, and under any name of the model."""
        seen = [one for request in self.seen for one in request.recorded.usage]
        if not usage.all_input_tokens + usage.output_tokens:
            prices = [one.usd or 0.0 for one in seen]
            return any(
                usd and math.isclose(usd, usage.usd or 0.0, rel_tol=1e-3) for usd in (*prices, sum(prices))
            )
        alike = [
            one for one in seen if one.output_tokens == usage.output_tokens or _may_be_one_model(one, usage)
        ]
        reported = sum(one.output_tokens for one in (*self._duplicates, usage))
        return bool(alike) and reported <= sum(one.output_tokens for one in seen)

    def _with_steps(self, answer: Answer) -> Answer:
        def is_duplicate(step: Step) -> bool:
            return step.kind is StepKind.MODEL and (step.usage in self._duplicates or step.usage is None)

        # An agent may call tools without telling the model of any, as when it parses the reply's text.
        trace = merged_trace(answer.trace or [], self.seen, is_duplicate)
        has_tools = any(seen.recorded.request.tools for seen in self.seen)
        has_tools |= any(step.kind is StepKind.TOOL for step in trace)
        tools_are_known = has_tools or answer.trace is not None or self._is_metered
        return replace(answer, trace=trace, only_messages=not tools_are_known or None)

    def _own_time(self, measured: float) -> float:
        """Leaves out the waits that we caused, and adds the time that the replayed requests once took."""
        if any(seen.recorded.was_queued for seen in self.seen):
            return QUEUED
        replayed = (seen.recorded.replayed for seen in self.seen)
        recorded = _covered((one.began, one.began + (one.seconds or 0.0)) for one in replayed if one)
        waited = _covered([*self._waits, *self._flights]) - _covered(self._flights)
        # The two kinds of wait can overlap, and a call takes no less than its requests do.
        least = min(measured - waited, _covered(self._flights))
        return max(0.0, least, measured - waited - self.waited_for_a_core) + recorded

    @contextlib.contextmanager
    def _clock_stopped(self) -> Iterator[None]:
        clock, began = asyncio.get_running_loop().time, time.time()
        times_short = (budget := self._recorder.budget).times_short
        if self._limit and not self._limit.expired() and (deadline := self._limit.when()) is not None:
            self._time_left = deadline - clock()
            self._limit.reschedule(None)
        self._waiting += 1
        try:
            yield
        finally:
            self._waiting -= 1
            self._waited_for_money |= budget.times_short > times_short
            self._waits.append((began, time.time()))
            if self._limit and not (self._waiting or self._limit.expired()):
                self._limit.reschedule(clock() + self._time_left)


def _replay(body: bytes) -> WorkerMessage:
    return {"replay": carried(body), "type": media_type(body)}


def _may_be_one_model(seen: Usage, reported: Usage) -> bool:
    first, second = seen.model or "", reported.model or ""
    return first in second or second in first


def _covered(spans: Iterable[Period]) -> float:
    """Returns the time in which at least one of the spans was under way."""
    total = reached = 0.0
    for start, end in sorted(spans):
        total += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return total
