"""A framework is imported once for all further workers, and only where that changes no answer."""

import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")

FRAMEWORK = """\
import os, threading, time
from . import tools
IMPORTED_BY, SETTING = os.getpid(), os.environ.get("SETTING")
"""
AGENT = """\
import os, random, time
FOUND = os.environ.get("SETTING")
os.environ["SETTING"] = "set before the import"
import smolagents
LOADED_BY = os.getpid()

def answer(text):
    while len(os.listdir("started")) < 4:
        open(f"started/{os.getpid()}", "w").close()
        time.sleep(0.02)
    return {
        "worker": os.getpid(),
        "shares": smolagents.IMPORTED_BY != os.getpid(),
        "as_if_alone": [LOADED_BY == os.getpid(), FOUND, smolagents.SETTING],
        "draw": random.random(),
    }
"""


@pytest.mark.parametrize(
    ("folder", "ending", "sharing"),
    [
        ("site-packages", "", 3),
        ("site-packages", "threading.Thread(target=time.sleep, args=[99], daemon=True).start()", 0),
        ("site-packages", "LOG = open(os.devnull)", 0),
        ("my-code", "", 0),
    ],
    ids=["installed", "starts a thread", "keeps a file open", "the user's own"],
)
def test_each_worker_behaves_as_if_it_had_imported_everything(project, monkeypatch, folder, ending, sharing):
    package = project.write(f"../{folder}/smolagents/__init__.py", FRAMEWORK + ending).parent
    (package / "tools.py").touch()
    monkeypatch.setenv("PYTHONPATH", str(package.parent))
    project.write("agent.py", AGENT)
    (project.folder / "started").mkdir()
    outputs = [row.result.output for row, _ in project.run().results]
    assert [output["as_if_alone"] for output in outputs] == [[True, None, "set before the import"]] * 10
    assert len({output["draw"] for output in outputs}) == 10
    assert len({output["worker"] for output in outputs if output["shares"]}) == sharing


def test_what_a_worker_leaves_unwritten_is_written_as_it_ends(project):
    project.write(
        "agent.py",
        """
        import atexit, logging.handlers, os, threading, time
        import httpx

        class Journal:
            def __del__(self):
                self.file.write("ended\\n")

        plain = open("plain.log", "a")
        journal = Journal()
        journal.file = open("finalized.log", "a")
        atexit.register(plain.write, "at exit\\n")
        target = logging.FileHandler("logged.log")
        logging.getLogger().addHandler(logging.handlers.MemoryHandler(99, target=target))

        def answer(text):
            while len(os.listdir("started")) < 4:
                open(f"started/{os.getpid()}", "w").close()
                time.sleep(0.02)
            print(text, file=plain), logging.warning(text)
            threading.Timer(0.1, print, ["later"], {"file": plain}).start()
        """,
    )
    (project.folder / "started").mkdir()
    assert project.run().cases.ok == 10
    plain, logged, finalized = (
        (project.folder / f"{n}.log").read_text() for n in ("plain", "logged", "finalized")
    )
    assert [text.count("message") for text in (plain, logged)] == [10, 10]
    assert (plain.count("later"), plain.count("at exit"), len(finalized.split())) == (10, 4, 4)


def test_what_a_native_library_has_buffered_is_written_as_a_worker_ends(project):
    project.write(
        "agent.py",
        """
        import ctypes, os

        libc = ctypes.CDLL(None)
        libc.fopen.restype = ctypes.c_void_p
        file = ctypes.c_void_p(libc.fopen(b"native.log", b"a"))

        def answer(text):
            libc.fputs(text.encode(), file)
        """,
    )
    assert project.run().cases.ok == 10
    assert (project.folder / "native.log").read_text().count("message") == 10
