import asyncio
import random

from eval_pipeline.models.retries import Throttle


def simulate(throttle, refuses, requests):
    """Time is counted in turns of the event loop. Returns (limit, refused) for each request."""
    log, accepted = [], 0
    chance = random.Random(1)

    async def wait(turns):
        for _ in range(turns):
            await asyncio.sleep(0)

    async def worker():
        nonlocal accepted
        while len(log) < requests:
            trial = await throttle.enter()
            refused = refuses(accepted, chance)
            log.append((throttle.limit, refused))
            accepted += not refused
            await wait(1 if refused else chance.randint(8, 12))
            accepted -= not refused
            throttle.leave(trial, refused)
            await wait(10 if refused else 0)

    async def run():
        await asyncio.gather(*(worker() for _ in range(throttle.ceiling)))

    asyncio.run(run())
    return log


def test_concurrency_drops_to_what_the_server_takes_and_then_recovers():
    throttle = Throttle(64)
    settled = simulate(throttle, lambda accepted, _: accepted >= 8, 1500)[500:]
    assert sum(refused for _, refused in settled) / len(settled) < 0.15
    assert 5 <= sum(limit for limit, _ in settled) / len(settled) <= 10
    simulate(throttle, lambda *_: False, 800)
    assert throttle.limit == 64


def test_concurrency_stays_when_refusals_do_not_depend_on_it():
    log = simulate(Throttle(64), lambda _, chance: chance.random() < 0.2, 3000)
    assert sum(limit for limit, _ in log) / len(log) > 55
