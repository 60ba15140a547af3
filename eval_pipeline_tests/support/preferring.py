"""Two runs with given outputs, and a judge on the loopback server that chooses between them."""

import json
import re

from eval_pipeline_tests.support.model_server import Say

PREFER = ("--prefer", "The clearer answer", "--model", "claude-haiku-4-5")


def parts(request):
    """What stands between each pair of tags, by their name."""
    found = re.findall(r"<([a-z_]+)-(\w{12})>\n(.*?)\n</\1-\2>", request.prompt, re.DOTALL)
    return {name: text for name, _, text in found}


def choosing(choice):
    return Say(value={"reason": "It reads better.", "choice": choice})


def by_stars(request):
    """Prefers more stars. With as many, it takes whichever comes first, unless they say `same`."""
    first, second = (parts(request)[name] for name in ("first_output", "second_output"))
    if "same" in first:
        return choosing("tie")
    return choosing("second" if second.count("*") > first.count("*") else "first")


def record(project, name, outputs, **options):
    """Runs the variant `name`, with an output for each case: text, a row, or a list of repeats."""
    rows = [
        {"id": str(case), **({"repeat": n} if isinstance(given, list) else {})}
        | (one if isinstance(one, dict) else {"output": one})
        for case, given in enumerate(outputs, 1)
        for n, one in enumerate(given if isinstance(given, list) else [given])
    ]
    project.write(f"{name}.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    variants = json.loads((project.folder / "suite.yaml").read_text(encoding="utf-8"))["variants"]
    variants.pop("mine", None)
    project.configure(variants=variants | {name: {"type": "recorded", "file": f"{name}.jsonl"}})
    return project.analyse(name, **options)


def paired(project, pairs, **options):
    """The runs of `sparrow` and `heron`, from each case's two outputs."""
    project.cases(len(pairs))
    for name, outputs in zip(("sparrow", "heron"), zip(*pairs, strict=True), strict=True):
        record(project, name, outputs, **options)


def preference(project, *arguments, runs=("sparrow", "heron"), exit_code=0):
    return project.json("compare", *runs, *PREFER, *arguments, exit_code=exit_code)["preference"]


def tally(found):
    return [found[name] for name in ("wins", "ties", "losses", "unjudged")]


def share(found):
    return found["hits"], found["n"]
