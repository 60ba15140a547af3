"""The three processes of a Dagster deployment, on this machine: a code server, the webserver and the daemon.

`dg dev` starts the same three, but would add 21 packages to ours, Dagster's cloud client among them.
They share the code server so that a reload reaches the daemon at once, and not up to a minute later.
"""

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import psutil

from eval_pipeline.defs.unmarked import DAEMON_MODULE

_LOCATION = "eval_pipeline"
_GRACE_SECONDS = 10
_LAST_SECONDS = 60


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
    """Those that have not ended by then. `psutil.wait_procs` would wait for one that nobody reaps."""

    def runs(process: psutil.Process) -> bool:
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    deadline = time.monotonic() + seconds
    while (left := list(filter(runs, processes))) and time.monotonic() < deadline:
        time.sleep(0.1)
    return left
