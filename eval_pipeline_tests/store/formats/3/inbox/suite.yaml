cases: {file: labels.csv, input: [text]}
variants:
  claude:
    type: anthropic
    model: claude-haiku-4-5
    prompt: "{{ text }}"
    max_tokens: 50
    tools: ["tools.py:look"]
checks:
  verdict: {type: label, got: output, expected: label}
  polite: {type: judge, model: claude-haiku-4-5, rubric: It is polite., advisory: true}
modes:
  did not read: {harm: 3, about: Calls a message spam without reading it.}
  fooled by a link: {harm: 1, about: Takes any link for spam.}
