"""The `command` variant."""

import asyncio
import contextlib
import json
import os
import re
import shutil
import signal
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from eval_pipeline.models.recorder import Recordings
from eval_pipeline.records.problems import CallError, Fatal
from eval_pipeline.records.result import Answer, Usage
from eval_pipeline.records.values import excerpt, json_in
from eval_pipeline.records.words import split_command
from eval_pipeline.runtime import secrets
from eval_pipeline.variants.call_requests import CallRequests
from eval_pipeline.variants.charges import Charges
from eval_pipeline.variants.envelope import reports_in
from eval_pipeline.variants.external import ExternalVariant, expanded
from eval_pipeline.variants.gateway import Gateway, Sender
from eval_pipeline.variants.sources import source_files
from eval_pipeline.variants.variant import Caller, Setting

_MODEL = re.compile(r"\{\{\s*model\s*\}\}")
_SHELL_WORDS = {"|", "||", "&&", ";", "<", ">", ">>", "2>", "2>&1"}
_KEPT_STDERR = 4000


class CommandVariant(ExternalVariant):
    """Runs a program for each case, with no shell: the inputs as JSON on stdin, the answer on stdout."""

    type: Literal["command"]
    command: list[str] | str
    """The program and its arguments, such as `[node, agent.js]`. `{{ model }}` in one stands for `model`."""
    workdir: str = "."
    """The command's working folder."""
    env: dict[str, str] = Field(default_factory=dict)
    """Added to its environment. `${NAME}` reads a variable of yours."""

    def problems(self, folder: Path, inputs: list[str]) -> list[tuple[str, str]]:
        found = super().problems(folder, inputs)
        if not (folder / self.workdir).is_dir():
            return [
                *found,
                ("workdir", f"there is no folder {self.workdir}. Paths are relative to the suite."),
            ]
        if problem := self._command_problem(folder):
            found.append(("command", problem))
        return found

    def files(self, folder: Path) -> list[Path]:
        """The files that it names by a relative path, and what a Python script among them imports."""
        workdir = folder / self.workdir
        words = [word for word in self.program() if not Path(word).is_absolute()]
        # `os.path` takes an argument that is too long for a path, where `Path.is_file` raises.
        named = [workdir / word for word in words if os.path.isfile(workdir / word)]  # noqa: PTH113
        scripts = [path for path in named if path.suffix == ".py"]
        imported = [file for path in scripts for file in source_files(folder, f"{path}:main", workdir)]
        return named + imported + super().files(folder)

    @asynccontextmanager
    async def open(self, setting: Setting) -> AsyncIterator[Caller]:
        program, *arguments = self.program()
        words = [self._executable(setting.folder) or program, *arguments]
        env = {name: expanded(value) for name, value in self.env.items()}
        secrets.register_environment(env)
        secrets.register_variable("command", " ".join(arguments))
        workdir, environment = setting.folder / self.workdir, {**os.environ, **env}
        charges, gateway = Charges(setting, self.max_cost_per_call, is_variant=True), Gateway(setting.words)
        charges.reaches_out, bypassed = True, gateway.bypassed_by(environment)
        bypassed = [f"{name}, which is not set here" for name in bypassed]
        setting.concurrency.runs_users_code()
        if surroundings := setting.surroundings:
            charges.note_services(surroundings.services_of_a_program(env))
            bypassed += [f"the address {host}" for host in surroundings.fixed_providers(environment)]

        async def run(given: bytes, requests: CallRequests) -> Answer:
            sender = Sender(gateway)
            sender.call, place = (
                requests,
                {"cwd": workdir, "env": environment | sender.environment(environment)},
            )
            try:
                answer = await self._run(words, place, given, requests)
                may_be_partial = (
                    bypassed and requests.seen and not answer.usage and self.max_cost_per_call != 0
                )
                return replace(answer, usage=[Usage()]) if may_be_partial else answer
            finally:
                await sender.end_call()
                sender.close()

        async def send(values: dict[str, Any], recordings: Recordings) -> Answer:
            return await charges.paid(
                partial(run, json.dumps(values, default=str).encode() + b"\n"), recordings
            )

        try:
            if bypassed and setting.budget.is_explicit and self.max_cost_per_call is None:
                raise Fatal(
                    f"The command names {bypassed[0]}, so its requests may go unseen "
                    "and max_cost cannot be kept. Put the address in the variant's `env`, or give it "
                    "`max_cost_per_call`."
                )
            async with self._calling(setting, send) as caller:
                yield caller
        finally:
            await gateway.close()

    async def _run(
        self, words: list[str], place: dict[str, Any], given: bytes, requests: CallRequests
    ) -> Answer:
        started, pipe = time.perf_counter(), asyncio.subprocess.PIPE
        try:
            process = await asyncio.create_subprocess_exec(
                *words,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                # Ctrl-C must reach the runner alone, which then waits for the calls in flight.
                start_new_session=sys.platform != "win32",
                creationflags=0x200 if sys.platform == "win32" else 0,
                **place,
            )
        except OSError as error:
            raise Fatal(
                f"Cannot start {words[0]}: {error.strerror}. Check the variant's `command`."
            ) from None
        try:
            async with requests.time_limit(self.timeout):
                printed, logged = await process.communicate(given)
        except BaseException:
            await _end(process)
            raise
        stdout, stderr = printed.decode("utf-8-sig", "replace"), logged.decode(errors="replace").strip()
        if code := process.returncode:
            how = f"signal {-code}" if code < 0 else f"exit code {code}"
            last_words = f": {excerpt(stderr.splitlines()[-1], 200)}" if stderr else ""
            raise CallError(
                f"the command ended with {how}{last_words}",
                stderr[-_KEPT_STDERR:] or None,
                reports_in(json_in(stdout), self.model),
            )
        if not stdout.strip():
            raise CallError("the command printed no answer on stdout", stderr[-_KEPT_STDERR:] or None)
        return self._read(stdout, started)

    def program(self) -> list[str]:
        if isinstance(self.command, list):
            words = self.command
        else:
            words = split_command(_MODEL.sub("{{model}}", self.command))
        return [_MODEL.sub(lambda _: self.model or "", word) if self.model else word for word in words]

    def _executable(self, folder: Path) -> str | None:
        name = self.program()[0]
        return shutil.which((folder / self.workdir / name).absolute()) or shutil.which(name)

    def _command_problem(self, folder: Path) -> str | None:
        try:
            words = self.program()
        except ValueError:
            return "a quotation mark is not closed. Close it, or write the command as a list."
        if not words:
            return "it is empty. Name a program, as in [node, agent.js]."
        if isinstance(self.command, str) and (operators := _SHELL_WORDS & set(words)):
            return f'"{min(operators)}" needs a shell, and none is used. Put the command in a script.'
        if any(_MODEL.search(word) for word in words):
            return "it uses {{ model }}, so give the variant a `model:`."
        if any(re.search(r"\{\{\s*\w+\s*\}\}", word) for word in words):
            return "inputs cannot be put in arguments. The program reads them as JSON from stdin."
        if not self._executable(folder):
            return f"there is no program {words[0]}. Give its path from the suite, and make it executable."
        return None


async def _end(process: asyncio.subprocess.Process) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
    # A child that has left the process group can keep the pipes open for ever.
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(process.wait(), 2)
