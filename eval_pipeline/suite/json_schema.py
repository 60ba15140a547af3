"""The JSON Schema of suite.yaml, for editors."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from eval_pipeline.records.settings import descriptions
from eval_pipeline.suite.settings import SuiteSettings
from eval_pipeline.suite.suite_file import FILE

SCHEMA_FILE = "suite.schema.json"
MODELINE = f"# yaml-language-server: $schema={SCHEMA_FILE}"


class _AsWritten(GenerateJsonSchema):
    """Allows the short forms that the settings accept, so that an editor marks no valid file."""

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        return super().str_schema(schema) | {"type": ["string", "number"]}

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> JsonSchemaValue:
        full = super().function_before_schema(schema)
        if schema["schema"]["type"] == "model-fields":
            return full
        if full.get("type") == ["string", "number"]:
            return full | {"type": ["string", "number", "boolean"]}
        if full.get("type") == "array":
            return {"anyOf": [full, full.get("items", {}), {"type": "null"}]}
        # An optional section, as `schedule` is, may be given as its one required text.
        return {"anyOf": [full, {"type": "string" if "anyOf" in full else "null"}]}

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        full, model = super().model_schema(schema), schema["cls"]
        for name, text in descriptions(model).items():
            if field := model.model_fields.get(name):
                full["properties"][field.alias or name]["description"] = text
        return full

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def suite_schema() -> dict[str, Any]:
    """The schema. It knows keys and their types; `check` finds the rest."""
    schema = SuiteSettings.model_json_schema(schema_generator=_AsWritten)
    return {"$schema": _AsWritten.schema_dialect, **schema, "title": FILE}


def with_schema(suite_text: str) -> dict[str, str]:
    """Returns the texts of a suite.yaml whose first line points at the schema, and of the schema, by name."""
    text = suite_text if "yaml-language-server" in suite_text else f"{MODELINE}\n{suite_text}"
    return {FILE: text, SCHEMA_FILE: json.dumps(suite_schema()) + "\n"}
