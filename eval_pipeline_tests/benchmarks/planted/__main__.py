"""How often the report's headline is the cause that was planted in a system, and how often it invents one.

python -m eval_pipeline_tests.benchmarks.planted    # needs the public data sets in ../shared/data
"""

import argparse
import tempfile
from importlib import import_module
from pathlib import Path

from eval_pipeline_tests.benchmarks.planted.scoring import score, totals
from eval_pipeline_tests.benchmarks.planted.tasks import DATA


def row(one):
    size, match = f"none of {len(one.failures)}", ""
    if one.system.fault:
        size = f"{len(one.cause)} of {len(one.failures)}, {len(one.cause) / len(one.failures):.0%}"
        match = f"{one.recall:6.0%} {one.precision:9.0%}"
    verdict = "right" if one.is_right else "WRONG"
    return f"{one.system.name:26} {size:16} {match:16} {verdict}  {one.headline or '-'}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help="run only these systems")
    parser.add_argument("--unseen", action="store_true", help="run the systems that are kept out of tuning")
    parser.add_argument("--seeds", type=int, default=1, metavar="N", help="run each system with N seeds")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the suites and their stores here")
    options = parser.parse_args()
    systems = import_module(f"{__package__}.{'unseen' if options.unseen else 'tuning'}").SYSTEMS
    if unknown := set(options.names) - {system.name for system in systems}:
        parser.error(f"no system is named {', '.join(sorted(unknown))}")
    if not DATA.is_dir():
        parser.error(f"the public data sets are not in {DATA}")
    print(f"{'System':26} {'Cause, failures':16} Recall Precision        Headline")
    scores = []
    with tempfile.TemporaryDirectory() as scratch:
        for system in systems:
            if system.name in options.names or not options.names:
                for seed in range(options.seeds):
                    scores.append(score(system, (options.keep or Path(scratch)).resolve(), seed))
                    print(row(scores[-1]), flush=True)
    print(totals(scores))


if __name__ == "__main__":
    main()
