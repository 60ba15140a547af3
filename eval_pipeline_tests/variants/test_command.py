import sys

import psutil
import pytest

from eval_pipeline.records.problems import CallError
from eval_pipeline.variants.command import CommandVariant
from eval_pipeline_tests.support.variant_calls import answer


def program(folder, code, *arguments, **keys):
    (folder / "agent.py").write_text(f"import json, os, sys, time\n{code}", encoding="utf-8")
    return CommandVariant(type="command", command=[sys.executable, "-S", "agent.py", *arguments], **keys)


def test_json_goes_in_and_out_and_no_shell_reads_it(tmp_path):
    code = "print(json.dumps({'output': [json.load(sys.stdin), sys.argv[1:]], 'usage': {'usd': 0.25}}))"
    variant = program(tmp_path, code, "$(touch made)", "--model={{ model }}", model="small").with_model("big")
    got = answer(variant, tmp_path, {"text": "; touch made", "photo": tmp_path / "a.png"})
    given = {"text": "; touch made", "photo": str(tmp_path / "a.png"), "model": "big"}
    assert (got.output, got.usage[0].usd) == ([given, ["$(touch made)", "--model=big"]], 0.25)
    assert not (tmp_path / "made").exists()
    assert set(variant.files(tmp_path)) == {tmp_path / "agent.py"}


def test_plain_text_is_the_output_and_a_free_program_costs_nothing(tmp_path):
    got = answer(
        program(tmp_path, "print(os.environ['MOOD'])", env={"MOOD": "calm"}, max_cost_per_call=0), tmp_path
    )
    assert (got.output, got.usage[0].usd) == ("calm", 0)


@pytest.mark.parametrize(
    ("code", "cause"), [("1 / 0", "exit code 1: ZeroDivisionError"), ("pass", "printed no answer")]
)
def test_a_failed_program_is_an_error(tmp_path, code, cause):
    with pytest.raises(CallError, match=cause):
        answer(program(tmp_path, code), tmp_path)


def test_a_hung_program_is_ended(tmp_path):
    before = set(psutil.Process().children())
    with pytest.raises(CallError, match=r"timed out after 0\.3 s"):
        answer(program(tmp_path, "time.sleep(60)", timeout=0.3), tmp_path)
    assert set(psutil.Process().children()) <= before


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("cat | sort", "needs a shell"),
        ("./absent", "no program ./absent"),
        ("cat 'a", "not closed"),
        (["cat", "{{ text }}"], "from stdin"),
        ("cat {{ model }}", "`model:`"),
        ([], "empty"),
    ],
)
def test_a_command_that_cannot_run_is_found_beforehand(tmp_path, command, words):
    [(key, message)] = CommandVariant(type="command", command=command).problems(tmp_path, ["text"])
    assert key == "command" and words in message
