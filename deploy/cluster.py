"""Starts and stops a whole cluster on loopback: PostgreSQL, Redis, Celery workers, Dagster's UI and daemon.

Run it with the Python that has eval-pipeline and its `postgres` and `celery` extras. See docs/cluster.md.
"""

import contextlib
import json
import os
import pwd
import secrets
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click
import psutil

_PATIENCE_SECONDS = 300
_PYTHON = (sys.executable, "-m")
# A fresh process for each Dagster run reads today's suite, and a busy worker must reserve no second run.
_WORKER = "celery -A dagster_celery.app worker --concurrency 1 --max-tasks-per-child 1 --disable-prefetch"


def program(name: str) -> str | None:
    """From PATH, or else from Debian's newest PostgreSQL, whose servers are not on it."""
    debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), key=lambda path: float(path.parts[-3]))
    return shutil.which(name) or (str(debian[-1]) if debian else None)


class Cluster:
    """All its state is in `folder`: data, logs, ports, the password, and which processes it started."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self._file = self.folder / "cluster.json"
        self.state: dict[str, Any] = {"password": secrets.token_hex(16), "ports": {}, "processes": {}}
        if self._file.exists():
            self.state = json.loads(self._file.read_bytes())

    def database(self, name: str) -> str:
        return f"postgresql://postgres:{self.state['password']}@127.0.0.1:{self._port('postgres')}/{name}"

    @property
    def environment(self) -> dict[str, str]:
        redis = f"redis://:{self.state['password']}@127.0.0.1:{self._port('redis')}"
        return {
            "EVAL_PIPELINE_DB": self.database("eval_pipeline"),
            "EVAL_PIPELINE_DAGSTER_URL": f"http://127.0.0.1:{self._port('ui')}",
            "DAGSTER_HOME": str(self.folder / "dagster"),
            # SQLAlchemy's default driver is not the one that dagster-postgres installs.
            "DAGSTER_POSTGRES_URL": self.database("dagster").replace("://", "+psycopg2://"),
            "CELERY_BROKER_URL": f"{redis}/0",
            "CELERY_RESULT_BACKEND": f"{redis}/1",
        }

    def start(self, suites: Path, workers: int) -> None:
        """Starts whatever is not running, and returns when it all answers."""
        self.start_postgres()
        for name in ("eval_pipeline", "dagster"):
            self.create_database(name)
        settings = f"bind 127.0.0.1\nport {self._port('redis')}\nrequirepass {self.state['password']}\n"
        self._write_private(self.folder / "redis.conf", f"{settings}appendonly yes\n")
        self._spawn("redis", [_required("redis-server"), "redis.conf"], cwd=self.folder)
        self._await("redis", lambda: self._listening("redis"))
        (self.folder / "dagster").mkdir(exist_ok=True)
        shutil.copy(Path(__file__).with_name("dagster.yaml"), self.folder / "dagster")
        shared = {**os.environ, **self.environment, "EVAL_PIPELINE_SUITES": str(suites.resolve())}
        own = {"ui": [*_PYTHON, "eval_pipeline", "ui", "--port", str(self._port("ui"))]}
        for name in (f"worker-{number + 1}" for number in range(workers)):
            own[name] = [*_PYTHON, *_WORKER.split(), "--hostname", f"{name}@%h", "--loglevel", "info"]
        for name, command in own.items():
            # A home for each, since on machines of their own they would share no disk.
            self._spawn(name, command, env=shared | {"EVAL_PIPELINE_HOME": str(self.folder / name)})
        for name in own:
            ready = b"Dagster is at" if name == "ui" else b" ready."
            self._await(name, lambda name=name, ready=ready: ready in self.log(name).read_bytes())

    def start_postgres(self) -> None:
        data, user = self.folder / "postgres", _postgres_user()
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / ".gitignore").write_text("*\n", encoding="utf-8")
        port = self._port("postgres")
        if not (data / "PG_VERSION").exists():
            self._create_data(data, user)
        options = ["-D", str(data), "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        self._spawn("postgres", [_required("postgres"), *options], cwd="/", **user)
        ask = [_required("pg_isready"), "--quiet", "-h", "127.0.0.1", "-p", str(port), "-U", "postgres"]
        self._await("postgres", lambda: subprocess.run(ask).returncode == 0)

    def create_database(self, name: str) -> str:
        """Returns its URL."""
        import psycopg2

        with contextlib.closing(psycopg2.connect(self.database("postgres"))) as connection:
            connection.autocommit = True
            with contextlib.suppress(psycopg2.errors.DuplicateDatabase):
                connection.cursor().execute(f"CREATE DATABASE {name}")
        return self.database(name)

    def stop(self) -> None:
        """Calls in flight are given time to finish. The data stays."""
        servers = ["redis", "postgres"]
        others = [name for name in self.state["processes"] if name not in servers]
        running = [found for found in map(self.process, others) if found]
        # Celery's own shutdown would wait for the end of a whole Dagster run.
        tasks = [
            task for name in others if name != "ui" and (p := self.process(name)) for task in p.children()
        ]
        _end([*running, *tasks], signal.SIGTERM)
        # SIGINT is PostgreSQL's fast shutdown, which waits for no client.
        _end([found for found in map(self.process, servers) if found], signal.SIGINT)

    def process(self, name: str) -> psutil.Process | None:
        """None unless the very process that was started under this name is running."""
        if name in self.state["processes"]:
            pid, since_boot = self.state["processes"][name]
            with contextlib.suppress(psutil.NoSuchProcess):
                process = psutil.Process(pid)
                if abs(_since_boot(process) - since_boot) < 2 and _running(process):
                    return process
        return None

    def log(self, name: str) -> Path:
        return self.folder / f"{name}.log"

    def _create_data(self, data: Path, user: dict[str, Any]) -> None:
        password = self.folder / "password"
        data.mkdir(mode=0o700, exist_ok=True)
        self._write_private(password, self.state["password"])
        for path in (data, password) if user else ():
            os.chown(path, user["user"], user["group"])
        options = ["-U", "postgres", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "--pwfile", password]
        done = subprocess.run([_required("initdb"), *options, data], capture_output=True, cwd="/", **user)
        password.unlink()
        if done.returncode:
            advice = "As root, PostgreSQL runs as another user: give a --state that it can reach." * bool(
                user
            )
            raise click.ClickException(done.stderr.decode(errors="replace") + advice)

    def _port(self, name: str) -> int:
        """A free one at first, and the same ever after."""
        while name not in self.state["ports"]:
            with socket.create_server(("127.0.0.1", 0)) as free:
                if (port := free.getsockname()[1]) not in self.state["ports"].values():
                    self.state["ports"][name] = port
                    self._write_private(self._file, json.dumps(self.state))
        return int(self.state["ports"][name])

    def _spawn(self, name: str, command: Sequence[str], **options: Any) -> None:
        if self.process(name):
            return
        with self.log(name).open("wb") as log:
            process = psutil.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True, **options
            )
        self.state["processes"][name] = process.pid, _since_boot(process)
        self._write_private(self._file, json.dumps(self.state))

    def _await(self, name: str, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self.process(name) and time.monotonic() < deadline:
            if ready():
                return
            time.sleep(0.2)
        said = self.log(name).read_text(encoding="utf-8", errors="replace")[-2000:]
        raise click.ClickException(f"{name} did not start. The end of {self.log(name)}:\n{said}")

    def _listening(self, name: str) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port(name))) == 0

    def _write_private(self, path: Path, text: str) -> None:
        path.touch(mode=0o600)
        path.write_text(text, encoding="utf-8")


def _required(name: str) -> str:
    if found := program(name):
        return found
    raise click.ClickException(f"{name} is not on PATH. Install the packages postgresql and redis-server.")


def _postgres_user() -> dict[str, Any]:
    """`subprocess`'s options for a program that refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    user = pwd.getpwnam("postgres" if any(u.pw_name == "postgres" for u in pwd.getpwall()) else "nobody")
    return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}


