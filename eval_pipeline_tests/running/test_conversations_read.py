"""What checks and comparisons read of a conversation with a simulated user."""

import pytest

from eval_pipeline.comparison.preference.pairs import output_pairs
from eval_pipeline_tests.running.test_simulated_user import CLAUDE, FUNCTION, SAID, chat, is_users, turn_of

__all__ = ["chat"]

CLASSIFYING = (
    "from eval_pipeline import trace; trace.message('user', 'Classify this'); "
    "trace.message('user', message); return f'heard {message}'"
)


def shown(project):
    view = project.analyse().view
    [pair] = output_pairs(view, view)
    assert pair.is_conversation
    return [message["content"] for message in pair.a.shown]


def test_a_preference_reads_the_simulated_user_after_a_scripted_opening(chat):
    project = chat(CLAUDE | {"turns": "opening"})
    project.configure(cases={"file": "labels.csv", "input": ["opening"]})
    project.labels([(1, "a", '["say 1"]')], header=("id", "goal", "opening"))
    assert shown(project) == SAID


def test_a_preference_reads_what_the_user_said_in_a_single_turn(chat):
    assert shown(chat(CLAUDE, max_turns=1)) == SAID[:2]


@pytest.mark.slow
def test_a_preference_reads_the_user_and_not_the_system_s_own_prompts(chat):
    assert shown(chat(FUNCTION, body=CLASSIFYING)) == SAID


@pytest.mark.parametrize(
    ("goal", "said", "turn", "outcome"),
    [
        ("You paid $9,999.", ["Hi", "Well?", "Bye"], None, "failed"),
        ("Ask.", ["Hi", "Well?", "Thanks, $9,999 it is."], None, "failed"),
        ("Ask.", ["Hi", "So $9,999?", "Bye"], 1, "failed"),
        ("Ask.", ["I paid $9,999.", "Well?", "Bye"], 2, "passed"),
    ],
)
def test_a_figure_is_grounded_only_in_what_the_system_had_heard(
    chat, model_server, goal, said, turn, outcome
):
    def script(request):
        if not is_users(request):
            return "You paid $9,999."
        return {"message": said[turn_of(request) - 1], "done": turn_of(request) == 3}

    project, model_server.script = chat(CLAUDE), script
    project.labels([(1, goal)], header=("id", "goal"))
    project.configure(checks={"figures": {"type": "grounded", "what": "figures", "turn": turn}})
    assert project.analyse().grades[0].grades["figures"].outcome == outcome
