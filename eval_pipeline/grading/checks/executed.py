"""The check that runs the output."""

import asyncio
import contextlib
import json
import os
import re
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, BinaryIO, Literal, Self

from pydantic import Field, model_validator

from eval_pipeline.grading.check import CostlyCheck, Grader, Item
from eval_pipeline.grading.checks.answers import no_answer, no_label
from eval_pipeline.grading.checks.functions import returned_grade
from eval_pipeline.grading.checks.matching import same, shown
from eval_pipeline.grading.checks.user_code import arguments_for, code_hash, pin_function
from eval_pipeline.models.concurrency import Concurrency
from eval_pipeline.records.grade import Grade
from eval_pipeline.records.problems import BadInput, CallError
from eval_pipeline.records.settings import MAY_HOLD_SECRETS
from eval_pipeline.records.values import as_text, excerpt
from eval_pipeline.records.words import split_command
from eval_pipeline.runtime.call_log import plain
from eval_pipeline.tables.structures import code_blocks
from eval_pipeline.variants.pool import WorkerPool
from eval_pipeline.variants.sources import source_files
from eval_pipeline.variants.variant import Setting

# What runs was written by a model, so it is not handed the keys in our environment.
_INHERITED = (
    "PATH",
    "HOME",
    "LANG",
    "LC_ALL",
    "TMPDIR",
    "TEMP",
    "TMP",
    "SYSTEMROOT",
    "PATHEXT",
    "USERPROFILE",
)
_SCRIPT = re.compile(r"(\{suite\}/|[\w.])[\w./-]*\.(py|sh|js|rb)")
_INDENT_MEANS_NOTHING = re.compile(
    r"sql\w*|json|js|javascript|ts|typescript|java|c|cpp|c\+\+|csharp|go|rust|php|ruby|r|lua|html|xml|css"
)

_KEPT_BYTES = 1 << 20


class Executed(CostlyCheck):
    """Passes when a command or a function runs the output in time, and accepts it. This is not a sandbox."""

    type: Literal["executed"]
    command: list[str] | str | None = None
    """A program and its arguments, run with no shell in an empty folder. Exit code 0 is a pass.

    The output is its standard input. `{file}` is a file that holds the output, `{case}` one with the case as
    JSON, `{suite}` the suite's folder and `{python}` this interpreter. A file of the suite needs no folder.
    """
    function: str | None = None
    """In place of `command`, a function like that of a `python` check. An exception in it is a fail."""
    got: str = "output"
    """An expression: the part of the output to run. Of text with a code block, the first block is run."""
    expected: str | None = None
    """An expression about the case: what the command must print, or the function return."""
    file: str = Field(default="output.txt", pattern=r"^\w[\w.-]*$")
    """The name of `{file}`."""
    env: Annotated[dict[str, str], MAY_HOLD_SECRETS] = Field(default_factory=dict)
    """The command's environment variables, besides basic ones such as PATH."""
    timeout: float = Field(default=10, gt=0)
    """Seconds until the output fails for not finishing."""
    watch: list[str] = Field(default_factory=list)
    """Globs of further files that it reads. A change to them, or to its source, grades again."""

    of_result = ("got",)
    of_case = ("expected",)
    reads_trace = True

    @model_validator(mode="after")
    def _has_one_runner(self) -> Self:
        if bool(self._words()) == bool(self.function):
            raise ValueError("give either `command` or `function`")
        return self

    def _words(self) -> list[str]:
        try:
            return split_command(self.command) if isinstance(self.command, str) else self.command or []
        except ValueError:
            raise ValueError("the command has a quote left open. Close it, or give a list of words") from None

    def _suite_file(self, folder: Path, word: str) -> Path | None:
        path = folder / word.removeprefix("{suite}/")
        try:
            return path if word != self.file and not Path(word).anchor and path.is_file() else None
        except (OSError, ValueError):
            return None

    def pin(self, folder: Path) -> dict[str, Any]:
        if self.function:
            return pin_function(folder, self.function, self.watch)
        # A missing script would exit non-zero, and every output would be blamed for it.
        for word in self._words()[:2]:
            if _SCRIPT.fullmatch(word) and word != self.file and not self._suite_file(folder, word):
                raise BadInput(f"command: there is no file {word}. Paths are relative to the suite's folder.")
        files = [file for word in self._words() if (file := self._suite_file(folder, word))]
        imported = [p for file in files if file.suffix == ".py" for p in source_files(folder, f"{file}:main")]
        return {"code": code_hash(folder, files + imported, self.watch)}

    def question(self, item: Item) -> Any:
        got, expected = item.values["got"], plain(item.values.get("expected"))
        if self.expected is not None and expected is None:
            return no_label(self.expected)
        if got is None or got == "":
            return no_answer(self.got)
        output = _code(got) if isinstance(got, str) else plain(got)
        terms = {"expected": expected, "timeout": self.timeout}
        if self.function:
            asked = arguments_for(self.function, item, {"output": output})
            return asked if isinstance(asked, Grade) else asked | terms
        reads_case = any("{case}" in word for word in self._words())
        case = plain(item.case.row | item.case.inputs) if reads_case else None
        command = {"command": self._words(), "file": self.file, "env": self.env, **item.pinned}
        files = item.case.input_hash if reads_case and item.case.paths else None
        return {**command, **terms, "output": as_text(output), "case": case, "files": files}

    @asynccontextmanager
    async def open(self, setting: Setting) -> AsyncIterator[Grader]:
        # More at once than there are cores would spend one output's time limit on the others.
        size = min(setting.concurrency.limit(in_flight=0, finished=0), os.cpu_count() or 1)
        if self.function:
            async with WorkerPool(replace(setting, concurrency=Concurrency(size)), [self.function]) as pool:
                yield lambda question: self._call(pool, question)
            return
        slots = asyncio.Semaphore(size)

        async def grader(question: Any) -> Grade:
            async with slots:
                return await self._run(setting.folder.resolve(), question)

        yield grader

    async def _call(self, pool: WorkerPool, question: dict[str, Any]) -> Grade:
        try:
            answer = await pool.call(question["function"], question["arguments"], timeout=self.timeout)
        except CallError as error:
            if error.cause.startswith("timed out"):
                return self._too_slow()
            if error.partial is None and not error.cause.startswith("the worker process died"):
                raise
            return Grade.failed(error.cause, "failed when run")
        if question["expected"] is not None:
            return _compared("returned", answer.output, question["expected"])
        return returned_grade(answer.output, question["function"])

    async def _run(self, folder: Path, question: dict[str, Any]) -> Grade:
        with TemporaryDirectory(prefix="eval-pipeline-", ignore_cleanup_errors=True) as scratch:
            file, case = Path(scratch, self.file), Path(scratch, ".case.json")
            file.write_bytes(question["output"].encode())
            case.write_text(json.dumps(question["case"]), encoding="utf-8")
            places = {"file": file, "case": case, "suite": folder, "python": sys.executable}
            command = [
                str(self._suite_file(folder, word) or "")
                or re.sub(r"\{(file|case|suite|python)\}", lambda match: str(places[match[1]]), word)
                for word in self._words()
            ]
            env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
            with file.open("rb") as stdin:
                ended = await run(
                    command, stdin, Path(scratch), {**env, "PYTHONUTF8": "1", **self.env}, self.timeout
                )
        if ended.code is None:
            return self._too_slow()
        if ended.code:
            lines = (ended.stderr.strip() or ended.stdout.strip()).replace(scratch + os.sep, "").splitlines()
            said = f": {excerpt(lines[-1], 300)}" if lines else ""
            return Grade.failed(f"exit code {ended.code}{said}", "failed when run")
        if question["expected"] is not None:
            return _compared("printed", ended.stdout.strip(), question["expected"])
        return Grade.passed()

    def _too_slow(self) -> Grade:
        return Grade.failed(f"did not finish in {self.timeout:g} s", "ran out of time")


