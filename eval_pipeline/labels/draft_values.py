"""What a column's values say about the part that it plays."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from eval_pipeline.expressions.words import words_of
from eval_pipeline.grading.checks.matching import parsed
from eval_pipeline.labels.draft_names import MARKS_THE_ANSWER
from eval_pipeline.records.values import as_text
from eval_pipeline.tables.cells import as_bool, fold

NUMERAL = r"-?[$€£]?(?:0|[1-9][0-9]{0,2}(?:,[0-9]{3})+|[1-9][0-9]*)?(?:\.[0-9]+)?"
_MOST_CLASSES = 200
_END_TOKENS = re.compile(r"(\s*<[^<>\s]{1,20}>)+$")
_ROWS_COMPARED = 2000
_UNSPACED_SCRIPT = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]{2}")


def filled(values: list[Any]) -> list[Any]:
    return [value for value in values if as_text(value).strip() and value not in ([], {})]


def mostly_filled(values: list[Any]) -> bool:
    return 2 * len(filled(values)) > len(values)


def classes_of(values: list[Any]) -> dict[str, int]:
    """Returns each class and its count, the commonest first.

    Empty for free text, amounts, lists and objects.
    """
    texts = [as_text(value).strip() for value in filled(values)]
    spelling: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for text, count in Counter(texts).most_common():
        counts[spelling.setdefault(fold(text), text)] += count
    repeated = len(counts) <= min(_MOST_CLASSES, len(texts) / 2)
    few_words = len(counts) <= 10 and len(counts) < max(4, len(texts)) and all(len(t) < 25 for t in counts)
    if not (repeated or few_words) or not all(map(_can_be_class, counts)):
        return {}
    if are_numbers(list(counts)):
        numbers = [float(re.sub(r"[$€£,]", "", text)) for text in counts]
        numbered_in_turn = max(map(abs, numbers)) < max(10, len(numbers) + 2)
        if not all(n.is_integer() for n in numbers) or not (
            numbered_in_turn or (repeated and len(numbers) <= 10)
        ):
            return {}
    return dict(counts.most_common())


def are_numbers(values: list[Any]) -> bool:
    """`007` is no number, but a code."""
    texts = [as_text(value).strip() for value in filled(values)]
    return bool(texts) and all(re.fullmatch(NUMERAL, text) and text[-1].isdigit() for text in texts)


def is_yes_no(values: list[Any]) -> bool:
    try:
        return len({as_bool(value) for value in values if value is not None}) > 0
    except ValueError:
        return False


def is_long_text(values: list[Any]) -> bool:
    lengths = sum(len(as_text(value)) for value in values)
    return mostly_filled(values) and not classes_of(values) and lengths >= 15 * len(values)


def are_structures(values: list[Any]) -> bool:
    """Whether most cells hold a list or an object."""
    cells = filled(values)[:_ROWS_COMPARED]
    return 2 * sum(isinstance(parsed(cell), dict | list) for cell in cells) > len(cells)


def are_tool_definitions(values: list[Any]) -> bool:
    """Whether the cells describe tools that are offered, and not calls of them."""

    def is_definition(tool: Any) -> bool:
        tool = tool.get("function", tool) if isinstance(tool, dict) else None
        schemas = (
            map(tool.get, ("parameters", "input_schema", "inputSchema")) if isinstance(tool, dict) else ()
        )
        return any(isinstance(s, dict) and ("properties" in s or "description" in tool) for s in schemas)

    cells = map(parsed, filled(values)[:_ROWS_COMPARED])
    tools = [tool for cell in cells for tool in (cell if isinstance(cell, list) else [cell])]
    return 2 * sum(map(is_definition, tools)) > len(tools)


def is_sentence(text: str) -> bool:
    """Whether it is long enough that a right answer may word it otherwise."""
    count = len(_UNSPACED_SCRIPT.sub(" word ", text).split())
    return count > 5 or "\n" in text.strip() or (count > 2 and text.rstrip().endswith(tuple(".!?。")))


def names_a_choice(classes: dict[str, int]) -> bool:
    """Whether the classes are such as `A`, `2` or `model_b`, with at most a tie or two beside them."""
    pointers = sum(bool(re.fullmatch(r"(.*[ _])?\(?([a-j]|\d(\.0)?)\)?", fold(name))) for name in classes)
    return pointers > 0 and 2 * pointers >= len(classes)


def holds_the_answer(values: list[Any], labels: list[Any], is_source: bool) -> str | None:
    """How the column shows the label outright, if it does. A source, such as a passage, may quote it."""
    pairs = _pairs(values, labels)
    if key := next((key for v, _ in pairs for key in _keys(parsed(v)) if key in MARKS_THE_ANSWER), None):
        return f'has "{key}" inside'
    if _nearly_all(pairs, lambda value, label: _folded(value) == _folded(label)):
        return "equals the label"
    if len(pairs) >= 8 and _nearly_all(pairs, lambda value, label: _first_item(value) == _folded(label)):
        return "lists the label first"
    if not is_source and _nearly_all(pairs, _includes):
        return "includes the label"
    return None


def implies_the_class(values: list[Any], labels: list[Any]) -> str | None:
    """How the class can be read off the column, if it can."""
    pairs, classes = _pairs(values, labels), {name: words_of(name) for name in map(fold, classes_of(labels))}
    if len({_folded(label) for _, label in pairs}) < 2 or not classes:
        return None
    labels_of = defaultdict(set)
    for value, label in pairs:
        labels_of[_folded(value)].add(_folded(label))
    if classes_of(values) and len(pairs) - len(labels_of) >= 5 and max(map(len, labels_of.values())) == 1:
        return "each of its values has one label"

    def names_only_its_class(value: Any, label: Any) -> bool:
        found = words_of(as_text(value))
        named = [name for name, parts in classes.items() if parts <= found]
        return _folded(label) in named and all(classes[name] <= classes[_folded(label)] for name in named)

    return "names the label" if len(pairs) >= 4 and _nearly_all(pairs, names_only_its_class) else None


def _can_be_class(text: str) -> bool:
    is_worked = re.search(r"\n#### |\\boxed", text)
    return len(text) <= 80 and not is_worked and not isinstance(parsed(text), dict | list)


def _pairs(values: list[Any], labels: list[Any]) -> list[tuple[Any, Any]]:
    step = len(values) // _ROWS_COMPARED + 1
    return [
        (v, label)
        for v, label in zip(values[::step], labels[::step], strict=True)
        if filled([v]) and filled([label])
    ]


def _nearly_all(pairs: list[tuple[Any, Any]], test: Callable[[Any, Any], bool]) -> bool:
    return bool(pairs) and sum(test(*pair) for pair in pairs) >= 0.9 * len(pairs)


def _folded(value: Any) -> str:
    return fold(as_text(value))


def _first_item(value: Any) -> str | None:
    items = parsed(value)
    return _folded(items[0]) if isinstance(items, list) and len(items) > 1 else None


def _includes(value: Any, label: Any) -> bool:
    """A short label may just occur in a question, so it counts only where it is given as the reply."""
    text, answer, turns = _END_TOKENS.sub("", _folded(value)), _folded(label), parsed(value)
    last = turns[-1] if isinstance(turns, list) and turns and isinstance(turns[-1], dict) else {}
    if _folded(last.get("role") or last.get("from") or last.get("type")) in (
        "assistant",
        "gpt",
        "ai",
        "model",
        "bot",
    ):
        return answer in _folded(last)
    if is_sentence(as_text(label)):
        return answer in text
    return bool(
        re.search(rf"(answer|response|output|label|assistant|####)( is)?\W*{re.escape(answer)}\W*$", text)
    )


def _keys(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from map(str, value)
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _keys(inner)
