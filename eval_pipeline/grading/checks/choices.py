"""Takes the class or the lettered option that an answer gives out of what is written around it."""

import re

from eval_pipeline.expressions.words import as_typed, has_text
from eval_pipeline.grading.checks.typesetting import boxes

_LONGEST_CLASS = 200
_WRAPPED = re.compile(
    r"""(\*{1,3}|_{1,2}|`{1,3}|\${1,2}|["'])(?P<a>.+)\1|\((?P<b>[^()]+)\)|\[(?P<c>[^\[\]]+)\]|「(?P<d>.+)」"""
    r"|(?:\\(?:text|math)[a-z]*)?\{(?P<e>[^:]+)\}|\\\((?P<f>.+)\\\)|<answer>(?P<g>.+)</answer>"
    r"|(?P<h>.*[^.])[.!。]",
    re.S,
)
_ANSWER = r"(?:answer|antwort|réponse|respuesta|resposta|risposta|ответ|答案|答え|正解|정답)"
_ANNOUNCES = re.compile(
    rf"(?<!wrong )(?<!incorrect ){_ANSWER}[*_ ]*+"
    r"(?P<verb>(?:is|ist|est|es|é|è)\b[*_ ]*+|[是为は은])?(?P<colon>:(?:\*\*(?=\s))?)?(?<=[\W是为は은])\s*",
    re.I,
)
_MARKS = r"(?:[*_`$\"'(){}\[\]]|\\[a-z]+\{|\\[()])*+"
_OPTION = re.compile(
    rf"{_MARKS}(?i:option |choice )?{_MARKS}(?P<letter>[A-Z])(?![\w+#]|\*(?!\*)|-\w|'\w|\.\w){_MARKS}"
    rf"(?![,.]? ?(?:or|and|[,/&]) {_MARKS}[A-Z]\b|[,/][A-Z]\b| \(or\b)"
    r"(?:(?<=[)\]*])(?!\?)|(?=[.:。]| [-–—(]|,? (?:because|since|which)\b| *$))",
    re.M,
)
_OTHER_OPTION = re.compile(r"(?:^|\s)[*(]*([A-Z])(?:\)|[.:](?!\w))")
_ALL_OF = re.compile(r"(?:[\s,;&()*.]|\b(?:[A-Z]|and)\b)++")
_ONLY_LETTERS = re.compile(r"(?:\W|\b(?:[A-Z]|or|and)\b)*+")


def unwrapped(text: str) -> str:
    """Returns a short answer without the emphasis, quotes, brackets and full stop around it."""
    text = text.strip()
    while len(text) <= _LONGEST_CLASS and (match := _WRAPPED.fullmatch(text)):
        text = match[match.lastgroup or 0].strip()
    return text


def option_letter(label: str) -> str | None:
    """Returns the letter of a label such as `B` or `(B)`."""
    letter = unwrapped(label)
    return letter if len(letter) == 1 and letter.isascii() and letter.isalpha() else None


def stated_choice(answer: str, lettered: bool) -> str:
    """Returns the choice that an answer states, or else the answer unwrapped.

    The last box counts, or else the last `Answer: …`. If the classes are `lettered`, the option's own words
    may follow its letter.
    """
    text = as_typed(answer)
    if boxed := boxes(text):
        text = unwrapped(boxed[-1])
    for announced in reversed(list(_ANNOUNCES.finditer(text))):
        line = text[announced.end() : announced.end() + _LONGEST_CLASS].partition("\n")[0]
        if lettered and (option := _OPTION.match(line)):
            return option["letter"]
        said = unwrapped(line if line.count("**") % 2 == 0 else line.replace("**", ""))
        if said and (announced["colon"] or (announced["verb"] and not lettered and " " not in said)):
            return said
    if lettered and (option := _OPTION.match(text)) and {*_OTHER_OPTION.findall(text)} <= {option["letter"]}:
        return option["letter"]
    return unwrapped(text)


def option_letters(text: str) -> set[str] | None:
    """Returns the options of an answer that is a list of them, such as `Answer: A, B, and C`."""
    choice = stated_choice(text, lettered=False)
    return set(re.findall(r"\b[A-Z]\b", choice)) if _ALL_OF.fullmatch(choice) else None


def may_choose(prose: str, letter: str) -> bool:
    """Whether prose that states no choice still names this option. A list of options chooses none."""
    named = has_text(prose, letter.upper(), ignore_case=False, whole_words=True)
    return named and " " in prose and not _ONLY_LETTERS.fullmatch(prose)
