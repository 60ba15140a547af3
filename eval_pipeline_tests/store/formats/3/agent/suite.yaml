cases: {file: labels.csv, input: [text]}
variants:
  mine: {type: python, function: "agent.py:answer"}
checks:
  verdict: {type: label, expected: label}
modes:
  too trusting: {harm: 2}
