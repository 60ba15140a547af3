from eval_pipeline import trace


def plain(message, history):
    trace.retrieval(message, [{"id": "hours", "text": "Open from nine."}])
    return "From nine."


def starred(message, history):
    return plain(message, history) + " *"
