"""Dagster's code server, webserver and daemon over a folder of suites, reloaded when an edit changes them.

`dg dev` starts the same three, but would add 21 packages to ours, Dagster's cloud client among them. They
share the code server so that a reload reaches the daemon at once, and not up to a minute later.
"""

import contextlib
import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock, Timeout

from eval_pipeline.defs.dagster_runs import fail_dead_runs
from eval_pipeline.defs.instance import dagster_home, open_instance
from eval_pipeline.defs.names import naming_problems
from eval_pipeline.defs.partitions import sync_partitions
from eval_pipeline.defs.suite_states import read_state, suite_folders
from eval_pipeline.defs.unmarked import DAEMON_MODULE
from eval_pipeline.records.problems import BadInput
from eval_pipeline.store.database import open_store
from eval_pipeline.store.home import home
from eval_pipeline.suite.addresses import REVIEW_URL

_POLL_SECONDS = 2

_LOCATION = "eval_pipeline"
_GRACE_SECONDS = 10
_LAST_SECONDS = 60


@contextlib.contextmanager
def reserved(host: str, port: int) -> Iterator[None]:
    """Keeps out a second `ui`. Raises `BadInput` if there is one already, or the port is taken."""
    _require_free(host, port)
    lock = FileLock(home() / "locks" / "ui", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise BadInput(f"Another `ui` is running on {home()}. Use that one, or stop it first.") from None
    try:
        open_store()
        yield
    finally:
        lock.release()


def serve(folder: Path, host: str, port: int, review_url: str, say: Callable[[str], None]) -> int:
    """Runs until Ctrl-C or SIGTERM, or returns 1 if Dagster ends by itself."""
    with contextlib.ExitStack() as stack:
        loaded = _outline(folder)
        _prepare(folder)
        # A background job inherits an ignored SIGINT, and with that Dagster ignores SIGTERM too.
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        started = stack.enter_context(services(host, port, _environment(folder, review_url)))
        own = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        up = False
        while all(process.poll() is None for process in started):
            if not up:
                if up := _ask(own, port, "{ version }"):
                    say(f"Dagster is at http://{f'[{own}]' if ':' in own else own}:{port}. Ctrl-C stops it.")
            elif (now := _outline(folder)) != loaded:
                say("A suite has changed. Reloading the definitions.")
                _prepare(folder)
                loaded = now if _ask(own, port, "mutation { reloadWorkspace { __typename } }") else loaded
            time.sleep(_POLL_SECONDS)
        say("One of Dagster's processes has ended, so the others are stopped.")
        return 1


def _outline(folder: Path) -> list[Any]:
    """All that the definitions are built from."""
    try:
        states = [read_state(found) for found in suite_folders(folder)]
    except BadInput:
        return []
    return [(e.folder, e.file and e.file.settings, e.problems, e.versions, e.fingerprints) for e in states]


def _prepare(folder: Path) -> None:
    """Launch is disabled until there are partitions, so the first click must not wait for the sensor."""
    with contextlib.suppress(BadInput), open_instance() as instance:
        fail_dead_runs(instance)
        states = [read_state(found) for found in suite_folders(folder)]
        misnamed = naming_problems([state.file for state in states if state.file])
        for state in states:
            if state.suite and state.folder not in misnamed:
                sync_partitions(instance, state.suite)


def _environment(folder: Path, review_url: str) -> dict[str, str]:
    return {
        **os.environ,
        "DAGSTER_HOME": str(dagster_home()),
        "EVAL_PIPELINE_HOME": str(home()),
        "EVAL_PIPELINE_SUITES": str(folder.expanduser().resolve()),
        REVIEW_URL: review_url,
        # The instance in the user's own DAGSTER_HOME has telemetry on, unless its settings say otherwise.
        "DAGSTER_DISABLE_TELEMETRY": "1",
    }


def _ask(host: str, port: int, query: str) -> bool:
    """Whether our own webserver took a GraphQL request."""
    try:
        with contextlib.closing(http.client.HTTPConnection(host, port, timeout=300)) as connection:
            body, headers = json.dumps({"query": query}), {"Content-Type": "application/json"}
            connection.request("POST", "/graphql", body, headers)
            return connection.getresponse().status == 200
    except (OSError, http.client.HTTPException):
        return False


def _require_free(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise BadInput(
            f"Cannot listen on {host}:{port}: {cause}. Pick another --port or --dagster-host."
        ) from None


@contextlib.contextmanager
def services(host: str, port: int, environment: Mapping[str, str]) -> Iterator[list[psutil.Popen]]:
    """Starts them, and afterwards ends them with all that they started."""
    started: list[psutil.Popen] = []

    def start(*command: str) -> None:
        started.append(
            psutil.Popen([sys.executable, "-m", *command], env=environment, stdin=subprocess.DEVNULL)
        )

    with tempfile.TemporaryDirectory() as scratch:
        address = _address(Path(scratch))
        workspace = Path(scratch, "workspace.yaml")
        location = {"grpc_server": {**address, "location_name": _LOCATION}}
        workspace.write_text(json.dumps({"load_from": [location]}), encoding="utf-8")
        try:
            start(
                *("dagster", "code-server", "start", "--module-name=eval_pipeline.definitions"),
                *(f"--{key}={value}" for key, value in address.items()),
                *("--use-python-environment-entry-point", "--inject-env-vars-from-instance"),
                *(f"--location-name={_LOCATION}", "--log-level=warning"),
            )
            while started[0].poll() is None and not _listens(address):
                time.sleep(0.1)
            shared = f"--workspace={workspace}", "--log-level=warning"
            start(
                "dagster_webserver",
                f"--host={host}",
                f"--port={port}",
                *shared,
                "--dagster-log-level=warning",
            )
            start(DAEMON_MODULE, "run", *shared)
            yield started
        finally:
            _stop(started)


def _address(folder: Path) -> dict[str, Any]:
    if sys.platform != "win32":
        return {"socket": str(folder / "code")}
    with socket.create_server(("127.0.0.1", 0)) as free:
        return {"host": "127.0.0.1", "port": free.getsockname()[1]}


def _listens(address: Mapping[str, Any]) -> bool:
    if "socket" in address:
        return Path(address["socket"]).exists()
    with socket.socket() as probe:
        return probe.connect_ex((address["host"], address["port"])) == 0


def _stop(started: list[psutil.Popen]) -> None:
    family: list[psutil.Process] = [*started]
    for service in started:
        with contextlib.suppress(psutil.NoSuchProcess):
            family += service.children(recursive=True)
    try:
        # A terminal's Ctrl-C has reached them too, and a second signal would cut their shutdown short.
        for process in _left_after(family, _GRACE_SECONDS):
            with contextlib.suppress(psutil.NoSuchProcess, ProcessLookupError):
                # A variant's process has a group of its own, and is left to finish its call.
                if sys.platform == "win32" or os.getpgid(process.pid) == os.getpgrp():
                    process.terminate()
        _left_after(family, _LAST_SECONDS)
    finally:
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


def _left_after(processes: list[psutil.Process], seconds: float) -> list[psutil.Process]:
    """Waits, and returns the processes that have not ended by then.

    `psutil.wait_procs` would wait for one that nobody reaps.
    """

    def runs(process: psutil.Process) -> bool:
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    deadline = time.monotonic() + seconds
    while (left := list(filter(runs, processes))) and time.monotonic() < deadline:
        time.sleep(0.1)
    return left
