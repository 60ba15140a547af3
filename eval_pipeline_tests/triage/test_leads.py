"""Leads: the groups of failures that stand out, of whatever kind, in one ranking."""

import csv
import random

import pytest

from eval_pipeline_tests.benchmarks.planted import scoring, tuning, unseen

CLASSES = [f"class_{letter}" for letter in "abcdefghijklmnop"]


def classify(project, answer, cases=400, **settings):
    """One case in ten is wrong by chance. `answer(n, label)` gives a planted answer, or None."""
    rng, rows = random.Random(0), []
    for n in range(cases):
        label = CLASSES[n % len(CLASSES)]
        usual = rng.choice(CLASSES) if rng.random() < 0.1 else label
        planted = answer(n, label)
        rows.append((n, f"message {n}", label, f"team {n % 7}", usual if planted is None else planted))
    project.labels(rows, ("id", "text", "label", "team", "output"))
    project.configure(
        cases={"file": "labels.csv", "input": ["text"], "slices": ["team"]},
        variants={"past": {"type": "recorded", "file": "labels.csv"}},
        **settings,
    )
    return project.run()


@pytest.mark.parametrize(
    ("answer", "kind", "name"),
    [
        (
            lambda n, c: CLASSES[5 + n % 11] if c < "class_c" else None,
            "never given",
            "2 classes are",
        ),
        (lambda n, c: "class_a" if n % 9 == 0 else None, "too often given", "many classes taken for class_a"),
        (
            lambda n, c: "class_b" if c == "class_a" and n % 3 else None,
            "confusion",
            "class_a taken for class_b",
        ),
        (lambda n, c: f"guess {n}" if n % 9 == 0 else None, "no class", "the answer is no class at all"),
        (lambda n, c: f"It is {c}." if n % 9 == 0 else None, "no class", "the label is in the answer"),
        (lambda n, c: f"这属于{c}。" if n % 9 == 0 else None, "no class", "the label is in the answer"),
        (lambda n, c: f"is_{c}", "vocabulary", "use different words"),
        (lambda n, c: c[-1] if c < "class_c" else None, "vocabulary", "use different words"),
        (lambda n, c: c[-1], "vocabulary", "use different words"),
        (
            lambda n, c: CLASSES[(n + 1 + n % 13) % 16] if n % 7 < 2 and n % 3 else None,
            "slice",
            "team is 'team ",
        ),
    ],
)
def test_each_kind_of_cause_is_the_headline(project, answer, kind, name):
    report = classify(project, answer)
    first, *others = report["leads"]
    assert (first["kind"], report["headline"]["mode"]) == (kind, first["name"]) and name in first["name"]
    assert 0.6 * len(first["cases"]) <= first["could_win"] <= len(first["cases"])
    assert all(set(first["cases"]).isdisjoint(lead["cases"]) for lead in others)

    if first["when"]:
        project.configure(modes={"the cause": {"when": first["when"]}})
        assert set(project.run()["ranking"][0]["cases"]) == set(first["cases"])


def test_errors_that_fall_by_chance_give_no_lead(project):
    report = classify(project, lambda n, label: None)
    assert (report["leads"], report["headline"]["mode"]) == ([], None)
    assert "spread as chance would spread them" in report["headline"]["text"]
    assert sum(row["count"] for row in report["ranking"]) == len(report.failures) > 20


@pytest.mark.parametrize(
    ("odd", "name"),
    [
        ('""', "the answer is empty"),
        ('(f"{n} " * 50)[:64]', "the answer is cut off at 64 characters"),
        ('"Sorry, I cannot help."', "the answer is 'Sorry, I cannot help.'"),
    ],
)
def test_an_answer_that_is_amiss_whatever_was_asked_is_a_lead(project, odd, name):
    project.cases(150)
    project.configure(checks={"right": {"type": "contains", "expected": "label"}})
    project.agent(f"""
        n = int(text.split()[1])
        return {odd} if n % 7 == 0 else f"no {{n}}" if n % 5 == 0 else f"{{n}} spam or ham"
    """)
    assert project.run().headline.title == f"Fix this first: {name} (21 cases)"


def test_an_extraction_that_gives_no_object_is_a_lead(project):
    project.labels([(n, f"message {n}", '{"a": 1, "b": 2, "c": 3}') for n in range(100)])
    project.configure(checks={"all": {"type": "fields", "expected": "label"}})
    project.agent("""
        n = int(text.split()[1])
        slip = {"abc"[n % 3]: 0} if n % 11 == 0 else {}
        return f"Sure! {n}" if n % 7 < 2 else {"a": 1, "b": 2, "c": 3} | slip
    """)
    assert project.run().headline.mode == "all: not an object"


def test_a_wrong_label_that_a_person_found_wins_nothing(project):
    before = classify(project, lambda n, label: f"guess {n}" if n % 9 == 0 else None)["ranking"][0]
    assert project.cli("annotate", before["cases"][0], "--label-wrong").exit_code == 0
    after = project.json("report")["ranking"][0]
    assert (after["count"], after["could_win"]) == (before["count"] - 1, before["could_win"] - 1)


