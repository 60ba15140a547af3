# Replies to customers.
cases: {file: labels.csv, input: [text]}
variants:
  mine: {type: recorded, file: mine.jsonl}
checks:
  right: {type: expect, that: "output not like '%wrong%'"}  # the only one
modes:
  # Seen in May.
  rude: {harm: 1, about: It insults the customer.}
  late: {harm: 1}
