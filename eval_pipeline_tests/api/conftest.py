import pytest

from eval_pipeline_tests.support.notebooks import Notebook


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    """The working folder, where a Python suite's paths start."""
    (folder := tmp_path / "work").mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def kernel(monkeypatch):
    """Starts a notebook with these cells."""

    def start(*cells):
        notebook = Notebook(monkeypatch)
        for cell in cells:
            notebook.run(cell)
        return notebook

    return start
