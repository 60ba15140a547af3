"""Tells a simulated user's goodbye from last words that the system still has to act on."""

import re

from eval_pipeline.expressions.words import as_typed, has_word

_CLOSING = (
    *("thanks", "thank you", "bye", "goodbye", "cheers", "see you", "take care", "have a", "appreciate"),
    *("that's all", "that is all", "that's it", "that's everything", "nothing else", "all set"),
    *("never mind", "give up"),
    *("danke", "tschüss", "merci", "au revoir", "gracias", "adiós", "obrigado", "obrigada", "grazie"),
    *("спасибо", "谢谢", "再见", "ありがとう", "감사합니다"),
)
_ASKING = (
    *("yes", "please", "go ahead", "proceed", "confirm", "do it", "also", "can you", "could you"),
    *(
        "ja",
        "bitte",
        "oui",
        "plaît",
        "sí",
        "sim",
        "sì",
        "favor",
        "favore",
        "да",
        "пожалуйста",
        "请",
        "お願い",
    ),
)
_CLAUSE = re.compile(r"\w[^.,;!。、\n]*")


def is_goodbye(message: str, reply: str) -> bool:
    """Whether the message only ends the conversation. `reply` is what the system said before it.

    A message that may be more is no goodbye, since the system would fail for what it was never told.
    """
    message = as_typed(message)
    if _is_question(message) or any(has_word(message, word) for word in _ASKING):
        return False
    closes = [
        clause.strip().lower() == "no" or any(has_word(clause, word) for word in _CLOSING)
        for clause in _CLAUSE.findall(message)
    ]
    # After a question, any other words may be its answer.
    return all(closes) or (any(closes) and not _is_question(as_typed(reply)))


def _is_question(text: str) -> bool:
    return "?" in text or "؟" in text
