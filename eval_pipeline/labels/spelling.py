"""The columns and labels that a suite's expressions name, and a file's other spellings of them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from eval_pipeline.expressions.syntax import FieldPath, parse
from eval_pipeline.grading.checks.labels import Label
from eval_pipeline.grading.rows import RESULT_NAMES
from eval_pipeline.records.values import counted, excerpt
from eval_pipeline.suite.settings import Column, SuiteSettings
from eval_pipeline.tables.cells import fold
from eval_pipeline.tables.headers import name_key
from eval_pipeline.tables.table import Table

_STRAY = " .,;:!?'\"“”‘’`。"
_GAP = re.compile(r"(?<=[^\W_])[ _-]+(?=[^\W_])")
_LITERAL = re.compile(r"'((?:[^']|'')*)'")
_COMPARISON = re.compile(
    r"""(?<![\w.])(\w+)\s*(?:=|<>|!=|\s(?:not\s+)?in\s*\()\s*((?:'(?:[^']|'')*'[\s,]*)+)""", re.IGNORECASE
)


def columns_in_expressions(settings: SuiteSettings, besides: Sequence[str] = ()) -> list[str]:
    """The names that expressions may mean as columns, each in one spelling."""
    taken = set(map(name_key, [*besides, *RESULT_NAMES, "id", "cases"]))
    names = {name_key(str(path[0])): str(path[0]) for path in _paths(_expressions(settings))}
    return [name for key, name in names.items() if key not in taken]


def fields_in_expressions(settings: SuiteSettings) -> list[str]:
    """The fields of `output` that expressions name."""
    paths = _paths(_expressions(settings))
    return list(dict.fromkeys(str(path[1]) for path in paths if path[0] == "output" and len(path) > 1))


def unify_spellings(table: Table, settings: SuiteSettings) -> list[str]:
    """Gives each class one spelling in the columns of labels and slices, and returns a note for each change.

    `label = 'spam'` would otherwise be false for `Spam `. The spelling that it is compared with wins, and
    then the commonest. Inputs are left alone, as are columns whose vocabulary or type settles the matter.
    """
    labels = [check for check in settings.checks.values() if isinstance(check, Label)]
    classed = _paths([*settings.cases.slices, *(check.expected for check in labels)])
    exact = _paths(check.expected for check in labels if check.match_case)
    keys = {name_key(str(path[0])) for path in classed if len(path) == 1 and path not in exact}
    compared = [match for text in _expressions(settings) for match in _COMPARISON.findall(text)]
    notes = []
    for name in table.columns:
        column = settings.cases.columns.get(name, Column())
        settled = column.values or column.file or column.type != "text"
        if name_key(name) in keys and name not in settings.cases.input and not settled:
            lists = [texts for column_name, texts in compared if name_key(column_name) == name_key(name)]
            literals = [text.replace("''", "'") for texts in lists for text in _LITERAL.findall(texts)]
            notes += _unify(table, name, literals)
        if name_key(name) in keys and name not in settings.cases.input and not column.file:
            notes += lookalike_notes(name, (row[name] for row in table.rows if isinstance(row[name], str)))
    return notes


def lookalike_notes(column: str, classes: Iterable[str]) -> list[str]:
    """Returns a note on classes that differ only in punctuation, as `billing` and `billing.` do."""
    alike: dict[str, dict[str, str]] = defaultdict(dict)
    for text in dict.fromkeys(classes):
        if key := _GAP.sub(" ", fold(text).strip(_STRAY)):
            alike[key].setdefault(fold(text), text)
    pairs = [
        " and ".join(f'"{excerpt(t, 40)}"' for t in texts.values())
        for texts in alike.values()
        if len(texts) > 1
    ]
    if not pairs:
        return []
    return [f"in {column}, {'; '.join(pairs[:3])} are separate classes. If they are one, spell them alike."]


def _unify(table: Table, name: str, literals: list[str]) -> list[str]:
    counts = Counter(row[name] for row in table.rows if isinstance(row[name], str))
    rarest_first = sorted(counts, key=lambda text: (counts[text], text))
    best = {fold(text): text.strip() for text in [*rarest_first, *literals]}
    changes = {text: best[fold(text)] for text in rarest_first if best[fold(text)] != text}
    if not changes:
        return []
    for row in table.rows:
        if isinstance(row[name], str):
            row[name] = changes.get(row[name], row[name])
    before, after = next(iter(changes.items()))
    cells = counted(sum(counts[text] for text in changes), "cell")
    return [
        f"in {name}, evened out the case or spaces of {cells}, "
        f'as in "{before[:40]}" to "{excerpt(after, 40)}".'
    ]


def _expressions(settings: SuiteSettings) -> list[str]:
    of_checks = [
        text for c in settings.checks.values() for text in (*c.expressions().values(), c.when) if text
    ]
    return [
        *settings.cases.rules.values(),
        *settings.cases.slices,
        *settings.failure_types.values(),
        *of_checks,
        *filter(None, [settings.evidence.expected_calls, *(mode.when for mode in settings.modes.values())]),
    ]


def _paths(expressions: Iterable[str]) -> list[FieldPath]:
    paths: list[FieldPath] = []
    for text in expressions:
        try:
            paths += parse(text).paths
        except ValueError:
            # An expression that is exactly a column's name means that column.
            paths.append((text.strip(),))
    return paths
