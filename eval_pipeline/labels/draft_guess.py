"""What the columns of a labelled file are for, going by their names and values."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from eval_pipeline.labels import draft_names as names
from eval_pipeline.labels.draft_promptfoo import is_assertion, is_reserved, is_slice, variables_in
from eval_pipeline.labels.draft_values import (
    are_numbers,
    are_structures,
    are_tool_definitions,
    classes_of,
    filled,
    holds_the_answer,
    implies_the_class,
    is_long_text,
    is_yes_no,
    mostly_filled,
    names_a_choice,
)
from eval_pipeline.records.problems import BadInput, Problem, suggest
from eval_pipeline.records.values import as_text
from eval_pipeline.tables.cells import as_ids, fold
from eval_pipeline.tables.headers import name_key
from eval_pipeline.tables.table import Table

Values = Mapping[str, list[Any]]

_MOST_SLICES = 5
_COLUMNS_SHOWN = 8


@dataclass(frozen=True)
class InputColumns:
    """The columns that might be inputs. Those that are in none of the three are notes, costs and the like."""

    inputs: list[str]
    doubtful: list[str]
    withheld: dict[str, str]
    """Each column that may give the answer away, and why."""


def sort_inputs(columns: Sequence[str], label: str, values: Values) -> InputColumns:
    columns = [column for column in columns if not is_reserved(column)]
    judged = _choices(columns, label, values) or _graded_response(columns, label, values)
    tools = [column for column in columns if are_tool_definitions(values[column])]
    judged, withheld = judged + tools, {}
    for column in columns:
        if column in tools:
            continue
        if reason := shows_the_label(column, label, values):
            withheld[column] = reason
        elif column not in judged and _named_like_an_answer(column):
            withheld[column] = "named like an answer"
    possible = [c for c in columns if c not in withheld]
    if is_assertion(label):
        # To promptfoo every other column is a variable of the prompt.
        used = variables_in(values)
        withheld |= {column: "an assertion uses it" for column in possible if column in used}
        return InputColumns([column for column in possible if column not in used], [], withheld)
    possible = [c for c in possible if c not in names.EXPENSE]
    others = [c for c in possible if not _is_bookkeeping(c)]
    if any(c in names.INPUT or c in judged or is_long_text(values[c]) for c in others):
        possible = others
    else:
        # A `comment` or a `source` may be the very text that is labelled.
        possible = [c for c in possible if c in others or is_long_text(values[c])] or possible
    named = [c for c in possible if _named_as_input(c, possible)] or _only_text(possible, judged, values)
    # The same question has the same label each time, so the main input would seem to imply it.
    main = max(named, key=lambda c: (c in names.TASK, len(set(map(str, values[c])))), default=None)
    for column in possible:
        if (
            column != main
            and column not in judged
            and (why := implies_the_class(values[column], values[label]))
        ):
            withheld[column] = why
    possible = [column for column in possible if column not in withheld]
    inputs = [column for column in possible if column in named or column in judged]
    return InputColumns(inputs, [column for column in possible if column not in inputs], withheld)


def shows_the_label(column: str, label: str, values: Values) -> str | None:
    """How the column's cells show the label, if they do."""
    may_quote = column in names.SOURCE or column in names.CHOICES or column in names.ONE_CHOICE
    return holds_the_answer(values[column], values[label], may_quote)


def _named_like_an_answer(column: str) -> bool:
    if any(column in kind for kind in (names.PLAIN_INPUT, names.CHOICES, names.EXPENSE)):
        return False
    return any(
        column in kind for kind in (names.ABOUT_THE_ANSWER, names.PREDICTION, names.REPLY, names.CALLED_LABEL)
    )


def _is_bookkeeping(column: str) -> bool:
    return (
        column in names.METADATA
        or column in names.ID
        or (column in names.SCORE and column not in names.INPUT)
    )


