"""The throttle against simulated servers, on a clock that skips ahead."""

import asyncio
import random
import selectors
from statistics import median
from types import SimpleNamespace

import pytest

from eval_pipeline.models import retries, throttle
from eval_pipeline.models.server_limits import requests_left
from eval_pipeline.records.result import Usage

TO_REFUSE = 0.03


class SkippingLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.now, loop = 0.0, self

        class Selector(selectors.SelectSelector):
            def select(self, timeout=None):
                loop.now += timeout
                return []

        super().__init__(Selector())

    def time(self):
        return self.now


@pytest.fixture
def simulate(monkeypatch):
    def simulate(
        calls, ceiling="auto", spread=0.0, seed=0, slots=9999, refuses=None, headers=None, hosted=False
    ):
        """Answers take 2 s, or about that. A server has `slots`, and queues what it does not refuse."""
        loop, chance = SkippingLoop(), random.Random(seed)
        monkeypatch.setattr(throttle, "time", SimpleNamespace(monotonic=loop.time))
        monkeypatch.setattr(retries, "random", chance)
        gate = throttle.Throttle(256 if ceiling == "auto" else ceiling, ceiling == "auto", hosted)
        seen = SimpleNamespace(
            timed=[], own=[], queued=0, refused=0, attempts=0, accepted=0, peak=0, gate=gate
        )
        working, stopped, left = asyncio.Semaphore(slots), asyncio.Event(), iter(range(calls))
        changed = asyncio.Event()

        async def call():
            for failures in range(1, 1000):
                place, began = await gate.enter(stopped), loop.now
                place.send()
                if not (refuses and refuses(seen.accepted, loop.now, chance)):
                    break
                await asyncio.sleep(TO_REFUSE)
                place.refused(None)
                seen.refused, seen.attempts = seen.refused + 1, max(seen.attempts, failures)
                await asyncio.sleep(retries.backoff(failures, None))
            seen.accepted += 1
            seen.peak, said = max(seen.peak, seen.accepted), headers() if headers else {}
            async with working:
                seen.own.append(2 * chance.lognormvariate(0, spread) + chance.random() / 100)
                await asyncio.sleep(seen.own[-1])
            seen.accepted -= 1
            if place.answered(loop.now - began, said, Usage(input_tokens=100, output_tokens=10)):
                seen.queued += 1
            else:
                seen.timed.append(loop.now - began)

        async def run():
            flying = set()
            for _ in left:
                while len(flying) >= min(256, gate.limit + 4):
                    await changed.wait()
                    changed.clear()
                flying.add(task := asyncio.create_task(call()))
                task.add_done_callback(lambda task: (flying.discard(task), changed.set()))
            await asyncio.gather(*flying)

        try:
            loop.run_until_complete(run())
        finally:
            loop.close()
        seen.seconds = loop.now
        return seen

    return simulate


def bucket(per_minute):
    """Returns the `refuses` and the `headers` of a server with a limit on its requests a minute."""
    state = SimpleNamespace(left=per_minute, at=0.0)

    def refuses(accepted, now, chance):
        state.left, state.at = min(per_minute, state.left + (now - state.at) * per_minute / 60), now
        if state.left < 1:
            return True
        state.left -= 1
        return False

    return refuses, lambda: {"anthropic-ratelimit-requests-remaining": str(int(state.left))}


@pytest.mark.parametrize(("hosted", "rounds"), [(True, 2), (False, 3)])
def test_a_server_without_a_limit_gets_200_calls_in_few_rounds(simulate, hosted, rounds):
    seen = simulate(200, hosted=hosted)
    assert (round(seen.seconds / 2, 1), seen.queued) == (rounds, 0)


@pytest.mark.parametrize("slots", [1, 4, 8, 20])
def test_a_queue_in_front_of_a_hosted_model_is_found_too(simulate, slots):
    seen = simulate(300, slots=slots, spread=0.3, hosted=True)
    assert median(seen.timed) < 1.3 * median(seen.own) and len(seen.timed) > 180


