"""A cell as a user's feedback: a thumb, a word, an emoji or stars."""

import re
from typing import Any

from eval_pipeline.records.values import as_text
from eval_pipeline.tables.cells import as_decimal, fold

_GOOD = re.compile(
    r"(thumbs? ?)?up|up ?voted?|liked?|positive|good|great|helpful|useful|satisfied|happy"
    r"|[👍✅✔❤😀😃😄😊🙂😍]"
)
_BAD = re.compile(
    r"(thumbs? ?)?down|down ?voted?|disliked?|negative|bad|poor|(un|not )(helpful|useful|satisfied|happy)"
    r"|dissatisfied|[👎❌✖😞😠😡🙁☹😢]"
)
_YES = re.compile(r"true|yes|y|wahr|vrai|verdadero|pass(ed)?|correct|success|accepted")
_NO = re.compile(r"false|no|n|falsch|faux|falso|fail(ed|ure)?|incorrect|wrong|rejected")
_UNRATED = re.compile(
    r"|none|null|nan|#?n/?a|<na>|\\n|unrated|not rated|no (feedback|rating|vote)|neutral|😐"
)
_SKIN_AND_STYLE = re.compile("[\U0001f3fb-\U0001f3ff\ufe0e\ufe0f]")
_SHORTCODES = {":+1:": "up", ":-1:": "down"}
_DRAWN_STARS = re.compile("([★⭐]+)(☆*)")
_COUNTED_STARS = re.compile(r"(\d+(?:\.\d+)?)(?: ?(?:/|of|out of) ?(\d+))?(?: ?(?:stars?|[★⭐]))?")


def rating_key(value: Any) -> str:
    """The text under which `THUMBS_UP` and `thumbs up`, or `1` and `1.0`, are one rating."""
    text = fold(_SKIN_AND_STYLE.sub("", as_text(value)))
    if (number := as_decimal(text, decimal_comma="," in text)) is not None:
        return f"{float(number):g}"
    return _SHORTCODES.get(text) or re.sub(r"[ _:-]+", " ", text).strip()


def is_unrated(key: str) -> bool:
    """Whether a `rating_key` is empty, or says that the user took no side."""
    return bool(_UNRATED.fullmatch(key))


def thumb_of(key: str) -> bool | None:
    """True for a `rating_key` that praises an answer, and False for one that faults it."""
    return _side(key, _GOOD, _BAD)


def yes_or_no(key: str) -> bool | None:
    """True or False for a `rating_key` whose meaning depends on what the user was asked."""
    return _side(key, _YES, _NO)


def stars_of(key: str) -> tuple[float, int | None] | None:
    """The number in `4 stars`, `4/5` or `★★★★☆`, and the top of the scale where that is stated."""
    if drawn := _DRAWN_STARS.fullmatch(key.replace(" ", "")):
        return len(drawn[1]), len(drawn[0]) if drawn[2] else None
    counted = _COUNTED_STARS.fullmatch(key)
    if counted is None or counted[1] == key:
        return None
    return float(counted[1]), int(counted[2]) if counted[2] else None


def _side(key: str, good: re.Pattern[str], bad: re.Pattern[str]) -> bool | None:
    if good.fullmatch(key):
        return True
    return False if bad.fullmatch(key) else None