def _since_boot(process: psutil.Process) -> float:
    return process.create_time() - psutil.boot_time()


def _running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _end(processes: Sequence[psutil.Process], number: int) -> None:
    family = set(processes)
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            family.update(process.children(recursive=True))
            process.send_signal(number)
    deadline = time.monotonic() + 60
    while any(map(_running, processes)) and time.monotonic() < deadline:
        time.sleep(0.1)
    for process in family:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


@click.group(help=__doc__)
@click.option(
    "--state",
    type=click.Path(file_okay=False, path_type=Path),
    default=".eval-pipeline/cluster",
    envvar="EVAL_PIPELINE_CLUSTER",
    show_default=True,
    show_envvar=True,
    help="The folder for the cluster's data and logs.",
)
@click.pass_context
def main(context: click.Context, state: Path) -> None:
    context.obj = Cluster(state)
    if context.invoked_subcommand != "start" and not context.obj.state["processes"]:
        raise click.ClickException(f"No cluster was started in {state}. Start one, or give its --state.")


@main.command()
@click.argument("suites", type=click.Path(exists=True, file_okay=False, path_type=Path), default="data")
@click.option("--workers", type=click.IntRange(1), default=2, show_default=True)
@click.pass_obj
def start(cluster: Cluster, suites: Path, workers: int) -> None:
    """Start whatever is not running, over the suites in SUITES."""
    cluster.start(suites, workers)
    url = cluster.environment["EVAL_PIPELINE_DAGSTER_URL"]
    click.echo(f"Dagster is at {url}. The logs are in {cluster.folder}.")


@main.command()
@click.pass_obj
def env(cluster: Cluster) -> None:
    """Print the variables that point eval-pipeline at the cluster, for a shell's `eval`."""
    for name, value in cluster.environment.items():
        click.echo(f"export {name}={shlex.quote(value)}")


@main.command()
@click.pass_obj
def status(cluster: Cluster) -> None:
    """List the processes."""
    for name in cluster.state["processes"]:
        click.echo(f"{name}: {f'pid {found.pid}' if (found := cluster.process(name)) else 'stopped'}")


@main.command()
@click.pass_obj
def stop(cluster: Cluster) -> None:
    """Stop all that `start` started. The data stays."""
    cluster.stop()


if __name__ == "__main__":
    main()
