# yaml-language-server: $schema=suite.schema.json
# A draft. Each guess is marked: mend it if it is wrong.

name: live_regressions

cases:
  file: "../regressions.jsonl"
  id: id  # Guessed.
  input: [input]  # Guessed. A variant sees only these columns.

variants:  # The first is the default. Pick another with --variant.
  starter: {type: python, function: "agent.py:answer"}
  # claude:  # Needs ANTHROPIC_API_KEY.
  #   type: anthropic
  #   model: claude-haiku-4-5
  #   system: Describe the task here.
  #   prompt: "{{ input }}"

checks:  # Guessed.
  label: {type: label, expected: expected}

# Until there are modes, failures are ranked by what went wrong. Read some with
# `eval-pipeline review`, and name their causes here. The ranking is then count × harm.
# modes:
#   misses sarcasm: {harm: 2, about: Takes a sarcastic message at its word.}

# `eval-pipeline run --gate` exits 1 when one of these fails.
# gates:
#   - pass_rate >= 0.9
