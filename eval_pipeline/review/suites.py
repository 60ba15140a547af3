"""The suites that one app serves, and the free runs that it has started."""

import json
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from eval_pipeline.defs.suite_states import suite_folders, with_regressions
from eval_pipeline.pipeline.filling import latest_results
from eval_pipeline.pipeline.model_notes import paid_parts
from eval_pipeline.records.problems import BadInput, Problem, suggest
from eval_pipeline.review.open_suite import OpenSuite
from eval_pipeline.store.database import open_store

_PROBLEMS_SHOWN = 8
_BAD_INPUT = 2
_FAULTS = (_BAD_INPUT, 3, 70)
"""The exit codes of a command that has said what went wrong."""


@dataclass
class StartedRun:
    variant: str
    process: "subprocess.Popen[str]"
    results_before: str | None
    """The variant's `latest_results` when it was started."""
    problem: str = ""
    """Why it ended with no report."""
    ended: float | None = None

    def wait(self) -> None:
        printed, said = self.process.communicate()
        if self.process.returncode == _BAD_INPUT and printed:
            problems = json.loads(printed)["problems"][:_PROBLEMS_SHOWN]
            self.problem = "\n".join(str(Problem(**problem)) for problem in problems)
        elif self.process.returncode in _FAULTS and not printed:
            # The lines before the last are its progress.
            self.problem = said.strip().rpartition("\n")[2]
        elif not printed:
            self.problem = "It was stopped."
        self.ended = time.time()


class Suites:
    """One suite, or those in a folder, where a new one appears without a restart."""

    def __init__(self, folder: Path, dagster: str | None = None, starts_runs: bool = False) -> None:
        """Raises `BadInput` if there is no suite. `dagster` is the address of its UI."""
        self.dagster, self.starts_runs = dagster and dagster.rstrip("/"), starts_runs
        self.started: dict[Path, StartedRun] = {}
        self._folder = (folder.parent if folder.is_file() else folder).expanduser().resolve()
        self._opened: dict[Path, OpenSuite] = {}
        self._lock = threading.Lock()
        self.is_one = suite_folders(self._folder)[0] == self._folder

    @property
    def opens_on_front_page(self) -> bool:
        return self.starts_runs or not self.is_one

    def all(self) -> list[OpenSuite]:
        # One suite is served even while its suite.yaml is away, as when an editor replaces it.
        folders = with_regressions(self._folder) if self.is_one else suite_folders(self._folder)
        return [self._opened.get(one) or self._opened.setdefault(one, OpenSuite(one)) for one in folders]

    def named(self, name: str) -> OpenSuite:
        """Returns the suite of that name, or with no name the one that the app was started on."""
        every = self.all()[:1] if self.is_one and not name else self.all()
        names = [opened.name for opened in every]
        found = [opened for opened, own in zip(every, names, strict=True) if name in ("", own)]
        if len(found) == 1:
            return found[0]
        if not name:
            raise BadInput("The address names no suite. Pick one on the front page.")
        if found:
            raise BadInput(f'Two suites are called "{name}". Give one of them another `name:`.')
        if self.is_one:
            raise BadInput(f"This app serves {names[0]}. Start `eval-pipeline review` on {name}.")
        raise BadInput(f'There is no suite "{name}" here. {suggest(name, names)}')

    def with_key(self, key: str) -> OpenSuite:
        """Finds a suite even while its suite.yaml cannot be read, so that no note is lost."""
        if opened := next((opened for opened in self.all() if opened.key == key), None):
            return opened
        raise BadInput("The app now serves another suite than this page shows. Reload the page.")

    def start(self, opened: OpenSuite, variant: str, fresh: bool = False) -> None:
        """Runs a variant as `eval-pipeline run` does, in the background, if nothing in that can cost
        money.
        """
        variants = opened.file.settings.variants
        if not self.starts_runs:
            raise BadInput("This app starts no run. Use `eval-pipeline run`, or `eval-pipeline ui`.")
        if variant not in variants:
            raise BadInput(f'{opened.name} has no variant "{variant}". {suggest(variant, variants)}')
        if paid := paid_parts(opened.file, variant):
            raise BadInput(f"That would pay for {' and '.join(paid)}. Start it in Dagster.")
        with self._lock:
            if (last := self.started.get(opened.folder)) and not last.ended:
                raise BadInput(f"{last.variant} is still running. Wait for it to end.")
            before = latest_results(open_store(), opened.name, variant)
            flags = [f"--variant={variant}", "--json", *["--fresh"] * fresh]
            process = subprocess.Popen(
                [sys.executable, "-m", "eval_pipeline", "run", str(opened.folder), *flags],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
            )
            self.started[opened.folder] = StartedRun(variant, process, before)
            threading.Thread(target=self.started[opened.folder].wait, daemon=True).start()

    def stop(self) -> None:
        """Interrupts the runs and the paid work that it started. What they have finished is kept."""
        for opened in list(self._opened.values()):
            if opened.paid_work:
                opened.paid_work.stop()
        for started in self.started.values():
            started.process.terminate()
