"""The command line keeps OpenBLAS to one thread for itself only."""

import pytest


@pytest.mark.parametrize("given", [None, "3"])
def test_a_system_gets_the_users_own_number_of_threads(given, project, monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    if given:
        monkeypatch.setenv("OPENBLAS_NUM_THREADS", given)
    project.agent('import os\nreturn os.environ.get("OPENBLAS_NUM_THREADS", "unset")')
    project.cli("run")
    assert {failure["output"] for failure in project.json("failures")} == {given or "unset"}
