"""Takes a model's reasoning out of what any kind of variant returned."""

from dataclasses import replace

from eval_pipeline.records.problems import CallError
from eval_pipeline.records.result import Answer
from eval_pipeline.runtime import reasoning


def without_reasoning(answer: Answer) -> Answer | CallError:
    """The reasoning goes to the trace, unless it is there already. Reasoning alone is no answer."""
    thoughts, output = reasoning.split_output(answer.output)
    earlier, turns = reasoning.split_output(answer.turns)
    if output == answer.output and turns == answer.turns:
        return answer
    known = [step.output for step in answer.trace or () if step.name == reasoning.STEP]
    new = [thought for thought in dict.fromkeys([*earlier, *thoughts]) if thought and thought not in known]
    answer = replace(answer, output=output, turns=turns, reasoning=new)
    if thoughts and output == "":
        return CallError(
            "the reply holds only reasoning, and no answer. Raise the model's max_tokens", partial=answer
        )
    return answer
