"""Finds how many requests a server takes at once: from its refusals, its latency and its headers."""

import math
import re
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import median

import numpy as np

from eval_pipeline.records.result import Usage

FIRST_LIMIT = 8
_GROWTH = 6
_FIRST_LIMIT_IF_HOSTED, _GROWTH_IF_HOSTED = 32, 8
"""A provider refuses what it has no room for. A server of one's own may have one slot, and queue the rest."""
_SLOTS = np.array([1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 28, 32, 40, 48, 64, 80, 96, 128, np.inf])
_SOME_EVIDENCE, _STRONG_EVIDENCE = 5, 24
"""F statistics. The second is high, since the test is made again and again."""
_LEAST_SPREAD = 0.12
"""Even a steady server's times are taken to vary by this share."""
_ANSWERS_AT_LOW_LOAD = 8
_JITTER_SECONDS = 0.02
_NOTICEABLE_SECONDS = 0.1

_REFUSAL_WINDOW, _MANY_REFUSALS, _NEARLY_ALL = 32, 8, 27
_ANSWERS_BETWEEN_PROBES = 64
_REMAINING = re.compile(r"anthropic-ratelimit-([\w-]+)-remaining|x-ratelimit-remaining-(requests|tokens)")


@dataclass(slots=True)
class Sent:
    """A request that was sent."""

    load: int
    """The requests in flight as it was sent, itself included."""
    began: float
    patience: float = math.inf
    """The seconds after which its sender gives up, if that is known."""
    seconds: float | None = None
    """How long its answer took, once it has one."""
    failed_at: float | None = None
    was_refused: bool = False


class RefusalLimit:
    """Falls to what the server has accepted when it refuses for the load, and then probes upwards."""

    def __init__(self, ceiling: int) -> None:
        self.value = self._ceiling = self._before_probe = ceiling
        self._recent: deque[Sent] = deque(maxlen=_REFUSAL_WINDOW)
        self._step = 1
        self._answers_to_wait = 0

    @property
    def is_lowered(self) -> bool:
        return self.value < self._ceiling

    def sent(self, request: Sent) -> None:
        self._recent.append(request)

    def refused(self, in_flight: int) -> bool:
        """Returns whether the load is the cause. Refusals that come by chance change nothing."""
        refused = [request.load for request in self._recent if request.was_refused]
        others = [request.load for request in self._recent if not request.was_refused]
        if len(refused) < _MANY_REFUSALS:
            return False
        if len(refused) < _NEARLY_ALL and others and min(refused[-_MANY_REFUSALS:]) <= median(others):
            return False
        self.value, self._step = max(1, min(self.value, in_flight)), 1
        # After an outage the limit comes back quickly. One that a probe has confirmed is left for longer.
        is_confirmed = in_flight >= self._before_probe
        self._answers_to_wait = max(self.value, _ANSWERS_BETWEEN_PROBES * is_confirmed)
        return True

    def answered(self) -> None:
        self._answers_to_wait -= 1
        if self._answers_to_wait <= 0 and self.is_lowered:
            if self._step == 1:
                self._before_probe = self.value
            self.value = self._answers_to_wait = min(self._ceiling, self.value + self._step)
            self._step *= 2


