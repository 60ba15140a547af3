# Replies to customers.
cases: {file: labels.csv, input: [text]}
variants:
  mine: {type: recorded, file: mine.jsonl}
checks:
  right: {type: expect, that: "output not like '%wrong%'"}  # the only one
  not_rude:
    type: judge
    advisory: true
    model: claude-haiku-4-5
    show_trace: true
    rubric: |-
      Fail the output if it shows this fault: "rude".
      It insults the customer.
      Notes on other outputs that showed it:
      - note on <31>
      - note on <17>
      - note on <1>
      - note on <21>
      - note on <33>
      Pass any output that does not show this fault, even if it has another.
    examples:
      - input: "question <31>"
        trace: "1. tool: look {\"b\": 31, \"a\": 1} x"
        output: "reply <31> a wrong"
        verdict: fail
        reason: "It shows the fault. note on <31>"
        case: "31"
      - input: "question <38>"
        trace: "1. tool: look {\"b\": 38, \"a\": 1} x"
        output: "reply <38> a wrong"
        verdict: pass
        reason: "It has another fault: late. note on <38>"
        case: "38"
      - input: "question <17>"
        trace: "1. tool: look {\"b\": 17, \"a\": 1} x"
        output: "reply <17> a wrong"
        verdict: fail
        reason: "It shows the fault. note on <17>"
        case: "17"
      - input: "question <62>"
        trace: "1. tool: look {\"b\": 62, \"a\": 1} x"
        output: "reply <62> a"
        verdict: pass
        reason: It looks right.
        case: "62"
      - input: "question <1>"
        trace: "1. tool: look {\"b\": 1, \"a\": 1} x"
        output: "reply <1> a wrong"
        verdict: fail
        reason: "It shows the fault. note on <1>"
        case: "1"
      - input: "question <10>"
        trace: "1. tool: look {\"b\": 10, \"a\": 1} x"
        output: "reply <10> a wrong"
        verdict: pass
        reason: "It has another fault: late. note on <10>"
        case: "10"
modes:
  # Seen in May.
  rude: {harm: 1, about: It insults the customer., "check": "not_rude"}
  late: {harm: 1}
  m0:
    about: "Sneers ccccc at <41>."
    examples:
      - "Sneers ccccc at <41>"
      - "Sneers ccccc at <44>"
      - "Sneers ccccc at <47>"
  m1:
    about: "Sneers aaaaa at <42>."
    examples:
      - "Sneers aaaaa at <42>"
      - "Sneers aaaaa at <45>"
      - "Sneers aaaaa at <48>"
  m2:
    about: "Sneers bbbbb at <43>."
    examples:
      - "Sneers bbbbb at <43>"
      - "Sneers bbbbb at <46>"
      - "Sneers bbbbb at <49>"
