import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from eval_pipeline.report.markdown import fenced, sentence, table, text

GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.text("ab1 _*`[]()<>|\\&;!~#-+.$=/", min_size=1, max_size=14).filter(lambda words: "#1" not in words)
)
@example("<img src=x> **a** ![b](c) &amp; a_b _c_")
def test_a_cell_reads_as_the_text_that_was_put_in_it(words):
    cells = [token for token in GITHUB.parse(table(["a", "b"], [[words, "end"]])) if token.type == "inline"]
    assert {child.type for child in cells[2].children} <= {"text"}
    assert "".join(child.content for child in cells[2].children) == " ".join(words.split())
    assert cells[3].content == "end"


def test_links_and_mentions_are_set_as_code():
    assert text("ask @octocat at https://x.example/a|b or #12") == (
        "ask `@octocat` at `https://x.example/a%7Cb` or `#12`"
    )


def test_a_diff_cannot_close_its_fence():
    [block] = GITHUB.parse(fenced("```\n# title", "diff"))
    assert block.content == "```\n# title\n"


def test_the_report_has_the_ranking_gates_and_a_before_and_after_table(project):
    project.cases(40)
    project.configure(gates=["pass_rate >= 0.99"])
    project.run(name="before")
    project.agent('return "spam" if int(text.split()[1]) % 2 or text == "message 2" else "ham"')
    project.run(name="after")
    lines = project.cli("report", "--against", "before", "--markdown", "-").stdout.splitlines()
    assert lines[0] == "## inbox, variant mine, run after"
    assert "### Fix this first: verdict: ham taken for spam (1 case)" in lines
    assert "| pass_rate >= 0.99 | **fail** | 97.5% (39/40) |" in lines
    row = next(line for line in lines if line.startswith("| pass_rate | 50.0% | 97.5% | +47.5 pts |"))
    assert row.endswith("| **better** |")
    assert "| 2 | message 2 | verdict: ham taken for spam | got spam, expected ham |" in lines


@pytest.mark.slow
def test_a_report_of_many_classes_fits_in_a_pull_requests_comment(project):
    project.labels([(i, f"message {i} " + "long " * 500, f"class {i % 77}") for i in range(154)])
    project.run(name="before")
    project.agent('return "class " + text.split()[1]')
    project.run()
    assert len(project.cli("report", "--against", "before", "--markdown", "-").stdout) < 20_000


def test_three_runs_get_one_table(project, tmp_path):
    for name in "abc":
        project.run(name=name)
    project.cli("compare", "a", "b", "c", "--markdown", tmp_path / "all.md")
    rows = (tmp_path / "all.md").read_text(encoding="utf-8").splitlines()[4:7]
    assert [row.split(" | ")[:2] for row in rows] == [[f"| {name}", "50.0%"] for name in "abc"]


def test_only_our_commands_are_set_as_code():
    assert sentence("It said `ls`. Try `eval-pipeline run SUITE`.") == (
        "It said \\`ls\\`. Try `eval-pipeline run SUITE`."
    )
