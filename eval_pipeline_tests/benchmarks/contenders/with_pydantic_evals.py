"""pydantic-evals over a pydantic-ai agent, as its manual sets it up."""

import sys

from pydantic_ai import Agent
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected

cases, concurrency = map(int, sys.argv[1:])
agent = Agent("anthropic:claude-haiku-4-5", model_settings={"max_tokens": 50})


async def answer(text: str) -> str:
    return (await agent.run(text)).output


dataset = Dataset(
    name="bench",
    cases=[Case(inputs=f"message {n}", expected_output="ok" if n % 10 else "no") for n in range(cases)],
    evaluators=[EqualsExpected()],
)
report = dataset.evaluate_sync(answer, max_concurrency=concurrency or None, progress=False)
report.averages()
print(len(report.cases))
