"""The fixture's second suite: conversations that search, a preference with a pick, a pin and a pack."""

from eval_pipeline.comparison.preference.choices import PreferenceRequest
from eval_pipeline.comparison.preference.judge import PreferenceJudge
from eval_pipeline.comparison.preference.picks import pick, pick_queue
from eval_pipeline.store.annotations import append_annotations
from eval_pipeline_tests.support.model_server import Say
from eval_pipeline_tests.support.preferring import PREFER, by_stars

SUITE = """\
cases: {file: labels.csv}
variants:
  plain:
    type: python
    function: "desk.py:plain"
    user: &user {model: claude-haiku-4-5, prompt: "{{ goal }}"}
  starred: {type: python, function: "desk.py:starred", user: *user}
checks:
  found: {type: retrieval, expected: gold, k: 1}
"""
DESK = """\
from eval_pipeline import trace


def plain(message, history):
    trace.retrieval(message, [{"id": "hours", "text": "Open from nine."}])
    return "From nine."


def starred(message, history):
    return plain(message, history) + " *"
"""


def script(request):
    """As the user it asks once. As the judge it prefers stars."""
    if "choice" in request.schema["properties"]:
        return by_stars(request)
    is_done = "From nine" in str(request.body["messages"])
    return Say(value={"message": "Thanks." if is_done else "When do you open?", "done": is_done})


def use(project):
    project.write("suite.yaml", SUITE)
    project.write("desk.py", DESK)
    project.labels([(1, "Ask the hours", "hours"), (2, "Ask the price", "prices")], ("id", "goal", "gold"))
    a, b = (project.analyse(variant).view for variant in ("plain", "starred"))
    project.json("compare", "plain", "starred", *PREFER)
    request = PreferenceRequest(a, b, PreferenceJudge.of(b.suite.settings, PREFER[1], PREFER[3]))
    blind = pick_queue(PREFER[1], request.stored())[0]
    append_annotations(project.folder, pick(request, blind, blind.pair.b, "ada", "Friendlier."))
    project.json("pin", "plain", "--out", project.folder / "pinned.jsonl")
    project.json("pack", "starred", "--out", project.folder / "packed.jsonl")
