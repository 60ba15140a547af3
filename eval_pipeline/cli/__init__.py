"""The command line. Each verb is the function `command` in the file of its name."""

import atexit
import errno
import gc
import io
import os
import sys
import traceback
from functools import cache
from importlib import import_module
from typing import Any

import click

from eval_pipeline.cli.repeated_flags import warn_of_repeats
from eval_pipeline.records.problems import BadInput, suggest

# Listed here so that `--help` loads none of them.
GROUPS = {
    "The usual loop": {
        "init": "Write a suite around your labelled file or logs, or an example.",
        "run": "Run and grade your system, and say what to fix first.",
        "review": "Read the failures in a browser, and name their causes.",
        "brief": "Print what you, or a coding agent, need to fix the top one.",
        "verify": "Run today's system, and say whether the fix worked.",
    },
    "Get cases in": {
        "import": "Do what init does, and always read the file as a log.",
        "check": "Validate suite.yaml and the labels, all problems at once.",
        "scrub": "Copy the labels without personal data and secrets.",
    },
    "Read results": {
        "report": "Show a stored run's report.",
        "failures": "Show a stored run's failures.",
        "runs": "List a suite's runs, or prune them.",
        "compare": "Compare runs, case by case.",
        "sql": "Query cases, runs, results, grades, failures and annotations.",
        "export": "Write a run's results to a file.",
    },
    "Name causes, and trust judges": {
        "annotate": "Record a mode or a note for some cases.",
        "annotations": "Move notes and decisions to a spreadsheet, or back.",
        "judge": "Turn a mode and people's decisions into a judge, and measure it.",
        "audit": "Grade what a judge read, to measure and correct it.",
    },
    "Automate and share": {
        "improve": "Have a model rewrite the prompt, and verify the best rewrite.",
        "skill": "Write the skill that teaches a coding agent to use all this.",
        "ui": "Serve a folder of suites: a front page, the review app and Dagster.",
        "pin": "Write a run as a small baseline file, to commit.",
        "pack": "Write a whole run to one file.",
        "unpack": "Add a packed run to the store.",
        "schema": "Print the JSON Schema of suite.yaml.",
    },
}
VERBS = {verb: summary for group in GROUPS.values() for verb, summary in group.items()}
_BLAS_THREADS = "OPENBLAS_NUM_THREADS"


class Verbs(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(VERBS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in VERBS:
            ctx.fail(f'There is no command "{cmd_name}". {suggest(cmd_name, VERBS)}')
        collect_garbage_seldom()
        _load_numpy_on_one_thread()
        module = import_module(f"eval_pipeline.cli.{'import_' if cmd_name == 'import' else cmd_name}")
        command: click.Command = module.command
        for option in command.params:
            if isinstance(option.type, type(click.INT) | type(click.FLOAT)):
                option.callback = option.callback or _refuse_absurd
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, arguments = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            warn_of_repeats(command, arguments, ctx)
        return name, command, arguments

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, verbs in GROUPS.items():
            with formatter.section(title):
                formatter.write_dl(list(verbs.items()))

    def invoke(self, ctx: click.Context) -> Any:
        from eval_pipeline.records.problems import Fatal
        from eval_pipeline.records.values import abridged

        try:
            return super().invoke(ctx)
        except BadInput as bad:
            _refuse(bad, as_json=ctx.meta.get("json", False))
            ctx.exit(2)
        except Fatal as fault:
            click.echo(abridged(str(fault), 3_000), err=True)
            ctx.exit(3)
        except KeyboardInterrupt as interrupt:
            click.echo(f"\n{interrupt}" if interrupt.args else "\nInterrupted.", err=True)
            ctx.exit(130)
        except BrokenPipeError:
            # Python would flush the closed stream again as it exits.
            for stream in (sys.stdout, sys.stderr):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
            ctx.exit(141)
        except OSError as error:
            click.echo(f"{error.filename or 'A file'}: {error.strerror or error}.", err=True)
            ctx.exit(3 if error.errno == errno.ENOSPC else 2)
        except click.Abort:
            ctx.exit(130)
        except (click.ClickException, click.exceptions.Exit, SystemExit):
            raise
        except BaseException:
            click.echo(
                f"{traceback.format_exc()}\neval-pipeline itself failed. Stored results are kept.", err=True
            )
            ctx.exit(70)


def _refuse_absurd(_: click.Context, option: click.Parameter, number: float | None) -> float | None:
    """Click's ranges let `nan` through, and most have no upper end."""
    from eval_pipeline.suite.settings import LARGEST_SETTING

    if number is not None and not abs(number) <= LARGEST_SETTING:
        raise BadInput(f"{option.opts[0]} must be a number from 0 up to {LARGEST_SETTING:,}.")
    return number


@cache
def collect_garbage_seldom() -> None:
    """Most of what a command makes lives to its end, so collecting often, or at exit, only takes time."""
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)


def _load_numpy_on_one_thread() -> None:
    """Our matrices are small, and OpenBLAS's further threads only spin. A user's system must keep its own."""
    if _BLAS_THREADS not in os.environ:
        os.environ[_BLAS_THREADS] = "1"
        try:
            import_module("numpy")
        finally:
            del os.environ[_BLAS_THREADS]


def _refuse(bad: BadInput, as_json: bool) -> None:
    from eval_pipeline.cli.output import first_lines, print_json, say

    for line in first_lines(list(map(str, bad.problems)), 9_000, "problems, all of which --json lists"):
        say(line)
    if as_json:
        print_json({"ok": False, "problems": [vars(problem) for problem in bad.problems]})


@click.group(cls=Verbs, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="eval-pipeline")
def main() -> None:
    """Tells you what to fix first in your LLM app or agent.

    Exit codes: 0 complete, 1 failed, 2 bad input, 3 incomplete, 70 a bug of ours, 130 interrupted.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
