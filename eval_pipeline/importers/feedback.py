"""Users' feedback as scores: what each value means, where the pass mark is, and the user's own comment."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

from eval_pipeline.importers.directions import directed, sounds_bad
from eval_pipeline.importers.recording import (
    CHAT,
    FLAT,
    PRODUCTION,
    UNGRADED,
    ImportedScore,
    LoggedTrace,
    field_at,
    parsed,
)
from eval_pipeline.labels import draft_names as names
from eval_pipeline.labels.log_columns import is_feedback
from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.records.values import as_text, counted, excerpt
from eval_pipeline.suite.follow import FieldNames
from eval_pipeline.tables.ratings import is_unrated, rating_key, stars_of, thumb_of, yes_or_no

CheckKeys = dict[str, Any]
_Rated = list[tuple[LoggedTrace, ImportedScore]]

_GOOD_STARS = 4
_VALUES_SHOWN = 5


def with_found_feedback(
    recordings: Sequence[LoggedTrace], fields: FieldNames, pass_at: float | None, notes: list[str]
) -> FieldNames:
    """Returns the fields, with the feedback and the comment that were not named but are plain to see."""
    plain = [recording for recording in recordings if recording.format in (CHAT, FLAT)]
    columns = list(dict.fromkeys(column for recording in plain for column in recording.labels))
    if not fields.scores and not any(recording.scores for recording in plain):
        found = [c for c in columns if is_feedback(c, [r.labels.get(c) for r in plain])]
        if len(found) == 1:
            named = fields.model_copy(update={"scores": found})
            try:
                pass_marks([rate(recording, named) for recording in plain], named, pass_at, [])
                notes.append(f"took {found[0]} for users' feedback, as with --score {shlex.quote(found[0])}.")
                fields = named
            except BadInput as bad:
                notes += [
                    f"{found[0]} grades nothing until --score names it: {p.message}" for p in bad.problems
                ]
        elif found:
            notes.append(f"{' and '.join(found)} may hold feedback. Name what decides with --score.")
    if fields.scores and not fields.comment:
        beside = [name.rpartition(".")[0] for name in fields.scores if "." in name]
        inner = (f"{at}.{key}" for at in beside for r in plain for key in _object(field_at(r.labels, at)))
        possible = [c for c in dict.fromkeys([*inner, *columns]) if c not in fields.scores]
        found = [column for column in possible if column.rpartition(".")[2] in names.COMMENT]
        if len(found) == 1:
            notes.append(f"took {found[0]} for users' comments, as with --comment {shlex.quote(found[0])}.")
            fields = fields.model_copy(update={"comment": found[0]})
        elif found:
            notes.append(f"{' and '.join(found)} may hold users' comments. Name one with --comment.")
    return fields


def rate(recording: LoggedTrace, fields: FieldNames) -> LoggedTrace:
    """Returns the recording with its feedback read as scores, and kept among its labels.

    What says that nobody rated it gives no score. A value that means nothing known stays text.
    """
    if recording.format not in PRODUCTION:
        return replace(recording, scores=[_of_an_evaluation(score, fields) for score in recording.scores])
    labels, scores = dict(recording.labels), []
    comment = as_text(field_at(labels, fields.comment)).strip() if fields.comment else ""
    in_labels = [score for name in fields.scores for score in _scores_at(name, field_at(labels, name))]
    for score in (*recording.scores, *in_labels):
        if score.value == UNGRADED or not (_is_named(score.name, fields) or _sounds_like_feedback(score)):
            scores.append(score)
        elif rated := _rated(replace(score, reason=comment or score.reason), fields):
            scores.append(rated)
            if rated.by == "person" and not in_labels:
                labels |= {score.name: score.given} | ({"comment": score.reason} if score.reason else {})
    return replace(recording, scores=scores, labels=labels | recording.labels)


def pass_marks(
    recordings: Sequence[LoggedTrace], fields: FieldNames, pass_at: float | None, notes: list[str]
) -> dict[str, CheckKeys]:
    """Returns the keys of the check of each score that `rate` has read, where the defaults will not do.

    Raises `BadInput` if a value or the scale of a named score would have to be guessed. A score that was
    only found by its name then decides nothing.
    """
    by_name: dict[str, _Rated] = defaultdict(list)
    for recording in recordings:
        for score in recording.scores:
            if score.is_rating:
                by_name[score.name].append((recording, score))
    given = {} if pass_at is None else {"threshold": pass_at}
    marks, problems = dict.fromkeys(fields.scores, given), []
    for name, rated in by_name.items():
        try:
            marks[name] = _pass_mark(name, rated, fields, pass_at, notes)
        except BadInput as bad:
            if _is_named(name, fields):
                problems += bad.problems
            else:
                marks[name] = {"advisory": True}
                notes += [f"{name} decides nothing until --score names it: {p.message}" for p in bad.problems]
    if problems:
        raise BadInput(*problems)
    if (pass_at is not None or fields.good or fields.bad or fields.unrated) and not marks:
        raise BadInput("--pass-at, --good, --bad and --unrated describe a score. Name it with --score.")
    return {
        name: keys | ({"comment": fields.comment} if fields.comment else {}) for name, keys in marks.items()
    }


def _of_an_evaluation(score: ImportedScore, fields: FieldNames) -> ImportedScore:
    """An evaluation has no feedback, but the user may name a score to say which way it goes."""
    if score.value == UNGRADED or not _is_named(score.name, fields):
        return score
    if fields.good or fields.bad or (sounds_bad(score.name) and not score.has_direction):
        return _rated(score, fields) or score
    return replace(score, has_direction=True)


def _object(value: Any) -> dict[str, Any]:
    value = parsed(value) if isinstance(value, str) and value.startswith("{") else value
    return value if isinstance(value, dict) else {}


def _scores_at(name: str, value: Any) -> Iterator[ImportedScore]:
    """The value as a score. Of an object such as `{"rating": 2, "comment": "…"}`, the keys that rate."""
    inner = _object(value)
    rating = [key for key in inner if key in names.FEEDBACK or key in names.VALUE]
    comment = next((as_text(inner[key]) for key in inner if key in names.COMMENT or key == "text"), "")
    for key in rating:
        if inner[key] is not None:
            yield ImportedScore.of(f"{name}.{key}", inner[key], comment)
    if not rating and value not in (None, {}, "{}") and not (comment and len(inner) == 1):
        yield ImportedScore.of(name, value)


def _is_named(name: str, fields: FieldNames) -> bool:
    return any(name == given or name.startswith(f"{given}.") for given in fields.scores)


@lru_cache(maxsize=256)
def is_feedback_name(name: str) -> bool:
    return any(part in names.FEEDBACK for part in name.split("."))


def _sounds_like_feedback(score: ImportedScore) -> bool:
    """A model's score of `helpful` is no user's feedback."""
    return score.by != "model" and is_feedback_name(score.name)


def _rated(score: ImportedScore, fields: FieldNames) -> ImportedScore | None:
    key, by_user = rating_key(score.given), _sounds_like_feedback(score)
    told = {
        rating_key(word): side for side, words in ((True, fields.good), (False, fields.bad)) for word in words
    }
    if key not in told and (is_unrated(key) or key in map(rating_key, fields.unrated)):
        return None
    thumb, stars = thumb_of(key), stars_of(key)
    by = "person" if score.by != "model" and (by_user or stars or thumb is not None) else score.by
    score = replace(score, by=by, has_direction=True, is_rating=True)
    passed = next((side for side in (told.get(key), thumb, yes_or_no(key)) if side is not None), None)
    if passed is not None:
        reason = score.reason or ("" if passed else f"{score.name} is {excerpt(score.given, 40)}")
        return replace(score, value=float(passed), passed=passed, reason=reason)
    if stars:
        return replace(score, value=stars[0], passed=None)
    if score.passed is not None and not by_user:
        return score
    with suppress(ValueError):
        if abs(number := float(key)) < float("inf"):
            return replace(score, value=number, passed=None)
    return replace(score, value=as_text(score.given), passed=None)


def _pass_mark(
    name: str, rated: _Rated, fields: FieldNames, pass_at: float | None, notes: list[str]
) -> CheckKeys:
    def refusal(message: str, recording: LoggedTrace) -> BadInput:
        return BadInput(Problem(message, recording.file, recording.line, name))

    if unknown := [(recording, score.value) for recording, score in rated if isinstance(score.value, str)]:
        counts = Counter(excerpt(value, 40) for _, value in unknown)
        shown = ", ".join(f'"{text}" ({n:,})' for text, n in counts.most_common(_VALUES_SHOWN))
        more = f" and {counted(len(counts) - _VALUES_SHOWN, 'other')}" * (len(counts) > _VALUES_SHOWN)
        raise refusal(
            f"cannot tell what is meant by {shown}{more}. Name each value with --good, --bad or --unrated. "
            "If these are users' own words, name the column with --comment instead.",
            unknown[0][0],
        )
    first = rated[0][0]
    is_two_way = all(
        score.value in (0, 1) and thumb_of(rating_key(score.given)) is None for _, score in rated
    )
    may_be_fault = name.rpartition(".")[2] in names.COMPLAINT or (
        sounds_bad(name) and not all(directed(score).has_direction for _, score in rated) and pass_at is None
    )
    if may_be_fault and is_two_way and not (fields.good or fields.bad):
        yes, no = ("true", "false") if rated[0][1].passed is not None else ("1", "0")
        advice = f"Say what each value means, as in --bad {yes} --good {no}."
        raise refusal(f"true or 1 may mean a bad answer here. {advice}", first)
    numbered = [score for _, score in rated if score.passed is None]
    if not numbered:
        return {}
    numbers = {score.value for score in numbered}
    low, high = min(numbers), max(numbers)
    stated = {
        stars[1] for given in {as_text(s.given) for s in numbered} if (stars := stars_of(rating_key(given)))
    }
    said_stars = bool(stated) or "star" in names.words(name)
    keys: CheckKeys | None = None
    if pass_at is not None and not (numbers <= {0, 1} and fields.scores[1:]):
        keys = {"threshold": pass_at}
    elif fields.good or fields.bad:
        keys = None
    elif sounds_bad(name):
        notes.append(
            f"a high {name} may be a bad sign, so it decides nothing. Take `advisory` off its check, and set "
            "`at_most` if a low score is good, or `threshold` if a high one is."
        )
        return {"advisory": True}
    elif (
        1 <= low <= high <= 5 and stated <= {5, None} and (said_stars or (high == 5 and _rates_quality(name)))
    ):
        notes.append(f"read {name} as 1 to 5 stars, of which 4 and 5 pass. --pass-at moves the mark.")
        keys = {"threshold": _GOOD_STARS}
    elif said_stars or (numbers == {1} and "rating" in names.words(name)):
        keys = None
    elif numbers <= {0, 1}:
        return {}
    elif numbers <= {-1, 0, 1}:
        notes += [f"in {name}, 1 passes, -1 fails, and 0 does neither."] * (0 in numbers)
        return {"neutral": 0}
    elif 0 <= low <= high <= 1 and first.format != FLAT and not is_feedback_name(name):
        return {}
    if keys is None:
        held = f"numbers from {low:g} to {high:g}" if low < high else f"the number {low:g}"
        raise refusal(
            f"it holds {held}, on a scale that is not known. Give the lowest that passes with --pass-at, or "
            "name each value with --good, --bad or --unrated.",
            next(recording for recording, score in rated if score.value == high),
        )
    if len(numbered) < len(rated):
        raise refusal("it holds both numbers and words. Name each number with --good or --bad.", first)
    return keys


def _rates_quality(name: str) -> bool:
    return is_feedback_name(name) or name.rpartition(".")[2] in names.VALUE
