"""A notebook's namespace without a kernel, and a Python suite's steps without Dagster."""

import itertools
import linecache
import sys
import textwrap
import types

from eval_pipeline import Report, Suite
from eval_pipeline.pipeline.buying import buy_verdicts
from eval_pipeline.pipeline.calling import call_variant
from eval_pipeline.pipeline.options import RunOptions
from eval_pipeline.pipeline.reporting import build_report
from eval_pipeline.pipeline.spending import Listener, SpendingLimits
from eval_pipeline.pipeline.view import RunView
from eval_pipeline.store.database import open_store
from eval_pipeline.variants.fingerprint import Fingerprint

CASES = [{"id": n, "text": f"message {n}", "label": "spam" if n % 2 else "ham"} for n in range(1, 5)]
VERDICT = {"verdict": {"type": "label", "expected": "label"}}
_numbers = itertools.count()


class Notebook:
    """Keeps each cell's text where IPython does."""

    def __init__(self, monkeypatch):
        module = types.ModuleType("__main__")
        monkeypatch.setitem(sys.modules, "__main__", module)
        self.names = vars(module)
        self.names["_ih"] = []

    def run(self, cell):
        text, file = textwrap.dedent(cell), f"<cell {next(_numbers)}>"
        linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
        self.names["_ih"].append(text)
        exec(compile(text, file, "exec"), self.names)
        return self

    def suite(self, **arguments):
        return suite_of(self.names["answer"], **arguments)


def suite_of(variant, **arguments):
    usual = {"name": "inbox", "cases": CASES, "input": ["text"], "checks": VERDICT}
    return Suite(**{**usual, "variants": {"mine": variant}, **arguments})


def fingerprint(suite):
    loaded = suite._now().suite
    return Fingerprint.of(loaded.variant(None)[1], loaded.folder)


def run(suite, variant=None, **options):
    """The report of a `Suite`, or of a loaded one."""
    loaded, store = suite._now().suite if isinstance(suite, Suite) else suite, open_store()
    scope = call_variant(store, loaded, variant, RunOptions(**options), Listener())
    limits = SpendingLimits.of(loaded, scope.max_cost, scope.concurrency, Listener())
    return Report._of(build_report(buy_verdicts(RunView.on(store, loaded, scope), limits)))