def test_the_classes_that_a_real_classifier_never_gives_lead_its_report_and_brief(project, shared_data):
    faults = shared_data.parent / "faults" / "first-screen" / "never-predicted-classes-hidden"
    for name in ("cases.csv", "suite.yaml"):
        (project.folder / name).write_bytes((faults / name).read_bytes())
    assert project.run().headline.mode.startswith("label: 5 classes are never given")
    for verb in ("report", "brief"):
        assert "contactless_not_working" in project.cli(verb).stdout.replace("\\", "")


@pytest.mark.slow
def test_gpt_4o_on_mmlu_leads_with_its_weakest_subjects(project, shared_data):
    with (shared_data / "mmlu-redux" / "all.csv").open(encoding="utf-8", newline="") as file:
        rows = [
            (
                n,
                n // 100,
                r["question"],
                r["choices"],
                "ABCD"[int(r["groundtruth_answer"])],
                r["openai_gpt-4o-2024-05-13"],
            )
            for n, r in enumerate(csv.DictReader(file))
        ]
    rows = [(n, f"s{subject}", *rest) for n, subject, *rest in rows]
    project.labels(rows, ("id", "subject", "question", "choices", "label", "output"))
    project.configure(
        cases={"file": "labels.csv", "input": ["question", "choices"], "slices": ["subject"]},
        variants={"gpt": {"type": "recorded", "file": "labels.csv"}},
    )
    assert project.run().headline.mode == "subject is 's25', 's8' or 's55'"


@pytest.mark.slow
def test_the_planted_cause_is_the_headline_and_no_cause_gets_none(shared_data, tmp_path):
    scores = [scoring.score(system, tmp_path) for system in (*tuning.SYSTEMS, *unseen.SYSTEMS)]
    planted, plain = (
        [one.is_right for one in scores if bool(one.system.fault) is side] for side in (True, False)
    )
    assert sum(planted) >= 0.85 * len(planted) and sum(plain) >= 0.9 * len(plain), scoring.totals(scores)


@pytest.mark.parametrize("fault", ["slice", "no class"])
def test_a_lead_whose_failures_only_move_to_other_cases_is_no_better(project, fault):
    def wrong(numbers):
        def answer(n, label):
            if n in numbers:
                return CLASSES[(n + 1 + n % 13) % 16] if fault == "slice" else f"guess {n}"

        return answer

    step = 7 if fault == "slice" else 9
    before = classify(project, wrong(range(0, 200, step)))
    assert before["leads"][0]["kind"] == fault
    # Too few fail now for the group to be a lead of this run.
    after = classify(project, wrong(range(step * 30, step * 33, step)))
    change = project.json("compare", before.run.name, after.run.name, "--target", before.headline.mode)[
        "modes"
    ]
    assert len(change[before.headline.mode]["new"]) >= 2


def small(project, rows):
    project.labels(
        [(n, f"message {n}", *row) for n, row in enumerate(rows)], ("id", "text", "lang", "label", "output")
    )
    project.configure(
        cases={"file": "labels.csv", "input": ["text"], "slices": ["lang"]},
        variants={name: {"type": "recorded", "file": "labels.csv"} for name in ("one", "two")},
    )
    return project.run()


def test_a_slice_that_holds_all_of_a_few_failures_leads_and_a_twin_variant_blames_no_label(project):
    rows = [("de", "abcd"[n % 4], "bcda"[n % 4]) for n in range(8)] + [("en", c, c) for c in "abcd" * 4]
    assert small(project, rows).headline.mode == project.run("two").headline.mode == "lang is 'de'"


@pytest.mark.parametrize("pairs", [["tf", "ft"], ["sh"], ["01", "12", "23", "34"]])
def test_when_everything_fails_that_is_the_lead(project, pairs):
    report = small(project, [("en", *pair) for pair in pairs * 14])
    assert len(report["leads"][0]["cases"]) == len(pairs) * 14 and report.headline.mode


def test_answers_of_one_form_are_not_called_cut_off(project):
    project.labels([(n, f"2024-11-{n % 28 + 1:02}", f"2024-11-{n % 28 + 1:02}") for n in range(90)])
    project.configure(checks={"same": {"type": "exact", "expected": "label"}})
    project.agent(
        'return text + "T00:00:00Z" if int(text[-2:]) % 3 == 0 else text[: 10 - int(text[-2:]) % 7 // 5]'
    )
    assert "cut off" not in [lead["kind"] for lead in project.run()["leads"]]


def test_a_mode_made_of_the_best_lead_stays_the_headline(project):
    first = classify(project, lambda n, label: "class_a" if n % 21 == 0 else None)["leads"][0]
    project.configure(modes={"the cause": {"when": first["when"]}})
    report = project.run()
    assert report.headline.mode == "the cause" and "most failures have no mode yet" in report.headline.text
    assert report["ranking"][0]["chance_first"] is None
