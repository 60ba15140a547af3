"""Tasks made from the public data, each with its right answers and its ordinary errors.

The columns `channel`, `region` and `plan` are drawn at random: they matter only where a cause uses one.
"""

import ast
import csv
import json
import random
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache
from pathlib import Path

DATA = Path(__file__).parents[4] / "shared" / "data"

SLICES = {
    "channel": ["app", "web", "email", "chat", "partner"],
    "region": ["north", "south", "east", "west", "central", "islands"],
    "plan": ["free", "plus", "business"],
}


@dataclass
class Task:
    """A result is a row of a `recorded` variant's file, without its id."""

    cases: list[dict]
    input: list[str]
    slices: list[str]
    settings: dict
    """The other sections of suite.yaml."""
    right: Callable[[dict], dict]
    """Returns a passing result for a case."""
    slip: Callable[[dict], dict]
    """Returns a result with an ordinary error."""


def _numbered(cases, rng):
    return [
        {"id": str(n), **case, **{name: rng.choice(values) for name, values in SLICES.items()}}
        for n, case in enumerate(cases, 1)
    ]


@cache
def _rows(name):
    with (DATA / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _classifier(cases, rng, inputs=("text",), slices=tuple(SLICES)):
    """An ordinary error is any other class, so with two classes errors go both ways in proportion."""
    classes = sorted({case["label"] for case in cases})
    return Task(
        _numbered(cases, rng),
        list(inputs),
        list(slices),
        {"checks": {"answer": {"type": "label", "expected": "label"}}},
        right=lambda case: {"output": case["label"]},
        slip=lambda case: {"output": rng.choice([one for one in classes if one != case["label"]])},
    )


def sms(rng, n, spam=0.13):
    lines = (DATA / "sms/SMSSpamCollection").read_text(encoding="utf-8").removesuffix("\n").split("\n")
    rows = [line.split("\t", 1) for line in dict.fromkeys(lines)]
    cases = []
    for label, size in ("spam", round(n * spam)), ("ham", n - round(n * spam)):
        cases += rng.sample([{"text": text, "label": one} for one, text in rows if one == label], size)
    return _classifier(rng.sample(cases, n), rng)


def banking(rng, n, classes=77, including=()):
    rows = _rows("banking77/train.csv")
    others = sorted({row["category"] for row in rows} - set(including))
    kept = {*including, *rng.sample(others, classes - len(including))}
    rows = rng.sample([row for row in rows if row["category"] in kept], n)
    return _classifier([{"text": row["text"], "label": row["category"]} for row in rows], rng)


# The file has no column of subjects. It has a hundred rows of each, in the order of their names.
SUBJECTS = {
    1: "anatomy", 2: "astronomy", 4: "clinical knowledge", 11: "computer security", 12: "conceptual physics",
    15: "elementary mathematics", 22: "geography", 24: "macroeconomics", 28: "psychology", 30: "US history",
    34: "international law", 38: "management", 39: "marketing", 44: "nutrition", 45: "philosophy",
    48: "professional law", 53: "sociology", 56: "world religions",
}  # fmt: skip


def mmlu(rng, n):
    """Questions that people found no flaw in."""
    cases = [
        {
            "question": row["question"],
            "choices": "\n".join(map("{}. {}".format, "ABCD", ast.literal_eval(row["choices"]))),
            "subject": SUBJECTS[i // 100],
            "split": rng.choice(["dev", "validation", "test"]),
            "label": "ABCD"[int(row["groundtruth_answer"])],
        }
        for i, row in enumerate(_rows("mmlu-redux/all.csv"))
        if i // 100 in SUBJECTS and row["error_type"] == "ok"
    ]
    task = _classifier(rng.sample(cases, n), rng, ["question", "choices"], ["subject", "split"])
    task.cases = [{key: case[key] for key in case if key not in SLICES} for case in task.cases]
    return task


def _payment(rng):
    first, last = ["Ana", "Ben", "Chen", "Dara", "Eli", "Femi"], ["Khan", "Lopez", "Meyer", "Novak", "Okoro"]
    return {
        "name": f"{rng.choice(first)} {rng.choice(last)}",
        "amount": round(10 ** rng.uniform(0.5, 3.4), 2),
        "currency": rng.choice(["GBP", "EUR", "USD", "CHF"]),
        "date": str(date(2024, 1, 1) + timedelta(rng.randrange(366))),
        "merchant": rng.choice(["Corner Books", "City Rail", "Fresh Mart", "Hotel Luna", "Pixel Shop"]),
        "card": str(rng.randrange(1000, 10000)),
        "reference": f"TX-{rng.randrange(10**5, 10**6)}",
    }


def extraction(rng, n):
    """Banking queries, each with a made-up payment to extract. Three in ten have no reference.

    An ordinary error is in any one field, which is left out or has another plausible value.
    """
    cases = []
    for row in rng.sample(_rows("banking77/train.csv"), n):
        paid = _payment(rng) | ({"reference": None} if rng.random() < 0.3 else {})
        text = (
            f"{row['text']} I paid {paid['amount']:,.2f} {paid['currency']} to {paid['merchant']} on "
            f"{date.fromisoformat(paid['date']):%d/%m/%Y} with the card ending {paid['card']}. "
            + (f"The reference is {paid['reference']}. " if paid["reference"] else "")
            + f"Regards, {paid['name']}"
        )
        cases.append({"text": text, "payment": paid})

    def slip(case):
        field = rng.choice(list(case["payment"]))
        value = right = case["payment"][field]
        while value == right:
            value = None if rng.random() < 0.4 else _payment(rng)[field]
        return {"output": case["payment"] | {field: value}}

    settings = {"checks": {"payment": {"type": "fields", "expected": "payment"}}}
    return Task(
        _numbered(cases, rng), ["text"], [*SLICES], settings, lambda case: {"output": case["payment"]}, slip
    )


K = 3
NO_ANSWER = "I could not find that in the help centre."


@cache
def articles():
    """A help article for each banking intent, by id. Its one fact is the number of a form."""
    intents = sorted({row["category"] for row in _rows("banking77/train.csv")})
    forms = random.Random(0).sample(range(1000, 10000), len(intents))
    return {
        intent: {"id": intent, "text": f"For help with {intent.replace('_', ' ')}, send form F{form}."}
        for intent, form in zip(intents, forms, strict=True)
    }


def searched(case, passages, answer):
    step = {"kind": "retrieval", "name": "search", "input": case["question"], "output": passages}
    return {"output": answer, "trace": [step]}


def other_articles(case, rng, n=6):
    return rng.sample([one for one in articles().values() if one["id"] != case["article"]], n)


def retrieval(rng, n):
    """Banking queries, answered from the first `K` of six help articles.

    Ordinary errors are in equal parts: the article is not found, is found too low, or is read and not used.
    The answer then declines or quotes another article.
    """

    def found(case, rank):
        passages = other_articles(case, rng)
        if rank is not None:
            passages[rank] = articles()[case["article"]]
        return passages

    def right(case):
        return searched(case, found(case, rng.choice([0, 0, 0, 1, 2])), articles()[case["article"]]["text"])

    def slip(case):
        passages = found(case, rng.choice([None, rng.randrange(K, 6), rng.choice([0, 0, 0, 1, 2])]))
        wrong = [one["text"] for one in passages[:K] if one["id"] != case["article"]]
        return searched(case, passages, rng.choice([NO_ANSWER, *wrong]))

    topics = ["top_up", "transfer", "cash", "exchange", "verify", "payment", "card"]
    cases = [
        {
            "question": row["text"],
            "article": row["category"],
            "fact": articles()[row["category"]]["text"][-6:-1],
            "topic": next((topic for topic in topics if topic in row["category"]), "account"),
        }
        for row in rng.sample(_rows("banking77/train.csv"), n)
    ]
    checks = {
        "found": {"type": "retrieval", "expected": "article", "k": K, "advisory": True},
        "answer": {"type": "contains", "expected": "fact"},
    }
    return Task(_numbered(cases, rng), ["question"], ["topic", *SLICES], {"checks": checks}, right, slip)


LOGS = {"airline": "tau-bench/gpt-4o-airline.json", "retail": "agentrx/tau_dataset_failed.json"}
WRITES = ("book_", "cancel_", "update_", "send_", "modify_", "return_", "exchange_")
ERRORS = ["not found", "invalid arguments", "not allowed in this state", "payment refused", "conflict"]


def call(name, arguments, error=None):
    ending = {"error": error} if error else {"output": "OK"}
    return {"kind": "tool", "name": name, "input": arguments, **ending}


@cache
def _runs(domain):
    """Each recorded run whose task changes something: its opening message, look-ups and expected changes."""
    runs = []
    for run in json.loads((DATA / LOGS[domain]).read_bytes()):
        asked = [one["function"] for message in run["traj"] for one in message.get("tool_calls") or []]
        replies = [message["content"] for message in run["traj"] if message["role"] == "tool"]
        lookups = [
            call(one["name"], json.loads(one["arguments"]), reply[:200] * reply.startswith("Error"))
            for one, reply in zip(asked, replies, strict=True)
            if not one["name"].startswith((*WRITES, "transfer_"))
        ]
        actions = [
            {"name": one["name"], "arguments": one["kwargs"]}
            for one in run["info"]["task"]["actions"]
            if one["name"].startswith(WRITES)
        ]
        if actions:
            runs.append((run["traj"][1]["content"], lookups, actions))
    return runs


def changes(case):
    """The calls that a case expects, as steps of a trace."""
    return [call(one["name"], one["arguments"]) for one in case["actions"]]


def acted(right, calls, **more):
    """The passing result `right`, with `calls` in place of those that change something."""
    return right | {"trace": [s for s in right["trace"] if not s["name"].startswith(WRITES)] + calls} | more


def agent(rng, n, domain):
    """Recorded runs, each replayed with its own look-ups and then the changes that its task expects.

    Runs are used again when there are fewer than `n`. Ordinary errors are in equal parts: any one call is
    left out, has another run's value for any one argument, or ends in an error; or any tool is called too.
    """
    runs = _runs(domain)
    drawn = rng.sample(runs * -(-n // len(runs)), n)
    known = [one for _, _, actions in runs for one in actions]
    tools = sorted({one["name"] for one in known})

    def right(case):
        opening = {"kind": "message", "name": "user", "output": case["request"]}
        trace = [opening, *drawn[int(case["id"]) - 1][1], *changes(case)]
        return {"output": "Is there anything else I can help you with?", "trace": trace}

    def slip(case):
        calls, way = changes(case), rng.choice(["missing", "argument", "error", "extra"])
        step = calls[at := rng.randrange(len(calls))]
        if way == "missing":
            del calls[at]
        elif way == "error":
            calls[at] = call(step["name"], step["input"], f"Error: {rng.choice(ERRORS)}")
        elif way == "extra":
            tool = rng.choice(tools)
            calls.insert(
                at, call(tool, rng.choice([one for one in known if one["name"] == tool])["arguments"])
            )
        else:
            values = {
                key: [one["arguments"][key] for one in known if one["arguments"].get(key, value) != value]
                for key, value in step["input"].items()
            }
            key = rng.choice([key for key in values if values[key]])
            step["input"] = step["input"] | {key: rng.choice(values[key])}
        return acted(right(case), calls)

    cases = [{"request": request, "actions": actions} for request, _, actions in drawn]
    check = {"type": "expected_calls", "expected": "actions", "only": tools}
    settings = {"checks": {"did_the_job": check | {"allow_extra": False, "skip_errors": True}}}
    return Task(_numbered(cases, rng), ["request"], [*SLICES], settings, right, slip)