@pytest.mark.parametrize("spread", [0.3, 0.7])
def test_times_that_only_vary_are_not_taken_for_a_queue(simulate, spread):
    runs = [simulate(200, spread=spread, seed=seed) for seed in range(40)]
    assert sum(seen.queued > 0 for seen in runs) <= 1
    assert median(seen.peak for seen in runs) > 100


@pytest.mark.parametrize("spread", [0, 0.3])
@pytest.mark.parametrize("slots", [1, 2, 4, 8, 20, 32])
def test_a_server_s_queue_is_kept_short_and_out_of_the_times(simulate, slots, spread):
    seen = simulate(300, slots=slots, spread=spread)
    assert median(seen.timed) < 1.3 * median(seen.own)
    assert len(seen.timed) > 180
    assert seen.seconds < 1.5 * sum(seen.own) / slots + 6


def test_a_server_with_one_slot_is_not_taken_for_one_with_two(simulate):
    runs = [simulate(60, slots=1, spread=0.5, seed=seed) for seed in range(20)]
    assert all(median(seen.timed) < 1.3 * median(seen.own) for seen in runs)


@pytest.mark.parametrize("ceiling", ["auto", 64])
@pytest.mark.parametrize("spread", [0, 0.5])
@pytest.mark.parametrize("takes", [2, 8, 32])
def test_the_limit_settles_at_what_the_server_accepts(simulate, takes, spread, ceiling):
    seen = simulate(1000, ceiling, spread, refuses=lambda accepted, *_: accepted >= takes)
    assert seen.seconds < 1.15 * sum(seen.own) / takes + 6
    assert seen.refused < 400 and seen.attempts < retries.ATTEMPTS_WHILE_OTHERS_PASS / 2


@pytest.mark.parametrize("share", [0.2, 0.4])
def test_refusals_that_come_by_chance_do_not_lower_it(simulate, share):
    seen = simulate(3000, 64, 0.3, refuses=lambda accepted, now, chance: chance.random() < share)
    assert seen.seconds < 1.6 * sum(seen.own) / 64


def test_it_comes_back_after_an_outage(simulate):
    seen = simulate(2000, 64, 0.3, refuses=lambda accepted, now, chance: 10 < now < 20)
    assert seen.gate.limit == 64 and seen.seconds < sum(seen.own) / 64 + 35


@pytest.mark.parametrize("per_minute", [50, 500])
def test_a_rate_limit_is_used_up_and_its_headers_spare_most_refusals(simulate, per_minute):
    refuses, _ = bucket(per_minute)
    blind = simulate(per_minute * 4, spread=0.3, refuses=refuses)
    refuses, headers = bucket(per_minute)
    told = simulate(per_minute * 4, spread=0.3, refuses=refuses, headers=headers)
    assert max(blind.seconds, told.seconds) < 180 * 1.2
    assert blind.attempts < retries.ATTEMPTS_WHILE_OTHERS_PASS / 2
    assert told.refused < min(blind.refused / 2, per_minute / 5)


@pytest.mark.parametrize(
    ("headers", "left"),
    [
        ({"x-ratelimit-remaining-requests": "40", "X-RateLimit-Remaining-Tokens": "1100"}, 10),
        (
            {
                "anthropic-ratelimit-input-tokens-remaining": "9000",
                "anthropic-ratelimit-output-tokens-remaining": "50",
            },
            5,
        ),
        ({"anthropic-ratelimit-requests-remaining": "0"}, 0),
        ({"x-ratelimit-remaining-requests": "-1", "x-ratelimit-limit-requests": "3"}, None),
    ],
)
def test_headers_say_how_many_requests_of_this_size_are_left(headers, left):
    assert requests_left(headers, Usage(input_tokens=100, output_tokens=10)) == left