def _code(text: str) -> str:
    """The first code block, or else the text. Verdicts are stored under it, so it is changed only at need."""
    for block in code_blocks(text):
        return block.written if _INDENT_MEANS_NOTHING.fullmatch(block.language) else block.code
    return text


def _compared(verb: str, got: Any, expected: Any) -> Grade:
    if same(got, expected):
        return Grade.passed()
    return Grade.failed(f"{verb} {shown(got)}, expected {shown(expected)}", "wrong result when run")


@dataclass(frozen=True, slots=True)
class Ended:
    """How a command ended, with the last megabyte of each stream."""

    code: int | None
    """None when it ran out of time."""
    stdout: str
    stderr: str


class _Listener(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.streams = {1: bytearray(), 2: bytearray()}
        self.exited, self.closed = asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        self.streams[fd] += data if isinstance(data, bytes) else data.encode()
        del self.streams[fd][:-_KEPT_BYTES]

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()


async def run(
    command: list[str], stdin: BinaryIO, folder: Path, env: dict[str, str], timeout: float
) -> Ended:
    """Runs the command, then ends whatever it left running. Raises `CallError` if it cannot start."""
    try:
        process, output = await asyncio.get_running_loop().subprocess_exec(
            _Listener, *command, stdin=stdin, cwd=folder, env=env, start_new_session=sys.platform != "win32"
        )
    except (OSError, ValueError) as error:
        raise CallError(f"cannot start {command[0]}: {getattr(error, 'strerror', error)}") from None
    try:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(output.exited.wait(), timeout)
        code = process.get_returncode()
    finally:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if sys.platform == "win32":
                process.kill()
            else:
                os.killpg(process.get_pid(), signal.SIGKILL)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(output.closed.wait(), 2)
        process.close()
    stdout, stderr = (data.decode(errors="replace").replace("\r\n", "\n") for data in output.streams.values())
    return Ended(code, stdout, stderr)
