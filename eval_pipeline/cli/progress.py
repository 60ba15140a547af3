"""A run's progress in the terminal."""

import time

from rich import progress as bars

from eval_pipeline.cli.output import console, say
from eval_pipeline.pipeline.spending import Listener
from eval_pipeline.records.run import Halt, Purpose
from eval_pipeline.records.values import abridged, counted
from eval_pipeline.report.phrases import dollars
from eval_pipeline.running.runner import Progress

_SECONDS_A_LINE = 10


class TerminalListener(Listener):
    """A bar on a terminal, and a line in a log ever more seldom, so that a day's run prints about 40."""

    def __init__(self) -> None:
        self._bar = bars.Progress(
            bars.TextColumn("{task.description}"),
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TimeRemainingColumn(),
            bars.TextColumn("{task.fields[notes]}"),
            console=console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._shown: tuple[Progress, bars.TaskID] | None = None
        self._started = self._last_line = time.monotonic()
        self._told_of_interrupt = False

    def say(self, line: str) -> None:
        self.close()
        say(abridged(line, 1_000))

    def watch(self, purpose: Purpose, progress: Progress) -> None:
        if progress.stopping and progress.stopping.why is Halt.INTERRUPTED and not self._told_of_interrupt:
            self._told_of_interrupt = True
            self.say(
                f"Waiting for {counted(progress.in_flight, 'call')} in flight. Ctrl-C again leaves at once."
            )
        notes = (f" {progress.errored} errored" if progress.errored else "") + (
            f" {dollars(progress.usd)}" if progress.usd else ""
        )
        if self._bar.console.is_terminal:
            if not self._shown or self._shown[0] is not progress:
                self.close()
                self._bar.start()
                self._shown = progress, self._bar.add_task(purpose, total=progress.total, notes=notes)
            self._bar.update(self._shown[1], completed=progress.done, notes=notes, refresh=True)
        elif time.monotonic() - self._last_line > max(_SECONDS_A_LINE, (self._last_line - self._started) / 4):
            self._last_line = time.monotonic()
            say(f"{purpose}: {progress.done}/{progress.total}{notes}")

    def close(self) -> None:
        if self._shown:
            self._bar.stop()
            self._bar.remove_task(self._shown[1])
            self._shown = None