def _named_as_input(column: str, columns: Sequence[str]) -> bool:
    if column in names.HEADING:
        # Beside a question, a title or a description is about the test, and may say how it ends.
        return not any(other in names.TASK for other in columns)
    if names.words(column) == "context":
        # Beside the context that was retrieved, it is the ideal one.
        return not any(other in names.RETRIEVED for other in columns)
    if names.words(column) == "query":
        # Beside a question, it is the SQL that answers it.
        return "question" not in map(names.words, columns)
    if column in names.PLAIN_INPUT or column in names.CHOICES:
        return True
    plain = {names.input_noun(other) for other in columns if other in names.PLAIN_INPUT}
    return column in names.INPUT and names.input_noun(column) not in plain


def _choices(columns: Sequence[str], label: str, values: Values) -> list[str]:
    """Columns such as `A` to `D`, between which the label picks."""
    classes = classes_of(values[label])
    found = [c for c in columns if c in names.ONE_CHOICE and not _repeats(values[c], classes)]
    one_each = all(any(values[c][row] == text for c in found) for row, text in enumerate(values[label][:50]))
    return found if len(found) > 1 and (names_a_choice(classes) or one_each) else []


def _repeats(values: list[Any], classes: dict[str, int]) -> bool:
    return {str(value) for value in values if value is not None} <= set(classes)


def _graded_response(columns: Sequence[str], label: str, values: Values) -> list[str]:
    """The response that the label is a verdict on, as in a file for testing a judge."""
    classes = classes_of(values[label])
    is_answer = label in names.CALLED_ANSWER or (label in names.CALLED_RIGHT and "label" not in label.lower())
    if not classes or is_answer or any(column in names.CHOICES for column in columns):
        return []
    return [c for c in columns if c in names.OUTPUT and is_long_text(values[c])]


def _only_text(columns: Sequence[str], besides: Sequence[str], values: Values) -> list[str]:
    """Where no name tells, the one column that can be the question."""
    rest = [column for column in columns if column not in besides and mostly_filled(values[column])]
    texts = [column for column in rest if is_long_text(values[column])] or rest
    return texts if len(texts) == 1 and (rest == texts or not _is_bookkeeping(texts[0])) else []


class ChooseColumns(Protocol):
    """Has the user choose from `fewest` to `most` of the columns, each of which comes with an example."""

    def __call__(self, question: str, columns: dict[str, str], fewest: int, most: int) -> list[str]: ...


@dataclass(frozen=True)
class Guess:
    """The part that each column plays."""

    id: str | None
    inputs: list[str]
    label: str
    classes: dict[str, int]
    """Each class and its count, the commonest first. Empty if the label is not one of a few classes."""
    yes_no: bool
    predictions: list[str]
    slices: list[str]
    other_labels: list[str]
    """Columns that could as well be the label."""
    doubtful: list[str]
    """Columns that the system may need, but does not get."""
    giveaways: dict[str, str]
    """Columns that may give the answer away, and why. One is an input only if the user said so."""


def guess_columns(
    table: Table, label: str | None = None, inputs: Sequence[str] = (), ask: ChooseColumns | None = None
) -> Guess:
    """Guesses whatever the user did not say, and asks where in doubt.

    With nobody to ask, raises BadInput if the label or every input is in doubt.
    """
    values = {column: [row[column] for row in table.rows] for column in table.columns}
    given = list(dict.fromkeys(_known(column, table) for column in inputs))
    label = _known(label, table) if label else None
    if label and (label in given or not filled(values[label])):
        why = "is an input too, which hands the system the answer" if label in given else "is empty"
        raise BadInput(Problem(f'the label "{label}" {why}. Name another column.', table.name))
    free = [c for c in table.columns if c != label and c not in given and filled(values[c])]
    if len(free) < (not label) + (not given):
        message = (
            "a suite needs a column of inputs and another of right answers. Add the one that is missing."
        )
        raise BadInput(Problem(message, table.name))
    identifier = _find_id(free, values) if len(free) > (not label) + (not given) else None
    # Beside a question, a passage's id may name the case or be its right answer.
    may_answer = (
        identifier and identifier in names.PASSAGE_IDS and any(c in names.TASK for c in table.columns)
    )
    free = [column for column in free if column != identifier or (may_answer and not label)]
    labels = [label] if label else _find_labels(free, values)
    if not labels or (ask and len(labels) > 1):
        labels = _ask_for_label(table, free, given, values, ask)
    label, *other_labels = labels
    identifier = None if identifier == label else identifier
    free = [column for column in free if column not in (label, identifier)]
    classes = {} if is_assertion(label) else classes_of(values[label])
    yes_no = bool(classes) and is_yes_no(values[label])
    predictions = [c for c in free if _predicts(c, label, values, classes, yes_no)]
    found = sort_inputs([c for c in free if c not in predictions], label, values)
    giveaways = found.withheld | {c: how for c in given if (how := shows_the_label(c, label, values))}
    doubtful = []
    if not given and not found.inputs:
        given = _ask_for_inputs(table, found.doubtful or free, giveaways, values, ask)
    elif not given and ask and found.doubtful:
        question = f"The system gets {listing(found.inputs)}. Which of these does it need too?"
        given = found.inputs + ask(question, _examples(found.doubtful, values), 0, len(found.doubtful))
    elif not given:
        given, doubtful = found.inputs, found.doubtful
    predictions = [column for column in predictions if column not in given]
    slices = [c for c in free if c not in given and _can_slice(c, values[c])][:_MOST_SLICES]
    return Guess(
        identifier, given, label, classes, yes_no, predictions, slices, other_labels, doubtful, giveaways
    )


