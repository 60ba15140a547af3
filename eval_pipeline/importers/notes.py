"""What a person should know about how recordings were read."""

from collections.abc import Iterable, Iterator, Sequence

from eval_pipeline.importers.recording import CHAT, FLAT, PRODUCTION, UNGRADED, LoggedTrace, deciding_scores
from eval_pipeline.records.values import counted, excerpt


def notes_on(recordings: Sequence[LoggedTrace]) -> Iterator[str]:
    yield from dict.fromkeys(note for recording in recordings for note in recording.notes)
    yield from (f"did not read {what}" for what in unread_usage(recordings))
    if others := [usage for recording in recordings for usage in recording.others_usage]:
        given, made = sum(u.all_input_tokens for u in others), sum(u.output_tokens for u in others)
        yield f"left out the tokens of graders and simulated users: {given:,} in and {made:,} out."
    silent = sum(not (recording.answer.usage or recording.error) for recording in recordings)
    if silent and any(recording.answer.usage for recording in recordings):
        yield f"the tokens of {counted(silent, 'result')} are unknown, and in no total."
    if ungraded := sum(any(score.value == UNGRADED for score in r.scores) for r in recordings):
        yield f"a grader gave no verdict on {counted(ungraded, 'result')}. That is ungraded, not failed."
    yield from _mixed_setups(recordings)
    scores = [score for recording in recordings for score in recording.scores]
    deciding = deciding_scores(scores)
    numbered = (score for score in scores if isinstance(score.value, int | float))
    if unclear := sorted({score.name for score in numbered if not score.has_direction} - deciding):
        yield (
            f"a high score may not mean success in: {', '.join(unclear)}. "
            "These decide nothing until you take `advisory` off their checks. "
            "Where a low score is good, also set `at_most`."
        )
    if not deciding:
        yield f"no score says what is right, so nothing grades correctness.{_score_flag(recordings)}"


def unread_usage(recordings: Iterable[LoggedTrace]) -> list[str]:
    names = sorted({name for recording in recordings for name in recording.unread})
    return [f'the usage count "{name}", so tokens and cost may be too low.' for name in names]


def _mixed_setups(recordings: Sequence[LoggedTrace]) -> Iterator[str]:
    own = (r for r in recordings if r.format in PRODUCTION and r.setup and not r.variant_details)
    setups = list(dict.fromkeys(excerpt(" ".join(recording.setup), 60) for recording in own))
    if setups[1:]:
        yield (
            f"{counted(len(setups), 'set-up')}, such as {setups[0]} and {setups[1]}, count as one variant. "
            "If they answered the same cases, name the field of the case with --id."
        )


def _score_flag(recordings: Sequence[LoggedTrace]) -> str:
    if any(recording.format == FLAT for recording in recordings):
        return " If a column holds users' feedback, name it with --score."
    labels = (recording.labels for recording in recordings if recording.format == CHAT)
    if any(isinstance(value, int | float | dict) for fields in labels for value in fields.values()):
        return " If a field holds a score, name it with --score."
    return ""
