"""The column schemas of the assets."""

import dataclasses
import re

import dagster as dg

from eval_pipeline.suite.suite import Suite
from eval_pipeline.suite.suite_file import SuiteFile

SCHEMA = "dagster/column_schema"
_MODULES = re.compile(r"<(?:class|enum) '|'>|(?:\w+\.)+")


def of_record(kind: type, last: bool = False) -> dict[str, dg.TableSchema]:
    """Dagster shows a schema above all metadata, unless it is an ordinary entry, which comes `last`."""
    columns = [dg.TableColumn(f.name, _MODULES.sub("", str(f.type))) for f in dataclasses.fields(kind)]
    return {"columns" if last else SCHEMA: dg.TableSchema(columns)}


def of_labels(file: SuiteFile) -> dict[str, dg.TableSchema]:
    cases = file.settings.cases
    columns = []
    for name in file.columns if isinstance(file, Suite) else dict.fromkeys([*cases.input, *cases.columns]):
        declared = cases.columns.get(name)
        rules = dg.TableColumnConstraints(
            nullable=declared is None or declared.optional, unique=bool(declared and declared.unique)
        )
        role = "An input: the variant sees it." if name in cases.input else None
        columns.append(dg.TableColumn(name, declared.type if declared else "text", role, rules))
    return {SCHEMA: dg.TableSchema(columns)}
