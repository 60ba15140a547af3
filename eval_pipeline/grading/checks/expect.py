"""The `expect` check."""

from typing import Literal

from eval_pipeline.expressions.frame import truth
from eval_pipeline.expressions.syntax import parse, path_text
from eval_pipeline.grading.check import Check, Item
from eval_pipeline.records.grade import Grade
from eval_pipeline.records.values import excerpt


class Expect(Check):
    """Passes when the expression `that` is true."""

    type: Literal["expect"]
    that: str
    """An expression, such as `steps <= 4`. If it is NULL for want of an output field, the check fails; for
    want of a label, a trace or a cost, it is ungraded."""

    of_result = ("that",)

    def expressions(self) -> dict[str, str]:
        """Returns what to evaluate.

        Each name in the expression is evaluated too, so that a reason can show its value.
        """
        try:
            names = [path_text(path) for path in parse(self.that).paths]
        except ValueError:
            names = []
        return {"that": self.that} | {f"the value of {name}": name for name in names}

    def grade(self, item: Item) -> Grade:
        holds = truth(item.values["that"])
        if holds:
            return Grade.passed()
        named = {key.removeprefix("the value of "): v for key, v in item.values.items() if key != "that"}
        absent = [name for name, value in named.items() if value is None]
        unknown = [
            name for name in absent if name.split(".")[0].split("[")[0].lower() not in ("output", "turns")
        ]
        if holds is None and unknown:
            return Grade.ungraded(f"cannot tell whether {self.that}: there is no {' or '.join(unknown)}")
        shown = [
            f"{name} is {'absent' if v is None else excerpt(v, 60) or 'empty'}" for name, v in named.items()
        ]
        return Grade.failed(f"expected {self.that}" + (f", but {' and '.join(shown)}" if shown else ""))