@dataclass(frozen=True)
class ServerQueue:
    """The queue that best explains a server's times."""

    slots: float = np.inf
    """How many requests it works on at once."""
    usual_seconds: float = 0.0
    """What a request takes that has a slot."""
    evidence: float = 0.0
    """How much better that explains the times than no queue does."""
    is_sure: bool = False
    """Whether enough answers came at half that load to tell it from half as many slots, twice as fast."""

    @classmethod
    def fitted(cls, requests: Iterable[Sent], now: float) -> "ServerQueue":
        """Fits `seconds = usual × max(1, load / slots)`. One with no answer counts only if overdue."""
        rows = [
            (r.load, r.seconds or (r.failed_at or now) - r.began, r.seconds is not None) for r in requests
        ]
        loads, seconds, has_ended = np.array(rows, float).T
        own = np.log(seconds + 1e-4) - np.log(np.maximum(1, loads / _SLOTS[:, None]))
        counted = np.broadcast_to(has_ended > 0, own.shape)
        for _ in range(4):
            usual = (own * counted).sum(axis=1) / counted.sum(axis=1)
            counted = (has_ended > 0) | (own > usual[:, None])
        misfit = (((own - usual[:, None]) * counted) ** 2).sum(axis=1)
        best = int(misfit.argmin())
        # Few answers say little of how much they vary, so four that vary widely are counted in.
        variance = (misfit[best] + 4 * 0.25**2) / (has_ended.sum() + 4) + _LEAST_SPREAD**2
        is_sure = has_ended[loads <= max(1, _SLOTS[best] / 2)].sum() >= _ANSWERS_AT_LOW_LOAD
        return cls(_SLOTS[best], float(np.exp(usual[best])), (misfit[-1] - misfit[best]) / variance, is_sure)


class LatencyLimit:
    """Starts low and grows, unless more requests at once only make each of them slower."""

    def __init__(self, ceiling: int, is_hosted: bool) -> None:
        first, self._growth = (
            (_FIRST_LIMIT_IF_HOSTED, _GROWTH_IF_HOSTED) if is_hosted else (FIRST_LIMIT, _GROWTH)
        )
        self.value, self._ceiling = min(first, ceiling), ceiling
        self._recent: deque[Sent] = deque(maxlen=512)
        self._queue, self._fitted_at = ServerQueue(), -np.inf
        self._slowest, self._most_answered = _JITTER_SECONDS, 0
        self._peak = self._answers_near_limit = self._tried = 0
        """`_tried` is the load from which it may grow next, once enough answers have come near that."""

    def sent(self, request: Sent) -> None:
        self._peak = max(self._peak, request.load)
        self._recent.append(request)

    def answered(self, request: Sent, now: float) -> bool:
        """Returns whether the request has waited in the server's queue."""
        if now - self._fitted_at > _JITTER_SECONDS and any(one.seconds is not None for one in self._recent):
            self._queue, self._fitted_at = ServerQueue.fitted(self._recent, now), now
        queue = self._queue
        if queue.evidence >= _STRONG_EVIDENCE:
            slots = int(queue.slots * (1 + _JITTER_SECONDS / queue.usual_seconds))
            if slots < self._ceiling:
                self.value = slots if queue.is_sure else max(1, slots // 2)
                self._growth, self._answers_near_limit, self._tried = 2, 0, 0
            waited = queue.usual_seconds * (request.load / queue.slots - 1)
            return request.load > slots and waited > _NOTICEABLE_SECONDS
        self._grow(request)
        return False

    def _grow(self, request: Sent) -> None:
        tried = self._tried = self._tried or min(self.value, self._peak)
        self._answers_near_limit += request.load > tried * 0.75
        self._slowest = max(self._slowest, request.seconds or 0)
        self._most_answered = max(self._most_answered, request.load)
        if self._answers_near_limit >= (tried / 8 if self._queue.evidence < _SOME_EVIDENCE else tried * 3):
            self.value = min(self._ceiling, max(self.value, tried * self._growth))
            self._answers_near_limit = self._tried = 0
        # If the server has no further slots, the wait grows as the load does, and must not time out.
        bearable = self._most_answered * request.patience / (1.25 * self._slowest)
        self.value = int(min(self.value, max(tried, bearable)))


def requests_left(headers: Mapping[str, str], usage: Usage) -> int | None:
    """Returns how many more requests of this size fit in what the rate-limit headers say is left."""
    sizes = {
        "requests": 1,
        "input-tokens": usage.input_tokens,
        "output-tokens": usage.output_tokens,
        "tokens": usage.input_tokens + usage.output_tokens,
    }
    left = [
        int(value) // size
        for name, value in headers.items()
        if (found := _REMAINING.fullmatch(name.lower()))
        and (size := sizes.get(found[1] or found[2]))
        and value.isdecimal()
    ]
    return min(left, default=None)
