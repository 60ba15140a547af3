"""Calls a variant without a store, and keeps the books of its budget."""

import asyncio
from contextlib import contextmanager

import pytest

from eval_pipeline.models import retries
from eval_pipeline.models.concurrency import Concurrency
from eval_pipeline.models.prices import Prices
from eval_pipeline.records.problems import CapReached
from eval_pipeline.variants.variant import Call, Setting
from eval_pipeline_tests.support.model_server import ModelServer


class Books:
    """A `RunBudget` that refuses what does not fit, and never waits."""

    def __init__(self, cap=float("inf")):
        self.cap, self.held, self.reserved, self.usage, self.forfeited = cap, 0, [], [], []
        self.stopped, self.is_explicit, self.times_short = asyncio.Event(), False, 0

    @property
    def spent(self):
        return sum(usage.usd or 0 for usage in self.usage) + sum(usd or 0 for usd in self.forfeited)

    async def reserve(self, usd):
        if self.spent + self.held + (usd or 0) > self.cap:
            raise CapReached("the cap is reached")
        self.reserved.append(usd)
        self.held += usd or 0

    def settle(self, reserved, usage, at_most=None):
        self.held -= reserved
        self.usage += [usage] if usage and (usage.model or at_most is None) else []
        self.forfeited += [] if at_most is None else [at_most]


def answers(variant, folder, many_inputs, *, books=None, concurrency=4, prices=None):
    """The answer or the exception of each call."""
    books = books or Books()

    async def run():
        slots = asyncio.Semaphore(concurrency)
        async with variant.open(Setting(folder, Concurrency(concurrency), Prices(prices), books)) as caller:

            async def one(number, inputs):
                async with slots:
                    return await caller(Call(str(number), 0, inputs))

            return await asyncio.gather(
                *(one(*pair) for pair in enumerate(many_inputs)), return_exceptions=True
            )

    outcomes = asyncio.run(run())
    assert books.held == pytest.approx(0, abs=1e-9), "a reservation was left open"
    return outcomes


def answer(variant, folder, inputs=None, **options):
    [outcome] = answers(variant, folder, [inputs or {"text": "hello"}], **options)
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome


@contextmanager
def served(monkeypatch):
    """A model server that the SDKs point at, with back-off a thousand times shorter."""
    monkeypatch.setattr(retries, "FIRST_WAIT", retries.FIRST_WAIT / 1000)
    monkeypatch.setattr(retries, "LONGEST_WAIT", retries.LONGEST_WAIT / 1000)
    monkeypatch.delenv("ANTHROPIC_AUTH_TOKEN", raising=False)
    with ModelServer() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


def in_turn(*replies):
    """A script that gives these replies in order, and then the last for ever."""
    left = list(replies)
    return lambda request: left.pop(0) if len(left) > 1 else left[0]
