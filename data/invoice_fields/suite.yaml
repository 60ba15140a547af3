cases:
  file: labels.jsonl
  input: [text]

variants:
  patterns: {type: python, function: "extractor.py:extract", free: true}
  claude:
    type: anthropic
    model: claude-haiku-4-5
    system: >-
      Read the invoice, and reply with one JSON object: number, vendor (name and city), order (the buyer's
      order number), due (as YYYY-MM-DD), lines (each with item and amount) and total. Give null for what
      it does not state.
    prompt: "{{ text }}"

checks:
  invoice: {type: fields, expected: invoice, tolerance: 0.005, any_order: true}

gates:
  - invoice.field.total >= 0.95
  - invoice.invented_rate <= 0
