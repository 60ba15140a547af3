"""The check that an answer is well formed, whether or not it is right."""

import json
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NoReturn

from eval_pipeline.grading.check import Item
from eval_pipeline.grading.checks.answers import AnswerCheck
from eval_pipeline.grading.checks.matching import shown
from eval_pipeline.records.grade import Grade
from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.records.values import canonical, excerpt
from eval_pipeline.tables.structures import code_blocks


class ValidJson(AnswerCheck):
    """Passes when the answer is valid JSON, and fits `json_schema` if there is one."""

    type: Literal["json"]
    json_schema: dict[str, Any] | str | None = None
    """A JSON Schema, or the path of a file that holds one."""
    allow_fence: bool = False
    """Accept JSON inside a Markdown code block."""

    def pin(self, folder: Path) -> str | None:
        if self.json_schema is None:
            return None
        from jsonschema import SchemaError

        schema, file = self.json_schema, None
        try:
            if isinstance(schema, str):
                file = schema
                schema = json.loads((folder / schema).read_bytes())
            _validator(canonical(schema))
        except OSError:
            raise BadInput(Problem("there is no such file in the suite's folder.", file)) from None
        except (ValueError, TypeError) as error:
            raise BadInput(Problem(f"the schema is not valid JSON: {error}.", file)) from None
        except SchemaError as error:
            message = f"the JSON Schema is not valid at {error.json_path}: {error.message}."
            raise BadInput(Problem(message, file)) from None
        return canonical(schema)

    def grade_answer(self, got: Any, item: Item) -> Grade:
        if isinstance(got, str):
            blocks = code_blocks(got)
            try:
                got = json.loads(
                    blocks[0].code if blocks and self.allow_fence else got, parse_constant=_refuse
                )
            except (ValueError, RecursionError) as error:
                why = "it is in a code block" if blocks and not self.allow_fence else error
                return Grade.failed(f"not valid JSON ({why}): {shown(got)}", "invalid JSON")
        return Grade.passed() if item.pinned is None else _against(item.pinned, got)


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"JSON has no {constant}")


def _against(schema: str, value: Any) -> Grade:
    from referencing.exceptions import Unresolvable

    try:
        errors = [f"{e.json_path}: {excerpt(e.message, 120)}" for e in _validator(schema).iter_errors(value)]
    except Unresolvable as error:
        return Grade.ungraded(f"the schema refers to {error.ref}, which is not in it. Move that into $defs.")
    if not errors:
        return Grade.passed()
    more = f"; and {len(errors) - 3} more" if len(errors) > 3 else ""
    return Grade.failed("; ".join(errors[:3]) + more, "does not fit the schema")


@lru_cache(maxsize=64)
def _validator(text: str) -> Any:
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    schema = json.loads(text)
    kind = validators.validator_for(schema if isinstance(schema, dict) else {}, Draft202012Validator)
    kind.check_schema(schema)
    # Without a registry of its own, jsonschema fetches any URL that a $ref names.
    return kind(schema, registry=Registry(), format_checker=kind.FORMAT_CHECKER)
