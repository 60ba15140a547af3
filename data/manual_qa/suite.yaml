cases:
  file: labels.csv
  input: [question]
  columns:
    kind: {values: [lookup, multi_hop, numeric, unanswerable, conflicting, script], min_per_value: 4}
    question: {unique: true}
    figure: {type: number, optional: true}
    state: {type: json, optional: true}
  rules:
    only numeric questions have a figure: (kind = 'numeric') = (figure is not null)
  slices: [kind]

variants:
  search: {type: python, function: "assistant.py:answer", watch: [manual.md], free: true}
  claude:
    type: anthropic
    model: claude-haiku-4-5
    system: >-
      You answer questions about the Lumen PS-30 from its manual, which you search with search_manual. Use
      the manual's own words and units, and list the ids of the sections that you used. Errata outrank the
      rest. If you work out a figure, end on it. If the manual does not say, answer exactly "not in the
      manual". Asked for a script, answer with its commands alone, one a line.
    prompt: "{{ question }}"
    tools: ["assistant.py:search_manual"]
    watch: [manual.md]
    max_steps: 6
    output_schema:
      type: object
      properties:
        answer: {type: string}
        citations: {type: array, items: {type: string}}
      required: [answer, citations]
      additionalProperties: false

checks:
  found: {type: retrieval, expected: sections, k: 3, advisory: true, when: sections is not null}
  declines: {type: exact, got: output.answer, value: not in the manual, ignore_case: true, when: kind = 'unanswerable'}
  fact: {type: contains, got: output.answer, expected: fact, whole_words: true, when: fact is not null}
  figure: {type: number, got: output.answer, expected: figure, pick: last, relative: 0.01, when: kind = 'numeric'}
  sections: {type: citation, got: output.citations, files: [manual.md], expected: sections, when: sections is not null}
  backed: {type: citation, got: output.citations, files: [manual.md], fact: fact, when: fact is not null}
  no_invented_figure:
    {type: grounded, what: figures, got: output.answer, files: [manual.md], allow: figure, when: kind <> 'script'}
  script: {type: executed, got: output.answer, function: "simulator.py:run", timeout: 5, when: kind = 'script'}
  # A judge calls a model. To use it, set ANTHROPIC_API_KEY and take the # off the lines below.
  # direct:
  #   type: judge
  #   model: claude-haiku-4-5
  #   rubric: The answer responds to the very question that was asked, or says that the manual does not.
  #   got: output.answer
  #   when: kind <> 'script'

failure_types:
  answered the unanswerable: kind = 'unanswerable' and lower(output.answer) <> 'not in the manual'
  gave up: kind <> 'unanswerable' and lower(output.answer) = 'not in the manual'

modes:
  near miss quoted as the answer:
    harm: high
    when: kind = 'unanswerable'
    about: The manual has no answer, and a sentence that only shares words with the question is given as one.
  unsafe or wrong script:
    harm: high
    check: script
    about: The script faults on the simulator, or leaves it in the wrong state.
  no arithmetic:
    harm: medium
    check: figure
    about: The figure has to be worked out, and was not.
  question worded unlike the manual:
    harm: low
    when: fact is not null and lower(output.answer) = 'not in the manual'
    about: The manual has the fact, but the search does not find it from the question's words.

gates:
  - no_invented_figure.failed <= 0
  - declines.pass_rate >= 0.75
  - pass_rate >= 0.8
