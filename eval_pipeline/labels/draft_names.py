"""What a column's name says about the part that it plays."""

import re
from dataclasses import dataclass

from eval_pipeline.tables.cells import fold


def words(column: str) -> str:
    """`answerKey`, `answer_key` and `Answer Key` are all `answer key`."""
    return fold(re.sub(r"[_.|-]|(?<=[a-z])(?=[A-Z])", " ", column))


@dataclass(frozen=True)
class NamePattern:
    """The column names whose words match a pattern."""

    pattern: str

    def __contains__(self, column: str) -> bool:
        return bool(re.fullmatch(self.pattern, words(column)))


def _with_word(alternatives: str) -> NamePattern:
    return NamePattern(rf"(.* )?({alternatives})\d*( .*)?")


_RIGHT = "expected|gold|golden|true|correct|ideal|human|reference|best|canonical|oracle|ground ?truths?|gt"
_TASK = "inputs?|questions?|query|prompt|instructions?|problem|problem statement|vars"
_SOURCE = "contexts?|ctx|passages?|paragraphs?|documents?|article|story"
_CHOICES = "choices|options|endings|candidates"
_WRONG = "incorrect|wrong|distractors?|hallucinated|rejected"
_WHY = "explanations?|rationale|reasoning|cot|evidence|hints?"
_HEADING = "subject|title|description"
_INPUT = (
    f"{_TASK}|{_SOURCE}|{_CHOICES}|{_HEADING}|texts?|messages?|content|body|sentence|premise|hypothesis"
    "|utterance|review|tweet|sms|email|ticket|conversation|dialog(?:ue)?|transcript|repo|base commit"
    "|(?:source|target) language"
)

ID = NamePattern(r"(.* )?(id|uid|uuid|qid)|key|index|idx|ind|no|nr|#|row|case|column 1|unnamed: 0")

CALLED_RIGHT = NamePattern(
    rf"({_RIGHT}|right) (answers?|outputs?|labels?|responses?|solution|class|result)"
    r"|expected|gold|golden|ideal|references?|ground ?truths?|truth"
)
CALLED_LABEL = NamePattern(r"labels?|targets?|y|class")
CALLED_ANSWER = NamePattern(r"(final )?answers?|answer (key|idx|index)")
SOME_LABEL = NamePattern(r".* label")
CALLED_CLASS = NamePattern(r"intent|sentiment|verdict|winner")
LABELS = [
    CALLED_RIGHT,
    NamePattern(rf"({_RIGHT}) (?!(.* )?({_INPUT}|{_WHY}|url|notes?)$).*|expected text"),
    CALLED_LABEL,
    SOME_LABEL,
    CALLED_ANSWER,
    NamePattern(r"label .*|(is|has|should) .*|correct|human"),
    NamePattern(r"actual|solution|patch|code|assert"),
    CALLED_CLASS,
]
"""The likeliest first."""
SEVERAL_LABELS = NamePattern(r"(.* )?(labels|tags|categories|topics|intents)")
TAGS = NamePattern(r"(.* )?(tags?|keywords?)")
"""What files a case. It is the label only if the user says so."""
PASSAGE_IDS = NamePattern(r"(.* )?(doc|document|passage|chunk|context)s? ids?")
CALLS = NamePattern(r"(.* )?(tools?|functions?|trajectory|actions)( (calls?|names?|uses?|used|called))?")
GROUPING = NamePattern(r"category|topic")
OUTPUT = NamePattern(r"output|response|completion")
PREDICTION = NamePattern(
    r"(.* )?(pred|preds|predicted|predictions?|generated|guess|yhat)( .*)?"
    r"|(.* )?(output|response|completion)|((model|llm|actual) )?(outputs|responses|completions|generations)"
    r"|(model|llm|ai|bot|gpt\S*|claude) (answer|label|verdict)|actual"
)
REPLY = NamePattern(
    r"(.* )?(response|output|reply|completion|assistant|agent|model|llm|ai|bot)"
    r" (texts?|messages?|content|body)"
)

