"""The systems that the diagnosis may be tuned on: 16 with a planted cause, and 8 with none."""

import re
from functools import partial

from eval_pipeline_tests.benchmarks.planted.systems import plain, planted
from eval_pipeline_tests.benchmarks.planted.tasks import (
    NO_ANSWER,
    acted,
    agent,
    articles,
    banking,
    call,
    changes,
    extraction,
    mmlu,
    retrieval,
    searched,
    sms,
)

TWINS = {"card_arrival": "card_delivery_estimate", "card_delivery_estimate": "card_arrival"}
RENAMED = {"change_pin": "pin_change", "terminate_account": "close_account", "exchange_rate": "fx_rate"}


@planted("sms-long", "classifier", partial(sms, n=1500), 0.35)
def long_messages(case, right, rng):
    """Long genuine messages are taken for spam."""
    if case["label"] == "ham" and len(case["text"]) > 150 and rng.random() < 0.6:
        return {"output": "spam"}


@planted("sms-channel", "classifier", partial(sms, n=800, spam=0.4), 0.45)
def garbled_channel(case, right, rng):
    """Messages from partners reach the model garbled, so it often gets them wrong."""
    if case["channel"] == "partner" and rng.random() < 0.4:
        return {"output": "spam" if case["label"] == "ham" else "ham"}


@planted("sms-prose", "classifier", partial(sms, n=400, spam=0.5), 0.4)
def prose(case, right, rng):
    """The model sometimes answers with a sentence in place of a class."""
    if rng.random() < 0.06:
        forms = ["This message is {}.", "I would classify this as {}", "Label: {}", "It looks like {} to me."]
        return {"output": rng.choice(forms).format(case["label"])}


@planted("banking-confused", "classifier", partial(banking, n=900, classes=25, including=TWINS), 0.25)
def confused(case, right, rng):
    """Two intents about a card's delivery are taken for each other."""
    if case["label"] in TWINS and rng.random() < 0.45:
        return {"output": TWINS[case["label"]]}


@planted("banking-never-given", "classifier", partial(banking, n=1500), 0.15)
def never_given(case, right, rng):
    """One intent is missing from the prompt, so its queries go to various others."""
    if case["label"] == "transaction_charged_twice":
        near = ["extra_charge_on_statement", "request_refund", "card_payment_not_recognised"]
        return {"output": rng.choice([*near, "card_payment_fee_charged", "pending_card_payment"])}


@planted("banking-renamed", "classifier", partial(banking, n=700, classes=40, including=RENAMED), 0.4)
def renamed(case, right, rng):
    """Three intents were renamed in the prompt, and the labels still have the old names."""
    if case["label"] in RENAMED:
        return {"output": RENAMED[case["label"]]}


@planted("mmlu-cut-off", "choice", partial(mmlu, n=600), 0.25)
def cut_off(case, right, rng):
    """The token limit sometimes ends the reasoning before any letter is given."""
    if rng.random() < 0.05:
        start = f"Let us think step by step. The question asks: {case['question']}"
        return {"output": rng.choice(["", start[: rng.randrange(50, 120)]]), "stop": "truncated"}


@planted("mmlu-wrong-key", "choice", partial(mmlu, n=1000), 0.3, peers=3)
def wrong_key(case, right, rng):
    """Much of one subject's answer key is wrong, and the recorded models agree against it."""
    if case["subject"] == "nutrition" and rng.random() < 0.6:
        case["label"] = rng.choice([letter for letter in "ABCD" if letter != case["label"]])
        return right


@planted("mmlu-negation", "choice", partial(mmlu, n=1400), 0.25)
def negation(case, right, rng):
    """The model overlooks "not" and "except" in a question."""
    if re.search(r"\b(not|except)\b", case["question"], re.IGNORECASE) and rng.random() < 0.35:
        return {"output": rng.choice([letter for letter in "ABCD" if letter != case["label"]])}


@planted("extraction-date", "extraction", partial(extraction, n=300), 0.4)
def month_first(case, right, rng):
    """A date that can be read either way is often read month first."""
    year, month, day = case["payment"]["date"].split("-")
    if int(day) <= 12 and day != month and rng.random() < 0.35:
        return {"output": case["payment"] | {"date": f"{year}-{day}-{month}"}}


@planted("extraction-signature", "extraction", partial(extraction, n=600), 0.3)
def signature(case, right, rng):
    """The signature is often stripped from an email, so the name is missing."""
    if case["channel"] == "email" and rng.random() < 0.4:
        return {"output": case["payment"] | {"name": None}}


@planted("retrieval-not-indexed", "retrieval", partial(retrieval, n=500), 0.45)
def not_indexed(case, right, rng):
    """The articles on exchange were never indexed."""
    if case["topic"] == "exchange":
        passages = rng.sample([one for one in articles().values() if "exchange" not in one["id"]], 6)
        return searched(case, passages, rng.choice([NO_ANSWER, passages[0]["text"], passages[1]["text"]]))


@planted("retrieval-empty", "retrieval", partial(retrieval, n=350), 0.35)
def empty_search(case, right, rng):
    """The search sometimes times out, and returns no passage."""
    if rng.random() < 0.08:
        return searched(case, [], NO_ANSWER)


@planted("airline-extra-call", "agent", partial(agent, n=120, domain="airline"), 0.35)
def certificate(case, right, rng):
    """The agent hands out certificates that the policy does not allow."""
    if rng.random() < 0.14:
        gift = {"user_id": f"user_{rng.randrange(1000, 10000)}", "amount": rng.choice([50, 100, 200])}
        return acted(right, [*changes(case), call("send_certificate", gift)])


@planted("airline-wrong-argument", "agent", partial(agent, n=240, domain="airline"), 0.3)
def cabin(case, right, rng):
    """When it changes flights, the agent often sends the wrong cabin."""
    calls = changes(case)
    step = next((step for step in calls if step["name"] == "update_reservation_flights"), None)
    if step and rng.random() < 0.25:
        wrong = "economy" if step["input"]["cabin"] == "business" else "business"
        step["input"] = step["input"] | {"cabin": wrong}
        return acted(right, calls)


@planted("retail-tool-error", "agent", partial(agent, n=200, domain="retail"), 0.4)
def order_service(case, right, rng):
    """The order service sometimes times out, and the agent then changes nothing."""
    order = next((one["input"]["order_id"] for one in changes(case) if "order_id" in one["input"]), None)
    if order and rng.random() < 0.13:
        return acted(right, [call("get_order_details", {"order_id": order}, "Error: timed out after 30 s")])


SYSTEMS = [
    long_messages,
    garbled_channel,
    prose,
    confused,
    never_given,
    renamed,
    cut_off,
    wrong_key,
    negation,
    month_first,
    signature,
    not_indexed,
    empty_search,
    certificate,
    cabin,
    order_service,
    plain("sms-plain", "classifier", partial(sms, n=1200), 0.08),
    plain("sms-balanced-plain", "classifier", partial(sms, n=200, spam=0.5), 0.15),
    plain("banking-plain", "classifier", partial(banking, n=1500), 0.15),
    plain("banking-few-plain", "classifier", partial(banking, n=300, classes=8), 0.12),
    plain("mmlu-plain", "choice", partial(mmlu, n=800), 0.2, peers=3),
    plain("extraction-plain", "extraction", partial(extraction, n=400), 0.2),
    plain("retrieval-plain", "retrieval", partial(retrieval, n=400), 0.18),
    plain("airline-plain", "agent", partial(agent, n=120, domain="airline"), 0.35),
]
