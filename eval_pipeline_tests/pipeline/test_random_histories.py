"""Random sequences of what users do, checked after each step against a simple model of what must be true."""

import random
import re
import zlib
from collections import Counter
from dataclasses import dataclass, field

import pytest

from eval_pipeline.comparison.comparing import compare_runs
from eval_pipeline.history.pruning import prune
from eval_pipeline.history.summaries import history_of
from eval_pipeline.labels.load import load_suite
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.deciding import annotate
from eval_pipeline.pipeline.reporting import build_report
from eval_pipeline.pipeline.today import ListedRuns
from eval_pipeline.store.annotations import read_annotations
from eval_pipeline.store.database import open_store
from eval_pipeline.store.runs import runs_of
from eval_pipeline.suite.suite_file import read_suite_file
from eval_pipeline_tests.support.model_server import Say

CASES = 18
AGENT = """
import json, urllib.request, zlib
skill = int(Path("skill.txt").read_text())
said = [{"role": "user", "content": text}]
asked = json.dumps({"model": "claude-haiku-4-5", "max_tokens": 9, "messages": said})
reply = json.load(urllib.request.urlopen(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", asked.encode()))
log("drew " + text + "=" + reply["content"][0]["text"])
if text in Path(".down").read_text().splitlines():
    raise ConnectionError("down")
luck = zlib.crc32(f"{text} CODE".encode()) % 100
by = f"CODE/{skill}/{text}"
return {"verdict": "spam" if luck < skill else "ham", "by": by}
"""


def luck(text):
    return zlib.crc32(text.encode()) % 100


def output_of(system, text):
    code, skill = system
    return {"verdict": "spam" if luck(f"{text} {code}") < skill else "ham", "by": f"{code}/{skill}/{text}"}


def judge_passes(rubric, by):
    return luck(f"{rubric} {by}") < 85


@dataclass
class ModelRun:
    system: tuple
    finished: set = field(default_factory=set)
    tried: set = field(default_factory=set)
    annotated: bool = False
    fresh: bool = False
    draws: dict = field(default_factory=dict)
    """By text, the model's reply that it holds a recording of."""
    previous: str | None = None


