"""Whatever a system reads is part of it, and whatever it does not read is not."""

import re
import sys

import pytest

from eval_pipeline_tests.support.model_server import Say
from eval_pipeline_tests.support.notebooks import run, suite_of

PYTHON = {"type": "python", "function": "agent.py:answer"}


def answer_of(project):
    report = project.run(concurrency=1)
    return report.run.name, report.results[0][0].result.output


def follows(project, change):
    """Asserts that the answer follows the change, and that going back continues the first run."""
    project.cases(1)
    for value, name in (("spam", "mine-1"), ("spam", "mine-1"), ("ham", "mine-2"), ("spam", "mine-1")):
        change(value)
        assert answer_of(project) == (name, value)


@pytest.mark.parametrize(
    "body",
    [
        "return os.environ['APP_MODE']",
        "return os.getenv('_'.join(['app', 'mode']).upper())",
        "return dict(os.environ)['APP_MODE']",
        "BaseSettings, prefix, mode = 0, 'app_', 0\n"
        "return {k.lower(): v for k, v in os.environ.items()}[prefix + 'mode']",
    ],
)
def test_a_variable_that_it_reads(project, monkeypatch, body):
    project.agent(body)
    follows(project, lambda value: monkeypatch.setenv("APP_MODE", value))


def test_a_variable_that_was_not_set(project, monkeypatch):
    project.agent("return dict(os.environ).get('APP_MODE', 'spam')")

    def change(value):
        monkeypatch.delenv("APP_MODE", raising=False)
        if value == "ham":
            monkeypatch.setenv("APP_MODE", value)

    follows(project, change)


@pytest.mark.parametrize("settings", [{"env_file": ".env"}, {}])
def test_a_dotenv_file_but_not_its_keys(project, settings):
    project.agent(
        "import dotenv\n" + "dotenv.load_dotenv('.env')\n" * (not settings) + "return os.environ['MODE']"
    )
    project.configure(variants={"mine": PYTHON | settings})
    keys = iter(range(9))
    follows(
        project, lambda value: project.write(".env", f"MODE={value}\nMY_API_KEY=a1b2c3d4e5f{next(keys)}\n")
    )


def test_a_dotenv_file_that_is_written_later(project):
    project.agent("import dotenv\ndotenv.load_dotenv()\nreturn os.environ.get('MODE', 'spam')")
    path = project.folder / ".env"
    follows(project, lambda v: path.write_text("MODE=ham") if v == "ham" else path.unlink(missing_ok=True))


def test_other_variables_keys_and_the_terminal_s_settings_are_no_part_of_it(project, monkeypatch):
    project.agent(
        "import shutil\nshutil.get_terminal_size(), dict(os.environ), os.getenv('MY_API_KEY')\nreturn 'spam'"
    )
    first = answer_of(project)
    for name in ("UNREAD", "MY_API_KEY", "COLUMNS"):
        monkeypatch.setenv(name, "12345678901234")
    assert answer_of(project) == first


def test_a_library_s_version(project, tmp_path, monkeypatch):
    site = tmp_path / "lib" / "site-packages"
    (site / "mylib").mkdir(parents=True)
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    project.agent("import mylib\nreturn mylib.ANSWER")
    metadata = site / "my_library-0.dist-info"
    metadata.mkdir()
    (metadata / "RECORD").write_text("mylib/__init__.py,,\n", encoding="utf-8")

    def install(value):
        (site / "mylib" / "__init__.py").write_text(f"ANSWER = {value!r}", encoding="utf-8")
        next(site.glob("*.dist-info")).rename(site / f"my_library-{len(value)}.0.dist-info")

    follows(project, install)
    assert project.json("compare", "mine-1", "mine-2")["edits"][0]["what"] == "the library my_library changed"


