cases:
  file: labels.csv  # With no `input`, the desk learns only what the customer tells it.
  slices: [kind]

variants:
  rules:
    type: python
    function: "desk.py:reply"
    free: true
    user: {function: "customer.py:say", prompt: "{{ goal }}", max_turns: 6, free: true}
  claude:
    type: anthropic
    model: claude-haiku-4-5
    system: You work at the desk of a bicycle workshop. Move a booking only after the customer has confirmed it.
    tools: ["desk.py:find_booking", "desk.py:move_booking"]
    max_steps: 3
    user: {model: claude-haiku-4-5, prompt: "{{ goal }}", max_turns: 6}

checks:
  moved: {type: tool_args, tool: move_booking, expected: "{'booking': booking, 'day': day}", every: true}

modes:
  ignores a change of mind:
    harm: high
    when: kind = 'changes mind' and stop = 'turn_limit'
    about: The customer names another day, and the desk keeps offering the first.
  needs the booking number:
    harm: medium
    when: kind = 'no number' and not list_contains(tools, 'find_booking')
    about: The desk keeps asking for the number, and never looks the customer up by name.
