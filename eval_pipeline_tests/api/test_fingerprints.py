"""A function's fingerprint follows all that can change its answers, and nothing else."""

import importlib
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from eval_pipeline import BadInput
from eval_pipeline.labels.load import load_suite
from eval_pipeline.variants.fingerprint import Fingerprint
from eval_pipeline_tests.support.notebooks import fingerprint, run

# Each answers with its VALUE, reached another way.
WRITABLE = {
    "source": "def answer(text): return VALUE",
    "global": "WORD = VALUE\ndef answer(text): return WORD",
    "helper": "WORD = VALUE\ndef inner(): return [WORD for _ in 'x'][0]\ndef answer(text): return inner()",
    "default": "WORD = VALUE\ndef answer(text, word=WORD, *, more=()): return word\nWORD = 'later'",
    "closure": "def make(word): return lambda text: word\nanswer = make(VALUE)",
    "second lambda of a line": "other, answer = (lambda text: 'x'), (lambda text: VALUE)",
    "lambda of a loop": "answer = [lambda text, w=w: w for w in ('x', VALUE)][1]",
    "partial": "import functools\ndef f(a, text, b): return b\nanswer = functools.partial(f, 1, b=VALUE)",
    "async": "import asyncio\nasync def answer(text):\n await asyncio.sleep(0)\n return VALUE",
    "method": """
        class Agent:
            def __init__(self, word): self.word = word
            def ask(self, text): return self.word
        answer = Agent(VALUE).ask""",
    "callable object with a base": """
        class Base:
            def word(self): return VALUE
        class Agent(Base):
            async def __call__(self, text): return super().word()
        answer = Agent()""",
    "class attribute set later": """
        class Config: word = 'x'
        Config.word = VALUE
        def answer(text): return Config.word""",
    "a class as an attribute set later": """
        class One: word = 'x'
        class Other: word = VALUE
        class Config: kind = One
        Config.kind = Other
        def answer(text): return Config.kind.word""",
    "a nested class's attribute set later": """
        class Config:
            class Model: word = 'x'
        Config.Model.word = VALUE
        def answer(text): return Config.Model.word""",
    "a docstring set later": "def tool(): 'x'\ntool.__doc__ = VALUE\ndef answer(text): return tool.__doc__",
    "a dict with attributes": """
        class Config(dict): __getattr__ = dict.__getitem__
        config = Config(word=VALUE)
        def answer(text): return config.word""",
    "dataclass and enum": """
        import dataclasses, enum
        class Kind(enum.Enum): ONE = VALUE
        @dataclasses.dataclass(frozen=True)
        class Config: kind: Kind
        config = Config(Kind.ONE)
        def answer(text): return config.kind.value""",
    "pydantic": """
        from pydantic import BaseModel
        class Config(BaseModel): word: str
        config = Config(word=VALUE)
        def answer(text): return config.word""",
    "attributes that are read all at once": """
        class Config:
            def __init__(self, n): self.n = n
        config = Config(len(VALUE))
        def answer(text): return {4: 'spam', 3: 'ham'}[vars(config)['n']]""",
    "a log that a later helper reads": """
        class Agent:
            def __init__(self): self.said = [VALUE]
            def __call__(self, text):
                self.said.extend([])
                return first(self)
        def first(agent): return agent.said[0]
        answer = Agent()""",
    "own decorator": """
        import functools
        def saying(word):
            def decorate(function):
                @functools.wraps(function)
                def wrapper(**inputs): return function(**inputs) + word
                return wrapper
            return decorate
        @saying(VALUE)
        def answer(text): return ''""",
    "library decorators": """
        import contextlib, functools
        from eval_pipeline import trace
        @contextlib.contextmanager
        def opened(): yield VALUE
        @trace.tool
        @functools.cache
        def look():
            with opened() as word: return word
        def answer(text): return look()""",
    "an older function of the same name": """
        def answer(text): return VALUE
        before = answer
        def answer(text): return before(text)""",
    "a table of tools that use it": """
        def first(): return TOOLS['second'](2)
        def second(n): return second(n - 1) if n else VALUE
        TOOLS = {'first': first, 'second': second}
        def answer(text): return TOOLS['first']()""",
    "regex and set": """
        import re
        PATTERN, WORDS = re.compile(VALUE, re.I), {'SPAM', 'HAM', 'x'}
        def answer(text): return next(w for w in WORDS if PATTERN.fullmatch(w)).lower()""",
    "standard objects": """
        import collections, datetime, logging, pathlib, threading, types
        held = types.SimpleNamespace(
            when=datetime.date(2020, 1, 2), path=pathlib.PurePath(VALUE), lock=threading.Lock(),
            log=logging.getLogger('app'), counts=collections.defaultdict(list, a=[1]))
        def answer(text):
            with held.lock: return held.path.name * held.counts['a'][0]""",
    "frame": """
        import numpy as np, pandas as pd
        kb = pd.DataFrame({'word': ['x', VALUE], 'n': [1.5, None]}, index=['a', 'b'])
        weights = np.array([0, 1])
        def answer(text): return kb['word'].iloc[weights[1]]""",
    "log and counters": """
        calls, counts, n = [], {'all': 0}, 0
        def answer(text):
            global n
            n += 1
            counts['all'] += 1
            calls.append(text)
            return VALUE""",
    "counters of a closure and an object": """
        class Agent:
            def __init__(self): self.seen = []
            def ask(self, text):
                self.seen.append(text)
                return VALUE
        def make(agent, n=0):
            def answer(text):
                nonlocal n
                n = n + 1
                return agent.ask(text)
            return answer
        answer = make(Agent())""",
}
ONLY_HASHED = {
    "no source": "exec('def answer(text): return ' + repr(VALUE))",
    "dated frame": """
        import pandas as pd
        kb = pd.DataFrame({'word': pd.Categorical([VALUE]), 'when': pd.to_datetime([0]), 'tags': [['a']]})
        def answer(text): return kb['word'][0]""",
    "model": """
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.pipeline import make_pipeline
        from sklearn.tree import DecisionTreeClassifier
        model = make_pipeline(TfidfVectorizer(), DecisionTreeClassifier(random_state=0))
        model.fit(['message', 'other'], [VALUE, 'x'])
        def answer(text): return model.predict([text])[0]""",
}
QUICK = ("helper", "closure", "second lambda of a line", "method", "log and counters", "no source")
KINDS = [
    pytest.param(code, id=name, marks=[pytest.mark.slow] * (name not in QUICK))
    for name, code in (WRITABLE | ONLY_HASHED).items()
]