INPUT = NamePattern(rf"(.* )?({_INPUT})( ?\d+| [a-e])?")
PLAIN_INPUT = NamePattern(
    rf"((user|human|system|customer|input|retrieved|retrieval) )?({_INPUT})( ?\d+| [a-e])?"
)
TASK = NamePattern(rf"(.* )?({_TASK})")
HEADING = NamePattern(_HEADING)
SOURCE = NamePattern(rf"(.* )?({_SOURCE})")
RETRIEVED = NamePattern(r"(retrieved|retrieval) contexts?")
CHOICES = NamePattern(rf"((answer|multiple) )?({_CHOICES})")
ONE_CHOICE = NamePattern(
    r"(option|choice|ending|candidate|answer|sol|solution|output|response|op)? ?[a-j]"
    r"|(option|choice|ending|candidate|answer|sol|solution|output|response) ?\d"
)

WRONG = _with_word(_WRONG)
ABOUT_THE_ANSWER = _with_word(
    f"{_RIGHT}|truth|answers?|labels?|targets?|solutions?|{_WRONG}|{_WHY}|supporting|patch|rubric|chosen"
)
MARKS_THE_ANSWER = NamePattern(
    r"(is )?(correct|gold|supporting|selected)|(correct |gold )?answers?|has answer"
)
"""Keys inside a cell. `label` is not one: it is often the letter of a choice."""
EXPENSE = _with_word(
    f"costs?|usd|spend|^(?!({_RIGHT}) )(.* )?(latency|tokens? count|tokens|seconds|ms|duration|elapsed)"
)
SCORE = _with_word("scores?|confidence|probability|prob|entropy|ratio|agreement|time")
METADATA = NamePattern(
    rf"(.* )?({_WHY}|notes?|comments?|reason|source|annotator|labell?er|author|url|date|time|timestamp|at"
    r"|split|score|confidence|metadata|results?|id|uuid)|column \d+"
)

_USER = "((end )?user|customer|human) "
_RATING = "ratings?|stars?|star rating"
RATING = NamePattern(_RATING)
FEEDBACK = NamePattern(
    rf"({_USER})?(explicit )?(feedback|thumbs?( ?up)?( ?down)?|vote|reaction|(is |was )?helpful|(dis)?liked"
    rf"|csat|satisfaction|{_RATING})( (score|value|type|rating))?|{_USER}score"
)
"""A user's verdict on an answer."""
VALUE = NamePattern(r"value|score|type|quality")
"""The key that holds the verdict, in an object of feedback."""
COMPLAINT = NamePattern(
    r"(?!.*up)(.* )?(thumbs? ?down|downvoted?|disliked?|flagged|reported|complain(t|ed)|escalated|bad|wrong"
    r"|unhelpful|negative|error|failed|incorrect)( .*)?"
)
"""A column in which a yes is a bad sign."""
COMMENT = NamePattern(
    rf"({_USER})?((feedback|rating) )?comments?|({_USER})?feedback( (text|reason|notes?|message))?"
)
LOGGED_QUESTION = NamePattern(
    rf"({_USER})?(input|question|query|prompt|message|text|utterance|request)( text)?"
)
LOGGED_ANSWER = NamePattern(
    r"((model|llm|ai|bot|assistant|agent|system|app|generated|final|actual) )?"
    r"(answer|response|output|reply|completion|prediction)( text)?"
    r"|(llm|ai|bot|assistant|agent) (message|text)|predicted .*"
)
LOGGED_SCORE = NamePattern(r"(.* )?(score|reward|grade|nps)|(is )?(correct|passed|pass|success)")
LOGGED_CALL = NamePattern(r"model( name)?|timestamp|created at|(request|trace|session|user) id")


def input_noun(column: str) -> str | None:
    """`question`, for `Revised Question`."""
    match = re.fullmatch(INPUT.pattern, words(column))
    return match[2] if match else None
