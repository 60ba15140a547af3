"""Seeded simulations behind docs/statistics.md: `python -m eval_pipeline_tests.benchmarks.diagnosis`.

Name `patterns` or `reviews` to run only those.
"""

import sys
from collections import Counter, defaultdict

import numpy as np

from eval_pipeline.grading.rows import Row
from eval_pipeline.records.case import Case
from eval_pipeline.records.grade import Graded, Outcome
from eval_pipeline.records.result import Result
from eval_pipeline.stats.ranks import Group, drawing_order, rank_chances
from eval_pipeline.triage.patterns import find_patterns
from eval_pipeline_tests.benchmarks.simulations import show

REGIONS = ["north", "south", "east", "west", "centre", "islands", "abroad", "unknown"]


def made_up_cases(rng, n):
    """Texts of Zipf-distributed words, a column of eight values, and a number."""
    cases = []
    for i in range(n):
        text = " ".join(f"w{word}" for word in rng.zipf(1.3, rng.integers(4, 25)) % 2000)
        row = {"text": text, "region": REGIONS[rng.integers(8)], "amount": int(rng.integers(1000))}
        cases.append(Case(str(i), row, {"text": text}, ""))
    return cases


def patterns_of(cases, failed):
    """`failed` has a row for each case, and a column for each repeat."""
    rows = [Row(c, n, Result(0, c.id, "", n, "", 0)) for c in cases for n in range(failed.shape[1])]
    outcomes = [Outcome.FAILED if one else Outcome.PASSED for one in failed.ravel()]
    graded = [Graded(*row.key, outcome, {}) for row, outcome in zip(rows, outcomes, strict=True)]
    return [found.pattern for found in find_patterns(rows, graded, {}, list(cases[0].row), lambda _: {})]


def planted_first(n, trials):
    """How often a slice that fails 50% of the time, against 10%, is the first pattern."""
    rng, firsts = np.random.default_rng(0), 0
    for _ in range(trials):
        cases = made_up_cases(rng, n)
        chance = np.array([[0.5 if case.row["region"] == "east" else 0.1] for case in cases])
        firsts += [p.when for p in patterns_of(cases, rng.random((n, 1)) < chance)[:1]] == ["region = 'east'"]
    return firsts / trials


def false_alarms(n, repeats, trials):
    """How often there is any pattern, when most cases nearly always pass or fail, whatever they say."""
    rng, alarms = np.random.default_rng(1), 0
    for _ in range(trials):
        chance = rng.beta(0.3, 0.7, (n, 1))
        alarms += bool(patterns_of(made_up_cases(rng, n), rng.random((n, repeats)) < chance))
    return alarms / trials


# The modes' shares and harms; how often a failure's look is set by its mode and not by chance; and whether
# that look is a model's proposal, or else its group of evidence.
RANKINGS = {
    "A clear leader, 45% against 20%": ([0.45, 0.2, 0.15, 0.1, 0.1], [1] * 5, 0.0, False),
    "The same, with evidence that tells 80% apart": ([0.45, 0.2, 0.15, 0.1, 0.1], [1] * 5, 0.8, False),
    "The same, with a model that is right on 80%": ([0.45, 0.2, 0.15, 0.1, 0.1], [1] * 5, 0.75, True),
    "A leader with 15% and three times the second's harm": (
        [0.15, 0.15, 0.3, 0.25, 0.15],
        [9, 3, 1, 1, 1],
        0.5,
        False,
    ),
    "One mode with 90%, and rare ones": ([0.9, 0.05, 0.03, 0.01, 0.01], [1] * 5, 0.5, False),
    "A near tie, 31% against 30%": ([0.31, 0.3, 0.19, 0.1, 0.1], [1] * 5, 0.5, False),
}


def reviewed(name, rng, failures=500):
    """The true counts of one run, and a function from a number of reviews to the standing after them."""
    shares, harms, telling, proposed = RANKINGS[name]
    truth = rng.choice(len(shares), size=failures, p=shares)
    looks = np.where(rng.random(failures) < telling, truth, rng.integers(len(shares), size=failures)).tolist()
    order = drawing_order([0] * failures if proposed else looks, rng.random(failures).tolist())

    def after(reviews):
        drawn, waiting = defaultdict(list), Counter(looks[i] for i in order[reviews:])
        for i in order[:reviews]:
            drawn[looks[i]].append((int(truth[i]),))
        groups = [Group(waiting[g], drawn[g], (g,) if proposed else ()) for g in range(len(shares))]
        agreed = sum(looks[i] == truth[i] for i in order[:reviews]) if proposed else 0
        known = [modes for group in groups for modes in group.drawn]
        return rank_chances(harms, known, groups, agreed, reviews - agreed if proposed else 0)

    return np.bincount(truth, minlength=len(shares)), after


def coverage(name, reviews, trials):
    """How often a mode's interval holds its true count."""
    rng, held = np.random.default_rng(2), []
    for _ in range(trials):
        counts, after = reviewed(name, rng)
        held += [low <= n <= high for n, (_, low, high) in zip(counts, after(reviews).counts, strict=True)]
    return np.mean(held)


def settling(name, trials):
    """The median of the reviews needed, the share of trials that settle, and the share that do so wrongly."""
    rng, needed, wrong = np.random.default_rng(3), [], 0
    for _ in range(trials):
        _, after = reviewed(name, rng)
        for reviews in [*range(5, 100), *range(100, 501, 10)]:
            if (now := after(reviews)).settled:
                wrong += np.argmax(now.first) != 0
                break
        needed.append(reviews if now.settled else np.inf)
    return np.median(needed), np.isfinite(needed).mean(), wrong / trials


def patterns():
    for n in (100, 500):
        show(f"A planted slice is first, {n} cases", f"{planted_first(n, 200):.1%}")
    for n, repeats in ((500, 1), (50, 4), (500, 4)):
        show(f"Any pattern by chance, {n} cases × {repeats}", f"{false_alarms(n, repeats, 400):.1%}")


def reviews():
    show("500 failures", *(f"Coverage after {n}" for n in (10, 30, 100)), "Reviews", "Settled", "Wrongly")
    for name in RANKINGS:
        needed, settled, wrong = settling(name, 100)
        held = (f"{coverage(name, n, 300):.0%}" for n in (10, 30, 100))
        show(name, *held, f"{needed:.0f}", f"{settled:.0%}", f"{wrong:.0%}")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("patterns", "reviews"):
        {"patterns": patterns, "reviews": reviews}[part]()