def lacks_header(table: Table) -> bool:
    """Whether the row that was taken for the header looks like data."""
    if any(_is_telling(column) for column in table.columns if not column.startswith("column_")):
        return False
    return any(
        len(column.split()) > 8
        or any(fold(as_text(row[column])) == fold(column) for row in table.rows[:1000])
        for column in table.columns
    )


def listing(columns: Sequence[str]) -> str:
    """The first few, with a count of the rest."""
    more = f" and {len(columns) - _COLUMNS_SHOWN} more" if len(columns) > _COLUMNS_SHOWN else ""
    return ", ".join(columns[:_COLUMNS_SHOWN]) + more


def input_flags(columns: Sequence[str]) -> str:
    return " ".join(f"--input {shlex.quote(column)}" for column in columns)


def _is_telling(column: str) -> bool:
    telling = (names.INPUT, names.METADATA, names.CALLED_LABEL)
    return len(names.words(column).split()) < 3 and any(column in kind for kind in telling)


def _known(column: str, table: Table) -> str:
    for candidate in sorted(table.columns, key=lambda candidate: candidate != column):
        if name_key(candidate) == name_key(column):
            return candidate
    raise BadInput(Problem(f'there is no column "{column}". {suggest(column, table.columns)}', table.name))


def _find_id(columns: list[str], values: Values) -> str | None:
    for column in sorted(columns, key=lambda column: fold(column) != "id"):
        if column in names.ID and column not in names.ABOUT_THE_ANSWER:
            ids = as_ids(values[column])[0]
            if len(set(ids)) == len(ids) and all(
                0 < len(text) <= 100 and text.count(" ") < 2 for text in ids
            ):
                return column
    return None


def _find_labels(columns: list[str], values: Values) -> list[str]:
    """The column that is named as the label, or else all that may be it, the likeliest first."""
    if assertions := list(filter(is_assertion, columns)):
        return assertions[:1]
    columns = _possible_labels(columns, values)
    unpredicted = [c for c in columns if c not in names.PREDICTION or names.words(c) == "actual"]
    for kind in names.LABELS:
        for column in columns if kind is names.CALLED_RIGHT else unpredicted:
            if column in kind:
                return [column]
    if any(c in names.PASSAGE_IDS for c in columns) and any(c in names.TASK for c in columns):
        return []
    other_kinds = (
        names.INPUT,
        names.METADATA,
        names.SCORE,
        names.GROUPING,
        names.ONE_CHOICE,
        names.WRONG,
        names.TAGS,
    )
    unnamed = [c for c in reversed(unpredicted) if not any(c in kind for kind in other_kinds)]
    counts = {c: len(classes_of(values[c])) for c in unnamed if mostly_filled(values[c])}
    classed = sorted((c for c in counts if counts[c] > 1), key=counts.__getitem__)
    choices = [column for column in columns if column in names.ONE_CHOICE]
    if len(choices) > 2 or any(column in names.CHOICES for column in columns):
        return [c for c in counts if _picks_a_choice(c, columns, values)]
    grouping = [column for column in columns if column in names.GROUPING]
    outputs = [column for column in columns if column in names.OUTPUT]
    if grouping and outputs and not classes_of(values[outputs[0]]):
        return outputs + grouping + classed
    # Among several, a column of amounts is as likely to be a measurement as an answer.
    rest = [c for c in unnamed if len(columns) <= 2 or not are_numbers(values[c])]
    if not any(column in names.INPUT for column in columns):
        rest = rest[:1]
    # Nothing but its being left over speaks for such a column, and a list may as well be a setting.
    is_plain = len(rest) == 1 and not are_structures(values[rest[0]])
    return grouping + classed or outputs or (rest if is_plain else [])


