"""The one place through which a model request passes, whoever made it: replay or reserve, then settle.

A request that a case sends twice is two draws. One that the user's code makes once and caches counts for the
case that came first, and is replayed for that case only. A case whose code raises on a reply gets that reply
again, until it is redone. `--fresh` and `--redo` replay only what the same command bought before it was cut
short. A replay never shows that a case is steady.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import count
from urllib.parse import urlsplit

from eval_pipeline.models.budget import RunBudget
from eval_pipeline.models.concurrency import Concurrency
from eval_pipeline.models.prices import Prices, how_to_price
from eval_pipeline.models.request import ModelRequest, may_write_cache
from eval_pipeline.models.responses import Response
from eval_pipeline.models.throttle import Permit
from eval_pipeline.models.token_bound import input_bound
from eval_pipeline.records.problems import CapReached, Fatal, RunStopped
from eval_pipeline.records.recording import Recording
from eval_pipeline.records.result import QUEUED, Stop, Usage
from eval_pipeline.records.values import Json, as_text
from eval_pipeline.runtime.secrets import redact


class Recordings:
    """The recordings for one call. This base class finds none and keeps none."""

    run = ""
    """The id of the call's run."""

    def __init__(self) -> None:
        self._drawn: set[str] = set()

    def draw(self, identity: str) -> str:
        """Names one sending of a request. A call that sends the same one twice makes two draws."""
        draw = next(draw for n in count() if (draw := f"{identity} {n}") not in self._drawn)
        self._drawn.add(draw)
        return draw

    def give_back(self, draw: str) -> None:
        """Leaves the draw to the next attempt, since this one has no reply to keep."""
        self._drawn.discard(draw)

    def find(self, draw: str) -> Recording | None:
        """Returns the reply to replay. The call's run then has a copy of it."""
        return None

    def keep(self, draw: str, recording: Recording) -> None:
        """Stores a reply, in one transaction with the money that has been settled for it."""


class Recorder:
    """Accounts for the requests of one system in one start of a run."""

    def __init__(
        self, prices: Prices, budget: RunBudget, concurrency: Concurrency, ceiling: float | None = None
    ) -> None:
        """`ceiling` is the most that a whole call of the system can cost, by its user's word."""
        self.prices, self.budget, self.concurrency, self.ceiling = prices, budget, concurrency, ceiling
        self.shortfalls: dict[str | None, float] = defaultdict(float)
        """By model, the most by which a bill has passed its bound, as behind a gateway that adds a prompt."""

    async def start(
        self, request: ModelRequest, recordings: Recordings, may_wait: bool = True, patience: float = math.inf
    ) -> "RecordedRequest":
        """Replays the request, or waits for a place and for its money. Raises `CapReached` or `Fatal`.

        Unless it `may_wait` for a place, it takes one beyond the server's limit. `patience` is its time-out.
        """
        started = RecordedRequest(self, request, recordings)
        if not started.replay():
            try:
                await started.get_ready(may_wait, patience)
            except BaseException:
                started.failed(may_be_billed=False)
                raise
        return started

    def count(self, usage: Usage) -> Usage:
        """Counts usage that a system has reported by itself, and returns it with its price."""
        usage = self._free_if_said(self.prices.priced(usage))
        self.budget.settle(0.0, usage)
        return usage

    def bound(self, request: ModelRequest) -> float | None:
        """Returns the most that a request can cost, or None if there is no telling."""
        if request.api is None or request.model is None:
            return self.ceiling
        prices, sent, generated = (
            self.prices.at(request.seller, request.terms),
            input_bound(request.body),
            request.most_output,
        )
        usd = prices.at_most(
            request.model, sent, generated, caching=may_write_cache(request.api, request.body)
        )
        usd += sum(prices.at_most(advisor, sent + generated, generated) for advisor in request.advisors)
        # A system that is said to be free is not believed about a model that has a price.
        if self.ceiling is None or (
            self.ceiling == 0 and self.prices.at(request.seller).knows(request.model)
        ):
            return usd
        return min(usd, self.ceiling)

    def usage(self, request: ModelRequest, response: Response | None, batch: bool = False) -> Usage:
        """Prices a response by the model that was asked for, or failing that by the one that answered."""
        if response is None or response.tokens is None:
            return self._free_if_said(Usage())
        prices = self.prices.at(request.seller, request.terms.served(response.terms))
        model = (
            response.model
            if not prices.knows(request.model) and prices.knows(response.model)
            else request.model
        )
        billed = [(model or response.model, response.tokens), *response.advice]
        parts = [prices.priced(Usage(name or model, batch=batch, **counts)) for name, counts in billed]  # type: ignore[arg-type]
        usage = Usage.together(parts)
        # A model that has a price on other terms is not free, whatever is said of the system.
        return usage if self.prices.at(request.seller).knows(model) else self._free_if_said(usage)

    def _free_if_said(self, usage: Usage) -> Usage:
        """What has no price costs nothing, if the system is said to be free."""
        return replace(usage, usd=0.0) if usage.usd is None and self.ceiling == 0 else usage


