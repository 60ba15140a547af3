"""Prints every name that a user's program may rely on. It runs on any release:

PYTHONPATH=CHECKOUT python eval_pipeline_tests/releases/interface.py > eval_pipeline_tests/releases/N.json
"""

import inspect
import json
import pkgutil
import re
import tempfile
from dataclasses import fields, is_dataclass
from pathlib import Path
from unittest.mock import patch

import click
from click.testing import CliRunner

import eval_pipeline
from eval_pipeline import definitions_for
from eval_pipeline.cli import VERBS, main
from eval_pipeline.review.app import ACTIONS, PAGES

IMPORTS = """
    eval_pipeline.suite.reference
    eval_pipeline.grading.check:Check eval_pipeline.grading.check:CostlyCheck eval_pipeline.grading.check:Item
    eval_pipeline.records.grade:Grade eval_pipeline.records.result:Answer eval_pipeline.variants.variant:Call
    eval_pipeline.variants.variant:Caller eval_pipeline.variants.variant:Setting
    eval_pipeline.variants.variant:Variant
""".split()  # noqa: SIM905
IMPORTS += [f"eval_pipeline:{name}" for name in eval_pipeline.__all__]
SUITE = """
cases: {file: labels.csv, input: [text], slices: [label]}
variants:
  first: {type: recorded, file: first.csv}
  second: {type: recorded, file: second.csv}
checks:
  verdict: {type: label, expected: label}
modes:
  cause: {harm: 2}
gates: [pass_rate >= 0.5]
schedule: "@daily"
"""
ASKED = {
    "check": "check {}",
    "dry run": "run {} --dry-run",
    "run": "run {}",
    "run again": "run {} --variant second",
    "annotate": "annotate {} 1 --mode cause --note why",
    "report": "report {} --against first",
    "failures": "failures {}",
    "compare": "compare {} first second",
    "three runs": "compare {} first second second",
    "runs": "runs {}",
    "bad input": "report {} nothing",
    "verify": "verify {} --variant second --against first",
    "brief": "brief {} first",
}


def interface(folder):
    files = {"suite.yaml": SUITE, "labels.csv": "id,text,label\n1,x,a\n2,y,b\n3,z,b\n"}
    files |= {
        "first.csv": "id,output,error\n1,a,\n2,a,\n3,,down\n",
        "second.csv": "id,output\n1,b\n2,b\n3,b\n",
    }
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    commands = {verb: main.get_command(click.Context(main), verb) for verb in VERBS}
    repository = definitions_for(folder).get_repository_def()
    assets = repository.asset_graph
    found = {
        "flags": [f"{verb} {flag}" for verb, c in commands.items() for p in c.params for flag in p.opts],
        "suite.yaml": suite_keys(schema := as_json("schema"), schema),
        **{
            f"JSON of {name}": keys(as_json(*(word.format(folder) for word in words.split()), "--json"))
            for name, words in ASKED.items()
            if words.split()[0] in VERBS
        },
        "assets": [key.to_user_string() for key in (*assets.get_all_asset_keys(), *assets.asset_check_keys)],
        "jobs": [
            *repository.job_names,
            *(d.name for d in (*repository.schedule_defs, *repository.sensor_defs)),
        ],
        "routes": [*PAGES, *ACTIONS],
        "imports": [part for name in IMPORTS for part in members(name, pkgutil.resolve_name(name))],
    }
    return {kind: sorted(set(names)) for kind, names in found.items()}


def as_json(*arguments):
    return json.loads(CliRunner().invoke(main, arguments, catch_exceptions=False).stdout)


def keys(value, path=""):
    if isinstance(value, list):
        return [key for item in value for key in keys(item, path)]
    pairs = value.items() if isinstance(value, dict) else ()
    return [key for name, item in pairs for key in (path + name, *keys(item, f"{path}{name}."))]


def suite_keys(part, schema, path=""):
    if not isinstance(part, dict):
        return []
    if "$ref" in part:
        return suite_keys(schema["$defs"][part["$ref"].split("/")[-1]], schema, path)
    named = part.get("properties", {})
    path += f"{kind}:" if (kind := named.get("type", {}).get("const")) else ""
    inner = [*part.get("anyOf", ()), *part.get("oneOf", ()), *part.get("allOf", ())]
    inner += [part.get(name) for name in ("items", "additionalProperties", "then")]
    own = [
        key for name, p in named.items() for key in (path + name, *suite_keys(p, schema, f"{path}{name}."))
    ]
    return own + [key for one in inner for key in suite_keys(one, schema, path)]


def members(name, value):
    yield name
    if inspect.isfunction(value):
        yield from (f"{name}({argument})" for argument in inspect.signature(value).parameters)
    elif inspect.isclass(value) or name.endswith(":trace"):
        yield from (f"{name}.{field.name}" for field in fields(value)) if is_dataclass(value) else ()
        for key, member in dict(vars(value)).items():
            member = getattr(member, "__func__", member)
            if key[0] != "_" and inspect.isfunction(member) and member.__module__.startswith("eval_pipeline"):
                yield from members(f"{name}.{key}", member)


def documented(names):
    """Leaves out the members and arguments that no code in the release's docs names."""
    pages = (Path(eval_pipeline.__file__).parents[1] / "docs").glob("*.md")
    code = (found[0] for page in pages for found in re.finditer(r"(?s)(`+).+?\1", page.read_text("utf-8")))
    words = set(re.findall(r"\w+", " ".join(code)))
    return [name for name in names if name in IMPORTS or words >= set(re.findall(r"\w+", name.split(":")[1]))]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, patch.dict("os.environ", EVAL_PIPELINE_HOME=home):
        (suite := Path(home, "inbox")).mkdir()
        found = interface(suite)
    print(json.dumps(found | {"imports": documented(found["imports"])}, indent=1))