@pytest.mark.parametrize("query", ["'kb/facts.csv'", "f'kb/{name}.csv'", "str(Path('kb') / (name + '.csv'))"])
def test_a_file_that_a_native_library_reads(project, query):
    project.agent(
        f"import duckdb\nname = 'facts'\nreturn duckdb.read_csv({query}, header=True).fetchall()[0][0]"
    )
    follows(project, lambda value: project.write("kb/facts.csv", f"answer\n{value}\n"))


@pytest.mark.parametrize("name", [".prompt", "../../elsewhere/prompt.txt"])
def test_a_hidden_file_and_one_outside_the_project(project, name):
    project.agent(f"return Path({name!r}).read_text()")
    follows(project, lambda value: project.write(name, value))


@pytest.mark.parametrize(
    ("files", "command", "changed", "text"),
    [
        ({"run.sh": "cat prompt.txt"}, ["sh", "run.sh"], "prompt.txt", "{}"),
        ({"run.sh": ". ./lib/words.sh; echo $SAID"}, ["sh", "run.sh"], "lib/words.sh", "SAID={}"),
        ({"run.sh": "sh ./inner.sh", "inner.sh": 'cat "notes"/*'}, ["sh", "run.sh"], "notes/a.md", "{}"),
        ({"app/__init__.py": ""}, [sys.executable, "-B", "-m", "app"], "app/__main__.py", "print('{}')"),
        ({"Makefile": "all:\n\t@sh src/say.sh\n"}, ["make", "-s"], "src/say.sh", "echo {}"),
    ],
)
def test_a_file_that_a_command_reads(project, files, command, changed, text):
    for name, content in files.items():
        project.write(name, content)
    project.configure(variants={"mine": {"type": "command", "command": command}})
    follows(project, lambda value: project.write(changed, text.format(value)))


def test_a_command_s_prompt_that_is_edited_midway_stops_the_run(project):
    project.write("prompt.txt", "spam")
    project.write("run.sh", "grep -q 'message 3' && echo ham > prompt.txt; cat prompt.txt")
    project.configure(variants={"mine": {"type": "command", "command": ["sh", "run.sh"]}})
    report = project.run(concurrency=1)
    assert (report.cases.ok, report.errors[0].cause) == (2, "prompt.txt changed during the call")


@pytest.mark.parametrize(
    "body",
    [
        "return 'ham' if os.path.exists('override.md') else 'spam'",
        "return 'ham' if list(Path().glob('*.md')) else 'spam'",
    ],
)
def test_a_file_that_it_looks_for_and_that_comes_later(project, body):
    project.agent(body)
    path = project.folder / "override.md"
    follows(project, lambda value: path.touch() if value == "ham" else path.unlink(missing_ok=True))


def test_a_document_that_it_only_looks_for_may_change(project):
    project.agent("return str(os.path.exists('notes.md'))")
    project.write("notes.md", "a")
    first = answer_of(project)
    project.write("notes.md", "edited")
    assert answer_of(project) == first


def test_a_file_that_it_could_write_and_does_not(project):
    project.agent("return open('prompt.txt', 'r+').read()")
    follows(project, lambda value: project.write("prompt.txt", value))


def test_a_file_that_a_function_s_child_reads(project):
    project.agent("import subprocess\nreturn subprocess.check_output(['cat', 'prompt.txt'], text=True)")
    follows(project, lambda value: project.write("prompt.txt", value))


@pytest.mark.parametrize("kind", ["python", "command"])
def test_labels_checks_an_unread_document_and_its_own_log_call_nothing(project, kind):
    project.write("kb/used.md", "spam")
    project.write("run.sh", "# See README.md\necho call >> calls.log; cat kb/used.md")
    project.agent("return (Path('kb') / 'used.md').read_text()")
    project.configure(
        variants={"mine": PYTHON if kind == "python" else {"type": kind, "command": ["sh", "run.sh"]}}
    )
    documents = ("README.md", "kb/unread.md", "checks.py", "report.html", "calls.log")
    for name in documents:
        project.write(name, "")
    project.run()
    for name in documents[:-1]:
        project.write(name, "# edited")
    project.edit("labels.csv", "ham", "spam")
    project.configure(gates=["pass_rate >= 0.5"])
    assert (project.run().run.name, len(project.calls)) == ("mine-1", 10)


