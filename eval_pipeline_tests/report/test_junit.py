from xml.etree import ElementTree


def junit_of(project, *arguments):
    return ElementTree.fromstring(project.cli("report", *arguments, "--junit", "-").stdout)


def endings(suite):
    return {test.get("name"): test[0].tag if len(test) else "passed" for test in suite.iter("testcase")}


def test_a_wrong_answer_an_error_and_an_ungraded_case_are_told_apart(project):
    project.labels([(1, "a", "spam"), (2, "<b>&\x1b]]>", "ham"), (3, "crash", "ham"), (4, "d", "")])
    project.configure(gates=["pass_rate >= 0.1", "pass_rate >= 0.5", "pass_rate >= 0.9"])
    project.agent('if text == "crash": raise RuntimeError("down")\nreturn "spam"')
    project.run()
    root = junit_of(project)
    cases, gates = root
    assert endings(cases) == {"1": "passed", "2": "failure", "3": "error", "4": "skipped"}
    assert list(endings(gates).values()) == ["passed", "error", "failure"]
    assert [root.get(count) for count in ("tests", "failures", "errors", "skipped")] == ["7", "2", "2", "1"]
    failure = cases.find(".//failure")
    assert failure.get("message") == "verdict: got spam, expected ham"
    assert failure.text.startswith("text: <b>&\ufffd]]>\noutput: spam")
    assert "down" in cases.find(".//error").get("message")


def test_a_case_with_repeats_is_one_test_and_must_pass_decides_it(project):
    project.labels([(1, "flaky", "spam"), (2, "wrong", "spam")])
    project.agent(
        'calls = Path("calls.log").read_text().split().count(text)\n'
        'return "spam" if text == "flaky" and calls > 1 else "ham"'
    )
    project.run(repeats=3, concurrency=1)
    root = junit_of(project)
    assert endings(root) == {"1": "failure", "2": "failure"}
    assert root.find(".//failure").get("message").startswith("passed 2 of 3 repeats")
    project.configure(run={"repeats": 3, "must_pass": 2})
    assert endings(junit_of(project)) == {"1": "passed", "2": "failure"}


def test_a_regression_is_a_failed_test(project):
    project.labels([(i, f"message {i}", "spam") for i in range(20)])
    project.run(name="before")
    project.agent('return "ham"')
    project.run(name="after")
    assert endings(junit_of(project, "--against", "before")[1]) == {"pass_rate is not worse": "failure"}
    project.agent('return "spam"')
    assert endings(junit_of(project, "before", "--against", "after")[1]) == {
        "pass_rate is not worse": "passed"
    }
