def answer(**inputs):
    return "Yes."