def _possible_labels(columns: list[str], values: Values) -> list[str]:
    return [
        c for c in columns if not (c in names.EXPENSE or is_reserved(c) or are_tool_definitions(values[c]))
    ]


def _picks_a_choice(column: str, columns: list[str], values: Values) -> bool:
    """Whether the column holds a choice's letter or number, or its text."""
    classes = classes_of(values[column])
    if len(classes) > 1 and names_a_choice(classes):
        return True
    offered = [values[c] for c in columns if c in names.ONE_CHOICE or c in names.CHOICES]
    rows = zip(values[column][:50], *offered, strict=False)
    return len(set(map(as_text, values[column]))) > 1 and all(
        as_text(own) in as_text(others) for own, *others in rows
    )


def _ask_for_label(
    table: Table, free: list[str], given: list[str], values: Values, ask: ChooseColumns | None
) -> list[str]:
    def leaves_an_input(label: str) -> bool:
        return bool(given or sort_inputs([c for c in free if c != label], label, values).inputs)

    possible = _possible_labels(free, values)
    named = [c for c in possible if c in names.INPUT]
    likely = [c for c in possible if c not in named] + (named if given or len(named) > 1 else [])
    if len(possible) < 1 + (not given):
        remedy = "Add a column of right answers."
    elif ask:
        return ask("Which column holds the right answers?", _examples(likely, values), 1, 1)
    elif offered := list(filter(leaves_an_input, likely[:_COLUMNS_SHOWN])):
        remedy = (
            f"If one of {listing(offered)} holds the right answers, name it with --label. If not, add one."
        )
    else:
        remedy = f"Name it with --label, and each input with --input. The columns are {listing(possible)}."
    raise BadInput(Problem(f"no column looks like a label. {remedy}", table.name))


def _ask_for_inputs(
    table: Table, columns: list[str], giveaways: dict[str, str], values: Values, ask: ChooseColumns | None
) -> list[str]:
    if ask:
        examples = _examples(columns, values)
        examples |= {c: f"may give the answer away: {giveaways[c]}" for c in columns if c in giveaways}
        return ask("Which columns does the system get?", examples, 1, len(columns))
    offered = [f"{c} (may give the answer away: {giveaways[c]})" if c in giveaways else c for c in columns]
    message = (
        f"no column is surely an input. Name each that the system gets with --input: {listing(offered)}."
    )
    raise BadInput(Problem(message, table.name))


def _examples(columns: list[str], values: Values) -> dict[str, str]:
    return {column: as_text(filled(values[column])[0]) for column in columns}


def _predicts(column: str, label: str, values: Values, classes: dict[str, int], yes_no: bool) -> bool:
    beside_the_truth = (
        names.words(column) == "answer" and label in names.CALLED_RIGHT and not is_assertion(label)
    )
    if not (column in names.PREDICTION or beside_the_truth):
        return False
    if any(column in kind for kind in (names.EXPENSE, names.SCORE, names.CALLED_RIGHT)):
        return False
    if not classes:
        return True
    known, cells = set(map(fold, classes)), values[column]
    return (yes_no and is_yes_no(cells)) or 4 * sum(fold(as_text(v)) in known for v in cells) >= len(cells)


def _can_slice(column: str, values: list[Any]) -> bool:
    other_kinds = (names.METADATA, names.PREDICTION, names.EXPENSE, names.SCORE, names.ABOUT_THE_ANSWER)
    wanted = is_slice(column) if is_reserved(column) else not any(column in kind for kind in other_kinds)
    return wanted and 1 < len(classes_of(values)) <= min(20, len(values) / 2)
