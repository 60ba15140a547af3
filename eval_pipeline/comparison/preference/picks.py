"""People's blind picks between two outputs. A pick is about the outputs and the rubric, whoever judged."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from eval_pipeline.comparison.preference.choices import PreferenceRequest, StoredChoices
from eval_pipeline.comparison.preference.pairs import OutputPair, ShownResult
from eval_pipeline.records.annotation import Act, Annotation
from eval_pipeline.records.values import digest
from eval_pipeline.report.preference import Favoured, JudgedPair, PersonsPick


@dataclass(frozen=True)
class BlindPair:
    """A pair as a person sees it, the same whichever run is called a."""

    key: str
    pair: OutputPair
    left: ShownResult
    right: ShownResult

    @classmethod
    def of(cls, rubric: str, pair: OutputPair) -> "BlindPair":
        key = digest([rubric, pair.case.id, pair.case.input_hash, sorted([pair.a.key, pair.b.key])])
        left, right = sorted([pair.a, pair.b], key=lambda side: digest([key, side.key]))
        return cls(key, pair, left, right)


def pick_queue(rubric: str, choices: StoredChoices) -> list[BlindPair]:
    """Returns one pair of each case on which the judge chose, shuffled by id, so that any start of it is a
    sample."""
    firsts: dict[str, OutputPair] = {}
    for pair, judged in choices.judged:
        if judged.choices:
            firsts.setdefault(pair.case.id, pair)
    order = sorted(firsts, key=lambda case_id: digest(["prefer", case_id]))
    return [BlindPair.of(rubric, firsts[case_id]) for case_id in order]


def pick(
    request: PreferenceRequest, blind: BlindPair, chosen: ShownResult | None, author: str, note: str = ""
) -> Annotation:
    """The line that records it. None is a tie."""
    pair = blind.pair
    return Annotation(
        author,
        Act.PREFER,
        case_id=pair.case.id,
        input_hash=pair.case.input_hash,
        output_hash=pair.b.result.output_hash,
        trace_hash=pair.b.result.trace_hash if pair.is_conversation else None,
        run=request.b.run.name,
        note=note.strip() or None,
        details={
            "rubric": request.judge.rubric,
            "seen": blind.key,
            "outputs": {"this": pair.b.key, "other": pair.a.key},
            "chosen": chosen and chosen.key,
            "other": {
                "run": request.a.run.name,
                "output_hash": pair.a.result.output_hash,
                "trace_hash": pair.a.result.trace_hash if pair.is_conversation else None,
            },
        },
    )


def picks_by_pair(active: Sequence[Annotation]) -> dict[str, dict[str, Annotation]]:
    """Returns each person's latest pick, by the key of the blind pair."""
    found: dict[str, dict[str, Annotation]] = defaultdict(dict)
    for said in active:
        if said.act is Act.PREFER and said.details:
            found[str(said.details.get("seen"))][said.author] = said
    return dict(found)


def peoples_picks(
    rubric: str, judged: Sequence[tuple[OutputPair, JudgedPair]], active: Sequence[Annotation]
) -> list[PersonsPick]:
    """Repeats that gave the same two outputs are one pair."""
    waiting, found = picks_by_pair(active), []
    for pair, verdict in judged if waiting else ():
        sides = {pair.a.key: Favoured.A, pair.b.key: Favoured.B, None: Favoured.TIE}
        for said in waiting.pop(BlindPair.of(rubric, pair).key, {}).values():
            chosen = (said.details or {}).get("chosen")
            if isinstance(chosen, str | None) and chosen in sides:
                found.append(
                    PersonsPick(pair.case.id, said.author, sides[chosen], verdict.favoured, said.note)
                )
    return found
