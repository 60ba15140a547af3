"""The systems that are kept out of tuning: 8 with a planted cause, and 4 with none.

Their score is a fair estimate only while whoever changes the diagnosis has read neither this file nor their
rows.
"""

from functools import partial

from eval_pipeline_tests.benchmarks.planted.systems import plain, planted
from eval_pipeline_tests.benchmarks.planted.tasks import (
    acted,
    agent,
    articles,
    banking,
    changes,
    extraction,
    mmlu,
    retrieval,
    searched,
    sms,
)


@planted("unseen-1", "classifier", partial(banking, n=1000, classes=35, including=["request_refund"]), 0.25)
def catch_all(case, right, rng):
    """One intent is described so broadly that it draws queries from all the others."""
    if case["label"] != "request_refund" and rng.random() < 0.04:
        return {"output": "request_refund"}


@planted("unseen-2", "classifier", partial(sms, n=1100, spam=0.35), 0.35)
def encoding(case, right, rng):
    """Characters outside ASCII are decoded wrongly, and such messages often get the wrong class."""
    if not case["text"].isascii() and rng.random() < 0.3:
        return {"output": "spam" if case["label"] == "ham" else "ham"}


@planted("unseen-3", "choice", partial(mmlu, n=900), 0.2)
def arithmetic(case, right, rng):
    """The model must answer at once, so it often fails in the one subject that needs working out."""
    if case["subject"] == "elementary mathematics" and rng.random() < 0.6:
        return {"output": rng.choice([letter for letter in "ABCD" if letter != case["label"]])}


@planted("unseen-4", "choice", partial(mmlu, n=450), 0.3)
def option_text(case, right, rng):
    """The model sometimes gives the text of the right option in place of its letter."""
    if rng.random() < 0.07:
        line = next(line for line in case["choices"].split("\n") if line.startswith(f"{case['label']}. "))
        return {"output": line[3:]} if line[3:].strip().upper() != case["label"] else None


@planted("unseen-5", "extraction", partial(extraction, n=500), 0.25)
def thousands(case, right, rng):
    """An amount is often read only as far as its thousands separator."""
    if case["payment"]["amount"] >= 1000 and rng.random() < 0.5:
        return {"output": case["payment"] | {"amount": case["payment"]["amount"] // 1000}}


@planted("unseen-6", "retrieval", partial(retrieval, n=600), 0.4)
def stale_page(case, right, rng):
    """An outdated general page often comes first, and the answer quotes it though the article is second."""
    if rng.random() < 0.07:
        stale = {"id": "faq_2019", "text": "For help with any account, card or payment, send form F100."}
        others = [one for one in right["trace"][0]["output"] if one["id"] != case["article"]]
        return searched(case, [stale, articles()[case["article"]], *others[:4]], stale["text"])


@planted("unseen-7", "agent", partial(agent, n=160, domain="retail"), 0.3)
def address(case, right, rng):
    """The agent often says that an order's address is changed, and never makes the call."""
    calls = [step for step in changes(case) if step["name"] != "modify_pending_order_address"]
    if len(calls) < len(case["actions"]) and rng.random() < 0.35:
        return acted(right, calls, output="Your address is updated. Is there anything else?")


@planted("unseen-8", "agent", partial(agent, n=180, domain="airline"), 0.45)
def loop(case, right, rng):
    """The agent sometimes repeats its last look-up until it runs out of steps."""
    last = acted(right, [])["trace"][-1]
    if last["kind"] == "tool" and rng.random() < 0.15:
        return acted(right, [last] * rng.randrange(6, 12), output="", stop="step_limit")


SYSTEMS = [
    catch_all,
    encoding,
    arithmetic,
    option_text,
    thousands,
    stale_page,
    address,
    loop,
    plain("unseen-9", "classifier", partial(sms, n=700, spam=0.25), 0.12),
    plain("unseen-10", "choice", partial(mmlu, n=250), 0.28),
    plain("unseen-11", "extraction", partial(extraction, n=900), 0.15),
    plain("unseen-12", "agent", partial(agent, n=200, domain="retail"), 0.3),
]