def saying(code, word):
    return textwrap.dedent(code).replace("VALUE", repr(word))


@pytest.mark.parametrize("code", KINDS)
def test_it_follows_the_answer_and_not_the_kernel_the_lines_or_the_calls(code, kernel):
    suite = kernel(saying(code, "spam")).suite()
    first = fingerprint(suite).hash
    assert set(run(suite, limit=1).to_pandas()["output"]) == {"spam"}
    assert fingerprint(suite).hash == first
    moved = kernel("unused = 1", "# A comment.\n\n" + saying(code, "spam"))
    assert fingerprint(moved.suite()).hash == first
    assert fingerprint(kernel(saying(code, "ham")).suite()).hash != first


@pytest.mark.slow
@pytest.mark.parametrize("code", WRITABLE.values(), ids=WRITABLE)
def test_its_saved_file_is_the_same_system_and_gives_the_same_answer(code, kernel):
    suite = kernel(saying(code, "spam")).suite()
    run(suite, cases=["1"])
    report = run(load_suite(suite.save("saved")), cases=["1", "2"], concurrency=1)
    assert (report.run.name, report.cases.reused, report.errors) == ("mine-1", 1, [])
    assert list(report.to_pandas()["output"]) == ["spam", "spam"]


def test_a_global_that_changes_after_the_suite_was_made_starts_a_run_and_changing_it_back_does_not(kernel):
    notebook = kernel("WORD = 'spam'\ndef answer(text): return WORD")
    suite = notebook.suite()
    names = [run(suite).run.name for word in ("spam", "ham", "spam") if notebook.run(f"WORD = {word!r}")]
    assert names == ["mine-1", "mine-2", "mine-1"]
    assert run(notebook.suite(variants={"renamed": notebook.names["answer"]})).run.name == "mine-1"


