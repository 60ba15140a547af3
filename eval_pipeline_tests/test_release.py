"""The package as a user gets it: built, installed outside the checkout, and run."""

import ast
import contextlib
import http.client
import importlib.metadata
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import psutil
import pytest

from eval_pipeline_tests.support.live_dagster import eventually
from eval_pipeline_tests.support.servers import keep_bytecode, require

ROOT = Path(__file__).parents[1]
SOURCES = ["eval_pipeline", "data", "pyproject.toml", "README.md", "LICENSE", ".gitignore"]
LITTER = [
    "data/scam_checker/annotations.jsonl",
    "data/scam_checker/.env",
    "data/scam_checker/.eval-pipeline/store.db",
    "data/scam_checker/__pycache__/agent.cpython-311.pyc",
    "eval_pipeline/__pycache__/__init__.cpython-311.pyc",
]


def call(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def uv():
    found = shutil.which("uv", path=Path(sys.executable).parent) or shutil.which("uv")
    require(found, "uv")
    return found


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A git repository of today's sources, in which the examples have since been used."""
    folder = tmp_path_factory.mktemp("checkout")
    listed = call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", *SOURCES, cwd=ROOT)
    for name in filter(lambda name: (ROOT / name).is_file() and name not in LITTER, listed.split("\0")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    git = "git", "-c", "user.name=tester", "-c", "user.email=tester@example.com", "-c", "commit.gpgsign=false"
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Today's sources"]):
        call(*git, *arguments, cwd=folder)
    for name in LITTER:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    return folder


@pytest.fixture(scope="module")
def wheel(uv, checkout, tmp_path_factory):
    """Built from the source distribution, so that is tried too."""
    folder = tmp_path_factory.mktemp("dist")
    call(uv, "build", "--python", sys.executable, "--out-dir", folder, cwd=checkout)
    (built,) = folder.glob("*.whl")
    return built


def fetch(port, path, body=None):
    """The body of a good answer, or None."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=300)
    with contextlib.suppress(OSError), contextlib.closing(connection):
        connection.request("POST" if body else "GET", path, body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        return response.read().decode() if response.status == 200 else None


@contextlib.contextmanager
def serving(*command, cwd):
    """Gives the port, once the first page is served."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    process = psutil.Popen([*command, "--port", str(port)], cwd=cwd)
    try:
        eventually(lambda: process.poll() is not None or fetch(port, "/"))
        assert process.poll() is None
        yield port
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            for member in [process, *process.children(recursive=True)]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait()


@pytest.mark.slow
def test_the_wheel_has_the_package_and_the_examples_and_nothing_else(wheel, checkout):
    tracked = call("git", "ls-files", "eval_pipeline", "data", cwd=checkout).splitlines()
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert packed == {re.sub("^data/", "eval_pipeline/examples/", name) for name in tracked}


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout_init_run_review_and_ui_work(
    source, uv, request, tmp_path, monkeypatch
):
    for name in ("EVAL_PIPELINE_HOME", "PYTHONPATH"):
        monkeypatch.delenv(name, raising=False)
    keep_bytecode(monkeypatch)
    from_git = f"git+{request.getfixturevalue('checkout').as_uri()}"
    package = request.getfixturevalue("wheel") if source == "wheel" else from_git
    call(uv, "venv", "--python", sys.executable, "env", cwd=tmp_path)
    call(uv, "pip", "install", "--python", "env", "-c", ROOT / "constraints.txt", package, cwd=tmp_path)
    program = tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin") / "eval-pipeline"
    call(program, "init", "suites/scams", cwd=tmp_path)
    report = json.loads(call(program, "run", "suites/scams", "--json", cwd=tmp_path))
    assert report["cases"]["ok"] == 100
    first = report["ranking"][0]["mode"]
    call(program, "report", "suites/scams", "--html", "report.html", cwd=tmp_path)
    assert first in (tmp_path / "report.html").read_text(encoding="utf-8")
    with serving(program, "review", "suites/scams", cwd=tmp_path) as port:
        page = fetch(port, "/")
        assert first in page
        assert "{" in fetch(port, re.search(r'href="([^"]*review\.css[^"]*)"', page)[1])
    with serving(program, "ui", "suites", cwd=tmp_path) as port:
        query = json.dumps({"query": "{ assetNodes { assetKey { path } assetMaterializations { runId } } }"})

        def materialized():
            nodes = json.loads(fetch(port, "/graphql", query))["data"]["assetNodes"]
            return [node["assetKey"]["path"] for node in nodes if node["assetMaterializations"]]

        assert eventually(lambda: [report["suite"], report["variant"], "report"] in materialized())


def test_the_libraries_that_the_source_imports_are_the_declared_ones_and_have_floors():
    def named(text):
        return re.sub(r"[_.]", "-", re.match(r"[\w.-]+", text)[0].lower())

    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = [
        line
        for name in ("openai", "improve", "postgres", "celery")
        for line in project["optional-dependencies"][name]
    ]
    assert [line for line in project["dependencies"] + extras if ">=" not in line] == []
    modules = set()
    for path in (ROOT / "eval_pipeline").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules.update(alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                modules.add(node.module.partition(".")[0])
    owners = importlib.metadata.packages_distributions()
    imported = {named(owners.get(m, [m])[0]) for m in modules - sys.stdlib_module_names - {"eval_pipeline"}}
    required = set(map(named, project["dependencies"]))
    assert imported - required - set(map(named, extras)) == set()
    # One is started as a program, and the other gives zoneinfo its zones on Windows.
    assert required - imported == {"dagster-webserver", "tzdata"}
