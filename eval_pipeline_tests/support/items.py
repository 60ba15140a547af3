"""Grading one made-up result with one check, without a run."""

import asyncio

import numpy as np

from eval_pipeline.expressions.frame import Frame
from eval_pipeline.grading.check import Item
from eval_pipeline.grading.metrics.measures import Sheet
from eval_pipeline.models.concurrency import Concurrency
from eval_pipeline.models.prices import Prices
from eval_pipeline.records.case import Case
from eval_pipeline.records.grade import Grade
from eval_pipeline.records.problems import CallError
from eval_pipeline.records.result import Result, Step, StepKind
from eval_pipeline.variants.variant import Setting
from eval_pipeline_tests.support.variant_calls import Books


def call(name, result=None, /, **arguments):
    return Step(StepKind.TOOL, name, arguments, result)


def item(got=None, *, inputs=None, row=None, trace=None, pinned=None, result=None, **values):
    """`values` are what the check's expressions gave; `result` overrides fields of the result."""
    tools = None if trace is None else [step.name for step in trace if step.kind == StepKind.TOOL]
    case = Case("1", (inputs or {}) | (row or {}), inputs or {}, "hash")
    made = Result(1, "1", "hash", 0, "fingerprint", 0.0, **{"output": got, "tools": tools, **(result or {})})
    return Item(case, made, {"got": got, **values}, trace or [], pinned)


def said(grade):
    grade = Grade.ungraded(grade.cause) if isinstance(grade, CallError) else grade
    return f"{grade.outcome}: {grade.reason}" if grade.reason else str(grade.outcome)


def metrics(check, grades):
    sheet = Sheet(grades, np.arange(len(grades)), len(grades))
    return {name: measure.metric() for name, measure in check.measures(sheet).items()}


def verdicts(check, folder, *items):
    """A costly check's grade of each item, or the exception that its grader raised."""

    async def ask():
        async with check.open(Setting(folder, Concurrency(1), Prices(), Books())) as grader:

            async def one(question):
                return question if isinstance(question, Grade) else await grader(question)

            return await asyncio.gather(*(one(check.question(i)) for i in items), return_exceptions=True)

    return asyncio.run(ask())


def value_of(expression, **cells):
    return Frame({name: lambda c=cell: [c] for name, cell in cells.items()}, 1).evaluate(expression)[0]