def test_a_service_with_no_version_is_asked_again_unless_only_the_grading_changed(
    project, model_server, monkeypatch
):
    def asked():
        before = len(model_server.requests)
        return project.run().run.name, len(model_server.requests) - before

    monkeypatch.setenv("SERVICE", f"{model_server.url}/staging")
    project.configure(variants={"mine": {"type": "http", "url": "${SERVICE}"}}, gates=["pass_rate >= 0.5"])
    model_server.script = lambda request: Say(status=400) if request.body["text"] == "message 1" else "spam"
    assert asked() == ("mine-1", 10)
    model_server.script = lambda request: "spam"
    assert (asked(), asked()) == (("mine-1", 1), ("mine-2", 10))
    project.edit("labels.csv", "ham", "spam")
    assert (asked(), asked()) == (("mine-2", 0), ("mine-3", 10))
    project.configure(variants={"mine": {"type": "http", "url": "${SERVICE}", "version": "2"}})
    assert (asked(), asked()) == (("mine-4", 10), ("mine-4", 0))
    monkeypatch.setenv("SERVICE", f"{model_server.url}/live")
    assert asked() == ("mine-5", 10)


def test_a_notebook_s_variable_and_an_object_in_its_module_but_not_that_object_s_counter(
    tmp_path, monkeypatch
):
    code = "class Settings:\n    model, calls = 'a', 0\nsettings = Settings()\n"
    code += "def call():\n    settings.calls += 1\n    return settings.model\n"
    (tmp_path / "my_settings_app.py").write_text(code, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    import os

    import my_settings_app

    def answer(text):
        return my_settings_app.call() + os.environ.get("SUFFIX", "")

    def answered():
        report = run(suite_of(answer))
        return report.run.name, report.to_pandas()["output"][0]

    assert answered() == answered() == ("mine-1", "a")
    my_settings_app.settings.model = "b"
    assert answered() == ("mine-2", "b")
    monkeypatch.setenv("SUFFIX", "!")
    assert answered() == ("mine-3", "b!")


ASKS_A_SERVICE = {
    "urllib": "import urllib.request as web\nweb.urlopen(URL + '/search', b'{}').read()",
    "httpx": "import httpx\nhttpx.post(URL + '/search', json={})",
    "a path like a model's": "import httpx\nhttpx.post(URL + '/generate', json={})",
    "aiohttp": "import aiohttp\nasync def ask():\n    async with aiohttp.ClientSession() as session:\n"
    "        await session.post(URL + '/search', json={})\nasyncio.run(ask())",
    "a thread": "import httpx, concurrent.futures as futures\n"
    "futures.ThreadPoolExecutor().submit(httpx.post, URL + '/search', json={}).result()",
    "a socket": "import socket\nsocket.create_connection(('127.0.0.1', int(URL.split(':')[2]))).close()",
    "a program": "import subprocess\nsubprocess.run(['echo', URL])",
}


@pytest.mark.parametrize("how", ASKS_A_SERVICE)
def test_a_function_that_calls_a_service_is_asked_again(project, model_server, how):
    project.cases(1)
    # The environment has the server's own address as a model's.
    url = model_server.url.replace("127.0.0.1", "localhost") if how == "a program" else model_server.url
    project.agent(f"URL = {url!r}\n{ASKS_A_SERVICE[how]}\nreturn 'spam'")
    assert [answer_of(project)[0] for _ in range(2)] == ["mine-1", "mine-2"]
    assert re.search(r"no `version`, and the service \S+ may have changed since mine-1", project.said[0])


@pytest.mark.slow
def test_a_changed_service_moves_the_score_and_the_model_is_not_paid_again(project, model_server):
    project.cases(1)
    project.agent(f"""
        import anthropic, httpx
        asked = [dict(role="user", content=text)]
        anthropic.Anthropic().messages.create(model="claude-haiku-4-5", max_tokens=9, messages=asked)
        return httpx.post("{model_server.url}/search", json={{}}).text.strip('"')
    """)
    for name, word in (("mine-1", "spam"), ("mine-2", "ham")):
        model_server.script = lambda request, word=word: word
        assert answer_of(project) == (name, word)
    assert [request.api == "http" for request in model_server.requests] == [False, True, True]
    project.edit("labels.csv", "spam", "ham")
    assert answer_of(project)[0] == "mine-2"
    project.configure(variants={"mine": PYTHON | {"version": "1"}})
    assert [answer_of(project)[0] for _ in range(2)] == ["mine-3", "mine-3"]


@pytest.mark.slow
def test_a_model_and_an_export_of_traces_are_no_services(project, model_server):
    project.cases(1)
    project.agent(f"""
        import anthropic, httpx, requests
        asked = dict(model="claude-haiku-4-5", max_tokens=9, messages=[dict(role="user", content=text)])
        anthropic.Anthropic().messages.create(**asked)
        asyncio.run(anthropic.AsyncAnthropic().messages.create(**asked))
        requests.post("{model_server.url}/v1/messages", json=asked)
        httpx.post("{model_server.url}/v1/traces", json={{}})
        return "spam"
    """)
    model_server.script = lambda request: "spam"
    assert answer_of(project) == answer_of(project) == ("mine-1", "spam")


@pytest.mark.parametrize(
    ("script", "second"),
    [
        ("index=https://search.invalid/docs", "mine-2"),
        ("index=$DATABASE_URL", "mine-2"),
        ("model=${OPENAI_BASE_URL:-https://gateway.invalid/v1}\n# See https://docs.invalid", "mine-1"),
    ],
)
def test_a_command_that_is_told_of_a_service_is_asked_again(project, monkeypatch, script, second):
    monkeypatch.setenv("DATABASE_URL", "postgresql://me:hunter2hunter2@db.invalid/shop")
    project.cases(1)
    project.write("run.sh", f"{script}\necho spam")
    project.configure(variants={"mine": {"type": "command", "command": ["sh", "run.sh"]}})
    assert [answer_of(project)[0] for _ in range(2)] == ["mine-1", second]
    assert "hunter2" not in project.said[0]


def test_a_command_with_a_provider_s_address_in_its_code_shows_no_whole_cost(project, model_server):
    project.cases(1)
    project.write(
        "ask.py",
        """
        import anthropic
        NEVER_CALLED = "https://api.openai.com/v1"
        asked = [dict(role="user", content="Is it spam?")]
        anthropic.Anthropic().messages.create(model="claude-haiku-4-5", max_tokens=9, messages=asked)
        print("spam")
        """,
    )
    project.configure(variants={"mine": {"type": "command", "command": [sys.executable, "ask.py"]}})
    model_server.script = lambda request: "spam"
    assert "names the address api.openai.com" in project.cli("run", "--max-cost", 1).output
    assert model_server.requests == []
    report = project.run()
    assert (report.cases.ok, report.cost.usd, len(model_server.requests)) == (1, None, 1)


def test_a_data_file_that_is_edited_midway_stops_the_run_and_stays_watched(project):
    project.write("facts.csv", "spam")
    project.write("run.sh", "grep -q 'message 3' && echo ham > facts.csv; cat facts.csv")
    project.configure(variants={"mine": {"type": "command", "command": ["sh", "run.sh"]}})
    report = project.run(concurrency=1)
    assert (report.cases.ok, report.errors[0].cause) == (2, "facts.csv changed during the call")
    assert answer_of(project) == ("mine-2", "ham")
