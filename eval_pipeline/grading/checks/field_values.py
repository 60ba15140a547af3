"""Compares an extracted object with its label, field by field.

A field's name is its path with dots, and without places in lists: `lines.price` is the price of any line.

When a list has lost or gained items, they are paired by likeness, so that one dropped line is one fault.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from eval_pipeline.grading.checks.matching import parsed, shown
from eval_pipeline.records.values import canonical, composed


class Fault(StrEnum):
    MISSING = "missing"
    """The label has a value, and the answer has none."""
    WRONG = "wrong"
    INVENTED = "invented"
    """The answer has a value, and the label has none."""


@dataclass(frozen=True)
class FieldFault:
    fault: Fault
    field: str
    place: str
    """The path with its places in lists, from 1: `lines[2].price`."""
    got: Any
    wanted: Any

    @property
    def sentence(self) -> str:
        given = "absent" if self.got is None else shown(self.got)
        return f"{self.place} is {given}, expected {shown(self.wanted)}"

    def affected(self) -> Iterator[tuple[str, Fault]]:
        """The field itself, and those inside it that the label gives a value."""
        yield self.field, self.fault
        for inner in field_names(self.wanted, self.field, only_filled=True):
            yield inner, Fault.MISSING


def field_names(label: Any, above: str = "", only_filled: bool = False) -> list[str]:
    """Every field of a label, those that hold others too."""
    if isinstance(label, list):
        return list(dict.fromkeys(name for item in label for name in field_names(item, above, only_filled)))
    names = []
    for key, value in label.items() if isinstance(label, dict) else ():
        if not (only_filled and is_empty(value)):
            names += [name := _joined(above, key), *field_names(value, name, only_filled)]
    return names


def is_empty(value: Any) -> bool:
    """Null, blank text, and a list or object of nothing else, all say that there is no value."""
    if isinstance(value, dict | list):
        return all(map(is_empty, value.values() if isinstance(value, dict) else value))
    return value is None or (isinstance(value, str) and not value.strip())


@dataclass(frozen=True)
class FieldComparison:
    agree: Callable[[str, Any, Any], bool]
    """Whether a field's value in the answer will do for the label's."""
    strict: bool
    any_order: bool

    def faults(self, got: Any, wanted: Any, field: str = "", place: str = "") -> list[FieldFault]:
        if isinstance(wanted, dict | list) and isinstance(got, str):
            got = parsed(got)
        if isinstance(wanted, dict) and isinstance(got, dict) and (wanted or not field):
            return self._of_objects(got, wanted, field, place)
        if isinstance(wanted, list) and isinstance(got, list):
            faults = self._of_lists(got, wanted, field, place)
            if faults or len(got) == len(wanted) or self.any_order:
                return faults
        if self.agree(field, got, wanted) or (is_empty(got) and is_empty(wanted)):
            return []
        if is_empty(got) or is_empty(wanted):
            return [FieldFault(Fault.MISSING if is_empty(got) else Fault.INVENTED, field, place, got, wanted)]
        return [FieldFault(Fault.WRONG, field, place, got, wanted)]

    def _of_objects(
        self, got: dict[str, Any], wanted: dict[str, Any], field: str, place: str
    ) -> list[FieldFault]:
        got, wanted = ({composed(key): value for key, value in side.items()} for side in (got, wanted))
        return [
            fault
            for key in (wanted | got if self.strict else wanted)
            for fault in self.faults(got.get(key), wanted.get(key), _joined(field, key), _joined(place, key))
        ]

    def _of_lists(self, got: list[Any], wanted: list[Any], field: str, place: str) -> list[FieldFault]:
        """Unless items are paired by likeness, one dropped item would make all those after it wrong."""
        in_order = len(got) == len(wanted) and not self.any_order
        pairs = {n: n for n in range(len(got))} if in_order else self._pairs(got, wanted, field)
        faults = [
            fault
            for n, item in enumerate(wanted)
            for fault in self.faults(got[pairs[n]] if n in pairs else None, item, field, f"{place}[{n + 1}]")
        ]
        extra = sorted(set(range(len(got))) - set(pairs.values()))
        return faults + [
            fault for n in extra for fault in self.faults(got[n], None, field, f"{place}[{n + 1}]")
        ]

    def _pairs(self, got: list[Any], wanted: list[Any], field: str) -> dict[int, int]:
        """Matches each wanted item's place to a given item's, so that the fewest fields are wrong."""
        free: dict[str, list[int]] = {}
        for n, item in enumerate(got):
            free.setdefault(canonical(item), []).append(n)
        pairs = {n: equal.pop(0) for n, item in enumerate(wanted) if (equal := free.get(canonical(item)))}
        rows = [n for n in range(len(wanted)) if n not in pairs]
        columns = sorted(n for places in free.values() for n in places)
        if not (rows and columns):
            return pairs
        from scipy.optimize import linear_sum_assignment

        def gain(given: Any, item: Any) -> int:
            """How many fewer fields are faulty than if the item were missing."""
            faulty = [
                sum(len(list(f.affected())) for f in self.faults(g, item, field)) for g in (None, given)
            ]
            return faulty[0] - faulty[1]

        chosen = linear_sum_assignment(
            [[gain(got[c], wanted[r]) for c in columns] for r in rows], maximize=True
        )
        return pairs | {rows[r]: columns[c] for r, c in zip(*chosen, strict=True)}


def _joined(above: str, key: str) -> str:
    return f"{above}.{composed(key)}" if above else composed(key)