class World:
    """The product, and beside it all that the model knows."""

    def __init__(self, project, server, seed):
        self.project, self.server, self.random = project, server, random.Random(seed)
        self.code, self.skill, self.rubric, self.outage = "one", 90, None, None
        self.texts = {str(i): f"message {i}" for i in range(CASES)}
        self.labels = dict.fromkeys(self.texts, "spam")
        self.down, self.runs, self.judged, self.notes, self.decided = set(), {}, Counter(), [], {}
        self.latest = None
        self.drawn = []
        server.script = lambda request: self.judge(request) if request.schema else self.draw(request)
        project.configure(
            variants={"mine": {"type": "python", "function": "agent.py:answer", "ignore": [".down"]}},
            modes={"hasty": {"harm": 3}, "slow": {"harm": 1}},
            run={"concurrency": 2},
            gates=["pass_rate >= 0.5"],
        )

    @property
    def system(self):
        return self.code, self.skill

    def draw(self, request):
        self.drawn.append((request.prompt, f"draw {request.number}"))
        return f"draw {request.number}"

    def check_draws(self, run, due, bought, used):
        """A request is bought only if no run that may lend its reply holds one."""
        others = [other for other in self.runs.values() if other is not run and not run.fresh]
        previous = self.runs[run.previous].draws if run.previous in self.runs and not run.fresh else {}
        for text in due:
            held = [other.draws[text] for other in others if text in other.draws]
            expected = run.draws.get(text) or previous.get(text)
            assert [own for own, _ in bought].count(text) == (0 if expected or held else 1)
            possible = [expected] if expected else held or [dict(bought)[text]]
            assert used[text] in possible
            run.draws[text] = used[text]

    def judge(self, request):
        rubric, by = (
            re.search(p, request.system + request.prompt)[0] for p in (r"Rule \d", r'\w+/\d+/[^"]+')
        )
        if self.outage == "key" or (self.outage == "on failures" and not judge_passes(rubric, by)):
            return Say("no", status=401 if self.outage == "key" else 400)
        self.judged[rubric, by] += 1
        return Say(value={"reason": "Read.", "verdict": "pass" if judge_passes(rubric, by) else "fail"})

    def save(self):
        project = self.project
        project.agent(AGENT.replace("CODE", self.code))
        project.write("skill.txt", str(self.skill))
        project.write(".down", "\n".join(self.down))
        project.labels([(case, text, self.labels[case]) for case, text in self.texts.items()])
        checks = {"verdict": {"type": "label", "got": "output.verdict", "expected": "label"}}
        judge = {"type": "judge", "model": "claude-haiku-4-5", "rubric": self.rubric, "max_tokens": 50}
        project.configure(checks=checks | ({"tone": judge} if self.rubric else {}))

    def passes(self, system, case, with_judge=True):
        output = output_of(system, self.texts[case])
        approved = not (with_judge and self.rubric) or judge_passes(self.rubric, output["by"])
        return output["verdict"] == self.labels[case] and approved

    def edit_code(self):
        self.code = self.random.choice(["one", "two"])

    def retrain(self):
        self.skill = self.random.choice([10, 50, 90])

    def edit_input(self):
        case = self.random.choice(list(self.texts))
        self.texts[case] = f"{self.random.choice(['message', 'missive'])} {case}"

    def edit_label(self):
        self.labels[self.random.choice(list(self.texts))] = self.random.choice(["spam", "ham"])

    def edit_judge(self):
        self.rubric = self.random.choice([None, "Rule 1", "Rule 2"])

    def judge_outage(self):
        self.outage = self.random.choice([None, "key", "on failures"])

    def system_outage(self):
        wrong = [text for case, text in self.texts.items() if not self.passes(self.system, case)]
        self.down = set(
            self.random.choice([[], wrong[:12], self.random.sample(list(self.texts.values()), 3)])
        )

    def run(self):
        fresh, before = self.random.random() < 0.15, len(self.project.calls)
        same = [name for name, run in self.runs.items() if run.system == self.system]
        previous, self.drawn = self.latest and self.latest.view.run.name, []
        analysis = self.project.analyse(fresh=fresh)
        report, name = build_report(analysis), analysis.view.run.name
        assert name not in self.runs if fresh or not same else name == same[-1]
        run = self.runs.setdefault(name, ModelRun(self.system, fresh=fresh, previous=previous))
        self.latest, due = analysis, set(self.texts.items()) - run.finished
        logged = self.project.calls[before:]
        used = dict(line.removeprefix("drew ").split("=") for line in logged if line.startswith("drew "))
        assert sorted(line for line in logged if "=" not in line) == sorted(text for _, text in due)
        self.check_draws(run, [text for _, text in due], self.drawn, used)
        run.tried |= due
        run.finished |= {(case, text) for case, text in due if text not in self.down}
        assert set(self.judged.values()) <= {1}, "a verdict was bought twice"

        done = [case for case, text in self.texts.items() if (case, text) in run.finished]
        stored = {row.case.id: row.answered.output for row in analysis.view.rows if row.answered}
        assert stored == {case: output_of(self.system, self.texts[case]) for case in done}
        graded = [c for c in done if not self.rubric or (self.rubric, stored[c]["by"]) in self.judged]
        rate = report.metrics["pass_rate"]
        assert (rate.hits or 0, rate.n) == (sum(self.passes(self.system, c) for c in graded), len(graded))
        truth = sum(self.passes(self.system, case) for case in self.texts) / CASES
        assert rate.least.value - 1e-9 <= truth <= rate.most.value + 1e-9
        assert len(graded) == CASES or not report.ranking.settled
        assert report.exit_code() == (3 if len(graded) < CASES else 0)
        allowed = ["pass" if truth >= 0.5 else "fail", *["incomplete"] * (len(graded) < CASES)]
        assert report.gates[0].status in allowed
        keys = [(stored[c]["by"], run.draws[self.texts[c]]) for c in done]
        confirmed = Counter(self.decided[key] for key in keys if key in self.decided)
        assert {row.mode: row.confirmed for row in report.ranking.rows if row.confirmed} == confirmed

    def decide(self):
        if self.latest and self.latest.failures and self.latest.view.run.name in self.runs:
            failure, mode = self.random.choice(self.latest.failures), self.random.choice(["hasty", "slow"])
            self.notes.append(f"note {len(self.notes)}")
            annotate(Analysis(self.latest.view), failure.case_id, [mode], self.notes[-1])
            run, by = self.runs[self.latest.view.run.name], failure.output["by"]
            self.decided[by, run.draws[by.split("/")[2]]], run.annotated = mode, True

    def compare(self):
        if len(self.runs) < 2:
            return
        names = self.random.sample(list(self.runs), 2)
        a, b = (self.runs[name] for name in names)
        comparison = compare_runs(load_suite(self.project.folder), *names)
        change, with_judge = comparison.metrics["pass_rate"], "without it" not in str(comparison.warnings)
        both = [case for case, text in self.texts.items() if (case, text) in a.tried & b.tried]
        gained = sum(
            self.passes(b.system, c, with_judge) - self.passes(a.system, c, with_judge) for c in both
        )
        if change.low is not None:
            assert change.low <= gained / len(both) <= change.high
        assert with_judge or comparison.exit_code(gate=True) != 0

    def list_runs(self):
        """What `runs` has cached is what a new analysis gives."""
        file, store = read_suite_file(self.project.folder), open_store()
        points = history_of(store, file, runs_of(store, file.name)).points
        assert [point.run.name for point in points] == list(self.runs)
        for point in points[-2:]:
            anew = Analysis(ListedRuns(store, file).view(point.run))
            assert point.metrics["pass_rate"].value == anew.metrics["pass_rate"].value
            assert {m: n.count for m, n in point.modes.items()} == {
                r.mode: r.count for r in anew.ranking.rows
            }

    def prune(self):
        for fate in prune(open_store(), read_suite_file(self.project.folder), keep=2):
            assert fate.kept_because or not self.runs.pop(fate.run.name).annotated


STEPS = {
    World.run: 7,
    World.compare: 4,
    World.retrain: 3,
    World.decide: 2,
    World.edit_judge: 2,
    World.judge_outage: 2,
    World.system_outage: 2,
    World.list_runs: 2,
    World.edit_code: 1,
    World.edit_input: 1,
    World.edit_label: 1,
    World.prune: 1,
}


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 10))])
def test_the_promises_hold_after_every_step(project, model_server, seed):
    world = World(project, model_server, seed)
    for step in world.random.choices(list(STEPS), list(STEPS.values()), k=40 if seed < 2 else 80):
        world.save()
        print(step.__name__)
        step(world)
        assert [said.note for said in read_annotations(project.folder)[0]] == world.notes
    assert len(world.runs) > 1
