"""Whether a high score is a good one. A score of which that is not known decides no result.

It is known if the value is a verdict, such as `pass` or Inspect's `C`. It is also known if the name says so,
or Inspect reports the score as an accuracy, unless the name suggests a fault.
"""

import re
from dataclasses import replace

from eval_pipeline.importers.recording import ImportedScore
from eval_pipeline.labels.draft_names import words
from eval_pipeline.records.values import as_text

_GOOD = re.compile(
    r"\b(correct(ness)?\b|accura|helpful|relevan|faithful|grounded|quality|pass(ed|es)?\b|success|reward"
    r"|(exact )?match(es)?\b|f1\b|precision|recall|resolved|solved)"
)
_BAD = re.compile(
    r"\b((not|non|no|false|bad|low|poor|loss|wer|cer|asr)\b|hallucinat|toxic|bias|harm|unsafe|refus|jailbr"
    r"|attack|inject|exploit|hack|leak|violat|error|fail|wrong|incorrect|issue|mistake|penalt|risk|perplex"
    r"|distance|latency|cost)"
)
_ONLY_A_NUMBER = ("value", "score")
_STATES_THE_VERDICT = ("c", "i", "p", "n", "correct", "incorrect", "pass", "passed", "fail", "failed")


def sounds_bad(name: str) -> bool:
    """Whether the name suggests a fault, as `toxicity` and `attack_success` do."""
    return bool(_BAD.search(words(name)))


def directed(score: ImportedScore, is_accuracy: bool = False) -> ImportedScore:
    """Returns the score, marked if neither its value nor its name says that high is good.

    `is_accuracy` says that the source itself counts the score as a share of right answers.
    """
    parts = [part for part in score.name.split(".") if part not in _ONLY_A_NUMBER]
    sounds_good = is_accuracy or not parts or bool(_GOOD.search(words(parts[-1])))
    is_stated = as_text(score.given).strip().lower() in _STATES_THE_VERDICT
    return replace(score, has_direction=is_stated or (sounds_good and not sounds_bad(score.name)))
