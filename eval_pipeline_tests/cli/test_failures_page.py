import re

from eval_pipeline_tests.support.replayed import replay


def failing(project, cases):
    replay(project, [("a", "b")] * cases)
    project.run()


def shown(printed):
    return re.findall(r"^Case (\d+):", printed, re.MULTILINE)


def test_failures_prints_a_page_and_says_how_to_get_the_rest(project):
    failing(project, 200)
    page = project.cli("failures").stdout
    assert page.startswith("200 failures") and 60 < len(page.splitlines()) < 85
    assert f"{200 - len(shown(page))} more. --limit 200 shows all" in page
    whole = project.cli("failures", "--limit", 200).stdout
    assert len(shown(whole)) == 200 and "more." not in whole
    assert shown(project.cli("failures", "--limit", 2).stdout) == ["1", "2"]


def test_a_few_failures_are_printed_whole(project):
    failing(project, 3)
    page = project.cli("failures").stdout
    assert shown(page) == ["1", "2", "3"] and "--limit" not in page


def test_json_has_all_failures_unless_a_limit_is_given(project):
    failing(project, 200)
    assert len(project.json("failures")) == 200
    assert [one["case_id"] for one in project.json("failures", "--limit", 2)] == ["1", "2"]
    assert project.cli("failures", "--limit", 0).exit_code == 2
