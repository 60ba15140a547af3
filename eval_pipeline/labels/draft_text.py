"""The text of a drafted suite.yaml and of its starter function."""

import keyword
import re
import textwrap
from typing import Any

from eval_pipeline.labels.draft_checks import DraftChecks, Keys, reference
from eval_pipeline.labels.draft_guess import Guess, listing
from eval_pipeline.suite.json_schema import MODELINE
from eval_pipeline.suite.quoting import inline
from eval_pipeline.tables.table import Table

STARTER = "agent.py"
_WIDTH = 100


def suite_text(file: str, options: dict[str, Any], table: Table, guess: Guess, checks: DraftChecks) -> str:
    """A commented suite.yaml that runs as it is."""
    sections = [
        [MODELINE, "# A draft. Each guess is marked: mend it if it is wrong."],
        _cases(file, options, table, guess),
        _variants(file, guess),
        _checks(checks),
        [
            "# Until there are modes, failures are ranked by what went wrong. Read some with",
            "# `eval-pipeline review`, and name their causes here. The ranking is then count × harm.",
            "# modes:",
            "#   misses sarcasm: {harm: 2, about: Takes a sarcastic message at its word.}",
            "",
            "# `eval-pipeline run --gate` exits 1 when one of these fails.",
            "# gates:",
            "#   - pass_rate >= 0.9",
        ],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections) + "\n"


def starter_text(guess: Guess) -> str:
    """A function that gives one answer to everything: the score that a real system has to beat."""
    plain = all(
        name.isascii() and name.isidentifier() and not keyword.iskeyword(name) for name in guess.inputs
    )
    parameters = ", ".join(guess.inputs) if plain else "**inputs"
    what = "gives the commonest label to every case" if guess.classes else "knows no answer"
    constant = next(iter(guess.classes), "I don't know")
    return (
        '"""The system under test."""\n\n\n'
        f"def answer({parameters}):\n"
        f"    # Call your app here, and return its answer. Until then, this {what}.\n"
        f"    return {constant!r}\n"
    )


def _cases(file: str, options: dict[str, Any], table: Table, guess: Guess) -> list[str]:
    lines = [
        "cases:",
        f"  file: {inline(file)}",
        *(f"  {key}: {inline(value)}" for key, value in options.items()),
    ]
    if guess.id:
        lines.append(f"  id: {inline(guess.id)}  # Guessed.")
    elif any(column.strip().lower() == "id" for column in table.columns):
        lines.append(
            "  id: null  # The column `id` has repeats or gaps, so a hash of the inputs names each case."
        )
    else:
        lines.append("  # With no column of ids, a hash of the inputs names each case.")
    lines.append(f"  input: {inline(guess.inputs)}  # Guessed. A variant sees only these columns.")
    if guess.doubtful:
        lines += _comment(f"Left out in doubt. Add any that the system needs: {listing(guess.doubtful)}.")
    if guess.classes:
        lines += ["  columns:", f"    {inline(guess.label)}:"]
        if guess.yes_no:
            lines.append("      type: bool")
        elif len(listed := f"      values: {inline(sorted(guess.classes))}") <= _WIDTH:
            lines.append(f"{listed}  # Any other label is an error.")
        else:
            lines.append("      values:  # Any other label is an error.")
            lines += [f"        - {inline(label)}" for label in sorted(guess.classes)]
        if any(row[guess.label] is None for row in table.rows):
            lines.append("      optional: true  # Cases with no label are run, but not graded.")
    if guess.slices:
        lines.append(f"  slices: {inline(list(map(reference, guess.slices)))}  # A pass rate for each value.")
    return lines


def _variants(file: str, guess: Guess) -> list[str]:
    lines = ["variants:  # The first is the default. Pick another with --variant."]
    for number, column in enumerate(guess.predictions, 1):
        name = "recorded" if number == 1 else f"recorded_{number}"
        keys = f"type: recorded, file: {inline(file)}, output: {inline(column)}"
        lines.append(f"  {name}: {{{keys}}}  # Guessed: this column holds your system's answers.")
    prompt = "\n\n".join(
        f"{{{{ {name} }}}}" if re.fullmatch(r"[a-z]\w*", name, re.A) else f"{{{{ inputs[{name!r}] }}}}"
        for name in guess.inputs
    )
    answers = f" Answer with only one of: {', '.join(guess.classes)}." if 0 < len(guess.classes) <= 12 else ""
    return [
        *lines,
        f'  starter: {{type: python, function: "{STARTER}:answer"}}',
        "  # claude:  # Needs ANTHROPIC_API_KEY.",
        "  #   type: anthropic",
        "  #   model: claude-haiku-4-5",
        f"  #   system: {inline('Describe the task here.' + answers)}",
        f"  #   prompt: {inline(prompt)}",
    ]


def _checks(draft: DraftChecks) -> list[str]:
    lines = ["checks:  # Guessed." if draft.checks else "checks:"]
    lines += [line for note in draft.notes for line in _comment(note)]
    lines += [f"  {line}" for name, keys in draft.checks.items() for line in _entry(name, keys)]
    for name, keys in draft.offered.items():
        lines.append(f"  # {name}:  # Needs ANTHROPIC_API_KEY, and pays for a call on each case.")
        lines += [f"  # {line}" for line in _block(keys)]
    return lines


def _entry(name: str, keys: Keys) -> list[str]:
    line = f"{inline(name)}: {inline(keys)}"
    return [line] if len(line) <= _WIDTH else [f"{inline(name)}:", *_block(keys)]


def _block(keys: Keys) -> list[str]:
    return [f"  {key}: {inline(value)}" for key, value in keys.items()]


def _comment(text: str) -> list[str]:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return textwrap.wrap(printable, _WIDTH, initial_indent="  # ", subsequent_indent="  # ")