def test_a_model_s_default_counts_as_it_was_when_the_class_was_made(kernel):
    code = "import pydantic\nclass Reply(pydantic.BaseModel): word: str = WORD\nanswer = lambda text: Reply()"
    late = fingerprint(kernel("WORD = 'spam'", code, "WORD = 'ham'").suite())
    assert late.hash != fingerprint(kernel("WORD = 'ham'", code).suite()).hash


def test_a_list_that_is_added_to_counts_if_any_helper_reads_it(kernel):
    notebook = kernel("""
        shots = ['a']
        def latest(): return shots[0]
        def answer(text):
            shots.append(text)
            return latest()""")
    before = fingerprint(notebook.suite()).hash
    assert fingerprint(notebook.run("shots[0] = 'b'").suite()).hash != before


@pytest.mark.parametrize(
    "code",
    [
        "import sqlite3\nheld = sqlite3.connect(':memory:')\ndef answer(text): return held",
        "held = (n for n in range(9))\ndef answer(text): return next(held)",
        "def answer(text): return globals()['x']",
    ],
)
def test_what_cannot_be_known_is_never_the_same_unless_it_is_ignored(code, kernel):
    notebook = kernel(code)
    suite = notebook.suite()
    assert fingerprint(suite).hash != fingerprint(suite).hash
    vouched = notebook.suite(
        variants={"mine": {"function": notebook.names["answer"], "ignore": ["held", "globals"]}}
    )
    assert fingerprint(vouched).hash == fingerprint(vouched).hash


SECRETS = {
    "API_KEY = VALUE\ndef answer(text): return len(API_KEY)": "a8Kq0zLm-77Xy_Pq31",
    "k = VALUE\ndef answer(text): return len(k)": "sk-ant-A1b2C3d4E5f6G7h8I9j0K1l2",
    "def answer(text): return dict(password=VALUE)": "c0rr3ct!h0rs3",
    "def answer(text): return f'{text} ' + VALUE": "sk-ant-Z1b2C3d4E5f6G7h8I9j0K1l2",
    "conf = {'url': 'postgres://me:' + VALUE + '@db/x'}\ndef answer(text): return conf": "hunter2!x",
    "k = VALUE\ndef answer(text): return k[0]": "9f8a7b6c5d4e3f2a1b0c9d8e7f6a5b4c",
}


@pytest.mark.parametrize(("code", "secret"), SECRETS.items())
def test_a_secret_is_neither_in_the_fingerprint_nor_saved(code, secret, kernel):
    suite = kernel(saying(code, secret)).suite()
    assert secret not in repr(fingerprint(suite))
    saved = suite.save("saved", incomplete=True)
    assert [path.name for path in saved.iterdir() if secret in path.read_text()] == []


@pytest.mark.slow
def test_a_new_key_is_the_same_system_and_another_server_is_not(kernel):
    def of(key, url):
        client = f"import openai\nclient = openai.OpenAI(api_key={key!r}, base_url={url!r})"
        return fingerprint(kernel(client, "def answer(text): return client.models").suite())

    first = of("one-0123456789", "http://127.0.0.1:1/v1")
    assert "0123456789" not in repr(first)
    assert of("two-0123456789", "http://127.0.0.1:1/v1").hash == first.hash
    assert of("one-0123456789", "http://127.0.0.1:2/v1").hash != first.hash


@pytest.fixture
def app(here, monkeypatch):
    (path := here / "my_app.py").write_text("WORD = 'spam'\ndef answer(text):\n    return WORD\n")
    monkeypatch.syspath_prepend(here)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield path
    sys.modules.pop("my_app", None)


