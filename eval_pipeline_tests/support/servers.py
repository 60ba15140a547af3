"""PostgreSQL and Redis of the tests' own, started by the script that users get."""

import contextlib
import importlib.util
import os
import shutil
import tempfile
from pathlib import Path

import pytest


def require(found, what):
    """A developer may lack a server or a tool, but CI may not."""
    if not found:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")


def keep_bytecode(monkeypatch):
    """For an environment that uv made, which has none. Each process would compile all that it imports."""
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)


@contextlib.contextmanager
def new_cluster(programs, modules):
    """Nothing is started yet. On the way out all is stopped and deleted."""
    require(os.name == "posix", "Linux or macOS")
    from deploy.cluster import Cluster, program

    for name in programs:
        require(program(name), name)
    for name in modules:
        require(importlib.util.find_spec(name), name)
    # As root, PostgreSQL runs as another user, who cannot enter pytest's folders.
    folder = Path(tempfile.mkdtemp(prefix="eval-pipeline-cluster-"))
    folder.chmod(0o755)
    try:
        yield Cluster(folder)
    finally:
        Cluster(folder).stop()
        shutil.rmtree(folder)


@contextlib.contextmanager
def postgres_server():
    with new_cluster(["postgres"], ["psycopg2"]) as cluster:
        cluster.start_postgres()
        yield cluster
