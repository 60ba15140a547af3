cases: {file: labels.csv}
variants:
  plain:
    type: python
    function: "desk.py:plain"
    user: &user {model: claude-haiku-4-5, prompt: "{{ goal }}"}
  starred: {type: python, function: "desk.py:starred", user: *user}
checks:
  found: {type: retrieval, expected: gold, k: 1}