def test_an_imported_module_counts_as_it_is_in_memory(app, kernel):
    notebook = kernel("import my_app\nanswer = lambda text: my_app.answer(text)")
    suite = notebook.suite()
    first = fingerprint(suite)
    notebook.run("my_app.WORD = 'ham'")
    assert fingerprint(suite).changes_since(first) == ["the function changed"]
    notebook.run("my_app.WORD = 'spam'")
    app.write_text(app.read_text().replace("return WORD", "return WORD * 2"))
    outdated = fingerprint(suite)
    with pytest.raises(BadInput, match=r"no longer what my_app\.py says: reload it"):
        suite.save("saved")
    importlib.reload(sys.modules["my_app"])
    assert fingerprint(suite).hash == fingerprint(suite).hash != outdated.hash
    assert fingerprint(suite).changes_since(first) == ["the module my_app.py changed"]


def test_a_constant_that_a_module_computed_on_import_is_followed(app, here, kernel):
    app.write_text("with open('word.txt') as file: WORD = file.read()\ndef answer(text): return WORD")
    hashes = []
    for word in ("spam", "spam", "ham"):
        (here / "word.txt").write_text(word)
        sys.modules.pop("my_app", None)
        hashes.append(fingerprint(kernel("from my_app import answer").suite()).hash)
    assert hashes[0] == hashes[1] != hashes[2]


def test_a_function_that_was_patched_to_what_its_file_says_is_known(app, kernel):
    """As IPython's autoreload does it."""
    notebook = kernel("from my_app import answer")
    fingerprint(suite := notebook.suite())
    app.write_text(text := app.read_text().replace("return WORD", "return WORD * 2"))
    exec(compile(text, app, "exec"), patched := {})
    notebook.names["answer"].__code__ = patched["answer"].__code__
    assert fingerprint(suite).hash == fingerprint(suite).hash


def test_a_draw_of_random_is_no_change_and_a_field_s_type_is(kernel):
    model = "Reply = pydantic.create_model('Reply', word=(str, ...))"
    notebook = kernel(
        "import pydantic\nfrom random import uniform\nclass Reply(pydantic.BaseModel): word: str"
    )
    suite = notebook.run(model).run("def answer(text): return Reply, uniform(0, 1)").suite()
    first = fingerprint(suite).hash
    notebook.run("uniform(0, 1)")
    assert fingerprint(suite).hash == first
    notebook.run(model.replace("str", "int"))
    assert fingerprint(suite).hash != first


def test_a_saved_suite_imports_the_project_s_function_and_does_not_copy_it(app, kernel):
    suite = kernel("from my_app import answer").suite()
    saved = load_suite(suite.save("suites/inbox"))
    assert sorted(path.name for path in saved.folder.iterdir()) == [
        "cases.jsonl",
        "suite.yaml",
        "variant_mine.py",
    ]
    assert Fingerprint.of(saved.variant(None)[1], saved.folder).hash == fingerprint(suite).hash
    app.write_text("def answer(text): return 'ham'")
    assert Fingerprint.of(saved.variant(None)[1], saved.folder).changes_since(fingerprint(suite)) != []


def test_a_file_that_it_reads_is_watched_and_saved(here, kernel):
    (here / "word.txt").write_text("spam")
    suite = kernel("def answer(text): return open('word.txt').read()").suite()
    assert [run(suite).run.name, run(suite).run.name] == ["mine-1", "mine-1"]
    (here / "word.txt").write_text("ham")
    assert run(suite).run.changes == ["word.txt changed"]
    report = run(load_suite(suite.save("saved")))
    assert (report.run.name, report.cases.reused) == ("mine-2", 4)


@pytest.mark.slow
def test_every_kind_is_the_same_in_another_process(here):
    code = f"""
        import pytest
        from {__name__} import ONLY_HASHED, WRITABLE, saying
        from eval_pipeline_tests.support.notebooks import Notebook, fingerprint
        for name, code in (WRITABLE | ONLY_HASHED).items():
            print(name, fingerprint(Notebook(pytest.MonkeyPatch()).run(saying(code, "spam")).suite()).hash)"""
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", textwrap.dedent(code)],
            env=os.environ | {"PYTHONHASHSEED": seed, "PYTHONPATH": str(Path(__file__).parents[2])},
        ).splitlines()
        for seed in "12"
    )
    assert first == second
    assert len(first) == len(KINDS)
