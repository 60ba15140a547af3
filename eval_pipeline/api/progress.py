"""A run's progress in a notebook."""

import sys
from typing import Any

from markupsafe import Markup

from eval_pipeline.pipeline.spending import Listener
from eval_pipeline.records.run import Halt, Purpose
from eval_pipeline.records.values import counted
from eval_pipeline.report.phrases import dollars
from eval_pipeline.running.runner import Progress

_WORK = {
    Purpose.JUDGES: "Checks",
    Purpose.TRIAGE: "Triage",
    Purpose.RECHECKS: "Rechecks",
    Purpose.REWRITER: "Rewriter",
}


def listener_here() -> Listener:
    """Returns a listener that shows a bar under the cell in a notebook, and elsewhere one that says
    nothing."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return NotebookListener() if hasattr(shell, "kernel") else Listener()


class NotebookListener(Listener):
    """Needs no widgets: it updates a plain display."""

    def __init__(self) -> None:
        self._progress: Progress | None = None
        self._display: Any = None
        self._text = ""

    def say(self, line: str) -> None:
        print(line, flush=True)

    def watch(self, purpose: Purpose, progress: Progress) -> None:
        parts = [f"{_WORK.get(purpose, 'Calls')}: {progress.done:,} of {progress.total:,}"]
        parts += [f"{progress.errored:,} errored"] if progress.errored else []
        parts += [dollars(progress.usd)] if progress.usd else []
        text = ", ".join(parts)
        if progress.stopping and progress.stopping.why is Halt.INTERRUPTED and progress.in_flight:
            text += f". Waiting for {counted(progress.in_flight, 'call')}. Interrupt again to leave at once."
        bar = Markup('<progress value="{}" max="{}"></progress> {}').format(
            progress.done, progress.total, text
        )
        shown = {"text/plain": text, "text/html": str(bar)}
        if progress is not self._progress:
            self._display = sys.modules["IPython.display"].display(shown, raw=True, display_id=True)
        elif text != self._text:
            self._display.update(shown, raw=True)
        self._progress, self._text = progress, text
