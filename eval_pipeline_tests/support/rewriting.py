"""A router on the loopback model, whose prompt scripted rewriters improve."""

import random
import re

from eval_pipeline_tests.support.model_server import Say

SYSTEM = "Send the ticket to billing or shipping."
RULE = "Refunds go to billing."
WITH = ("--with", "claude-sonnet-4-5")
_THINGS = ["kettle", "lamp", "chair", "radio", "kite", "rug", "clock", "vase", "drill", "tent", "fan", "mat"]


def ticket(n):
    """One in four is about a refund, which the first prompt sends to shipping."""
    thing = f"{_THINGS[n % 12]} {_THINGS[n // 12 % 12]} set number {n}"
    topic, label = [
        ("refund", "billing"),
        ("invoice", "billing"),
        ("parcel", "shipping"),
        ("courier", "shipping"),
    ][n % 4]
    return n, f"About the {topic} for my {thing} please", label


def set_up(project, cases=100, holdout=None, **variant):
    project.labels(map(ticket, range(cases)))
    router = {"type": "anthropic", "model": "claude-haiku-4-5", "system": SYSTEM, "max_tokens": 20} | variant
    project.configure(
        cases={"file": "labels.csv", "input": ["text"]} | ({"holdout": holdout} if holdout else {}),
        variants={"router": {key: value for key, value in router.items() if value is not None}},
    )


def script(rewriter, varies=0.0, seed=0):
    """`rewriter(request)` gives the next prompt. A share of the answers `varies` from one prompt to the next.

    The router follows `RULE`, and a line such as "Remember 4 8 12" for the tickets with those numbers.
    """

    def answer(request):
        if request.schema:
            return Say(value={"prompt": rewriter(request)})
        n = int(re.search(r"number (\d+)", request.prompt)[1])
        remembered = " ".join(re.findall(r"Remember ([\d ]+)", request.system)).split()
        is_right = n % 4 or RULE in request.system or str(n) in remembered
        if random.Random(f"{seed} {n}").random() < varies:
            is_right = random.Random(f"{seed} {n} {request.system}").random() < 0.5
        return ticket(n)[2] if is_right else {"billing": "shipping", "shipping": "billing"}[ticket(n)[2]]

    return answer


def current(request):
    return re.search(r"```prompt\n(.*?)\n```", request.prompt, re.S)[1]


def useful(request):
    return f"{current(request)} {RULE}"


def useless(request):
    return f"{SYSTEM} Take care ({request.prompt.count('Rewrite ')})."


def memorising(request):
    """Lists the numbers of the failures that it is shown, which copies no text."""
    numbers = re.findall(r"refund for my [a-z ]+ (\d+)", request.prompt)
    return f"{current(request)} Remember {' '.join(dict.fromkeys(numbers))}."


def rewrites(server):
    return [request for request in server.requests if request.schema]