class RecordedRequest:
    """One request, from its start. Unless it was `replayed`, its sender calls `answered` or `failed`."""

    def __init__(self, recorder: Recorder, request: ModelRequest, recordings: Recordings) -> None:
        self.request = request
        self.replayed: Recording | None = None
        self.data: Json = {}
        self.response: Response | None = None
        self.usage: list[Usage] = []
        """Its tokens; and then an unknown cost, if a fee for the provider's own tools comes on top."""
        self.began, self.is_open = time.time(), True
        self._recorder, self._budget, self._recordings = recorder, recorder.budget, recordings
        self._draw = request.identity and recordings.draw(request.identity)
        self._bound = self._held = 0.0
        self._place: Permit | None = None
        self.was_queued = False
        """Whether it waited at the server behind our other requests, so that its own time is unknown."""

    @property
    def is_in_background(self) -> bool:
        """Whether the provider has only queued it, and its response is to be fetched later."""
        return self.is_open and self.data.get("status") in ("queued", "in_progress")

    @property
    def is_under_our_load(self) -> bool:
        return self._place is not None and self._place.is_under_our_load

    def replay(self) -> bool:
        """Ends it with a recording, if there is one."""
        if not (self._draw and (found := self._recordings.find(self._draw))):
            return False
        self.replayed, self.is_open, self.was_queued = found, False, found.seconds == QUEUED
        self._read(found.body, batch=found.seconds is None)
        self.usage = replayed_usage(self.usage, found, self._recordings, self._budget)
        return True

    async def get_ready(self, may_wait: bool, patience: float) -> None:
        concurrency, request = self._recorder.concurrency, self.request
        is_hosted = self._recorder.prices.at(request.seller).is_on_sale(request.model)
        throttle = concurrency.throttle(urlsplit(request.url).netloc, request.model, is_hosted)
        self._place = await throttle.enter(self._budget.stopped) if may_wait else Permit(throttle)
        await self.reserve()
        self._place.send(patience)
        concurrency.request_sent()

    async def reserve(self) -> None:
        request, bound = self.request, self._recorder.bound(self.request)
        if bound is None and self._budget.is_explicit:
            why = "names no model" if request.api else "is in a format whose cost is unknown"
            raise Fatal(
                f"A request to {request.url} {why}, so max_cost cannot be kept, and it was not sent. "
                "Give the variant `max_cost_per_call`."
            )
        self._bound = bound or 0.0
        held = self._bound + self._recorder.shortfalls[request.model]
        try:
            await self._budget.reserve(held)
        except RunStopped:
            raise
        except CapReached as reached:
            raise CapReached(f"{reached} {self._why_so_dear()}".strip()) from None
        self._held, self.began = held, time.time()

    def answered(
        self,
        body: bytes,
        seconds: float,
        headers: Mapping[str, str],
        is_usable: Callable[[Response], bool] = lambda _: True,
    ) -> None:
        """Settles by a response with a good status, and keeps that if it is whole and `is_usable`."""
        self._read(body)
        response, usage, recorder = self.response, self.usage[0], self._recorder
        if self.is_in_background:
            return
        if self._place:
            self.was_queued = self._place.answered(seconds, headers, usage)
        if response is None and self.request.api:
            self.failed(may_be_billed=True)
            return
        self.is_open = False
        counted = usage.usd
        if counted is None and usage.model:
            counted = recorder.prices.at_most(None, usage.all_input_tokens, usage.output_tokens)
            counted = min(counted, recorder.ceiling or counted)
        self._budget.settle(
            self._held, usage, at_most=(counted or self._held or None) if usage.usd is None else None
        )
        passed_by = (counted or 0.0) - self._bound
        recorder.shortfalls[self.request.model] = max(recorder.shortfalls[self.request.model], passed_by)
        for fee in self.usage[1:]:
            self._budget.settle(0.0, fee)
        if self._draw and response and is_usable(response) and is_replayable(body, self.data, response):
            self._recordings.keep(
                self._draw, Recording(body, self.began, QUEUED if self.was_queued else seconds)
            )
        elif self._draw:
            self._recordings.give_back(self._draw)

    def refused(self, retry_after: float | None) -> None:
        """Notes that the server is shedding load. `failed` is still to be called."""
        if self._place:
            self._place.refused(retry_after)

    def failed(self, may_be_billed: bool) -> None:
        """Ends it without a response. Does nothing if it has ended."""
        if not self.is_open:
            return
        if self._place:
            self._place.failed()
        self.is_open, self.response, self.usage = False, None, []
        self._budget.settle(self._held, None, at_most=self._held if may_be_billed else None)
        if self._draw:
            self._recordings.give_back(self._draw)

    def _read(self, body: bytes, batch: bool = False) -> None:
        self.data, self.response = self.request.read(body)
        self.usage = [self._recorder.usage(self.request, self.response, batch)]
        if self.response and self.response.has_fees:
            self.usage.append(Usage())

    def _why_so_dear(self) -> str:
        request = self.request
        if request.model and not self._recorder.prices.at(request.seller, request.terms).knows(request.model):
            return how_to_price(request.model)
        if request.api and request.output_limit is None:
            return f"The request sets no limit on its reply, so it reserves {request.most_output:,} tokens."
        return ""


def replayed_usage(
    usage: list[Usage], found: Recording, recordings: Recordings, budget: RunBudget
) -> list[Usage]:
    """Counts a recording's usage for the run, unless an earlier start has, and returns it as marked."""
    for one in usage if found.run != recordings.run else ():
        budget.settle(0.0, replace(one, replayed=True))
    return [replace(one, replayed=found.bought_by != recordings.run) for one in usage]


def is_replayable(body: bytes, data: Json, response: Response) -> bool:
    """Whether a reply is whole, and can be stored as it is: with no secret, even in pieces of a stream."""
    texts = [body.decode(errors="replace"), *([] if body.startswith(b"{") else [as_text(data)])]
    is_whole = not response.fault and response.stop != Stop.TRUNCATED
    return is_whole and all(redact(text) == text for text in texts)
