"""The work of a paid button, which runs in the background so that people can watch it and stop it."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from eval_pipeline.models.retries import on_fault
from eval_pipeline.pipeline.spending import Listener
from eval_pipeline.records.problems import BadInput, Fatal
from eval_pipeline.records.run import Purpose
from eval_pipeline.records.values import excerpt
from eval_pipeline.running.runner import Progress
from eval_pipeline.runtime.secrets import redact_error

_STOPPED = "Stopped. The answers that had arrived are kept, and are not paid for again."


class _StopAsked(Exception):
    """Raised while the runner is watched, which makes it send nothing more."""


@dataclass(frozen=True)
class Ending:
    message: str
    succeeded: bool = False


class PaidWork(Listener):
    def __init__(self, title: str, work: Callable[[Listener], str], back: str, then: str) -> None:
        """`work` returns a sentence on what it did. `back` is the address of the button's page, and `then`
        that of the result."""
        self.title, self.back, self.then, self._work = title, back, then, work
        self.progress: Progress | None = None
        self.fault = ""
        """Why an attempt last failed."""
        self.is_stopping = False
        self.ending: Ending | None = None
        self.is_seen = False
        """Whether somebody has been shown its ending."""

    def start(self) -> None:
        threading.Thread(target=self._run, daemon=True).start()

    def stop(self) -> None:
        """Sends no further call. Those in flight are waited for, since they are paid for."""
        self.is_stopping = True

    def watch(self, purpose: Purpose, progress: Progress) -> None:
        self.progress = progress
        if self.is_stopping:
            raise _StopAsked

    def _run(self) -> None:
        on_fault.set(self._note_fault)
        try:
            self.ending = Ending(self._work(self), succeeded=True)
        except _StopAsked:
            self.ending = Ending(_STOPPED)
        except (BadInput, Fatal) as error:
            self.ending = Ending(str(error))
        except Exception as error:
            self.ending = Ending(
                redact_error(f"eval-pipeline itself failed: {type(error).__name__}: {error}")
            )
            raise

    def _note_fault(self, cause: str) -> None:
        self.fault = excerpt(redact_error(cause), 400)
