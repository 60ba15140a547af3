"""Retakes dagster-*.png. Run it from the checkout, as `python -m docs.images.retake_dagster`.

Needs the `dev` extra and a Chromium.
"""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from eval_pipeline_tests.support.live_dagster import Ui, browser_page, eventually
from eval_pipeline_tests.support.projects import COMMAND

HERE = Path(__file__).parent
OUTAGE = """

working_check = check


def check(text, guard=False):
    if len(text) % 13 == 0:
        raise ConnectionError("the pattern service is down")
    return working_check(text, guard)
"""
PAGES = {
    "partitions": ("/assets/scam_checker/rules/results?view=partitions&partition={errored}", "View logs"),
    "gates": ("/assets/scam_checker/rules/metrics?view=checks", "Evaluation result"),
    "report": ("/assets/scam_checker/rules/report", "Fix this first"),
}


def retake(folder: Path) -> None:
    suite = shutil.copytree(HERE.parents[1] / "data" / "scam_checker", folder / "scam_checker")
    with (suite / "agent.py").open("a", encoding="utf-8") as agent:
        agent.write(OUTAGE)
    os.environ.update(EVAL_PIPELINE_HOME=str(folder / ".home"), EVAL_PIPELINE_DB="", DAGSTER_HOME="")
    os.environ["EVAL_PIPELINE_REVIEW_URL"] = "http://127.0.0.1:8765"
    report = subprocess.run([*COMMAND, "run", suite, "--json"], stdout=subprocess.PIPE, check=False).stdout
    errored = json.loads(report)["errors"][0]["cases"][0]
    with Ui(folder, folder) as ui, browser_page(ui, 1440, 900) as page:

        def take(name: str) -> None:
            page.wait_for_timeout(5000)
            page.screenshot(path=HERE / f"dagster-{name}.png")

        # The sensor's refresh must have ended, or the pictures show assets and checks in progress.
        eventually(lambda: any(run["status"] == "SUCCESS" for run in ui.runs()) and ui.idle())
        for name, (path, text) in PAGES.items():
            page.goto(path.format(errored=errored))
            page.get_by_text(text).first.wait_for()
            take(name)
        # Dagster folds a longer chart away.
        if (folded := page.get_by_text("[Show Markdown]")).count():
            folded.click()
            page.wait_for_timeout(2000)
        page.get_by_alt_text("Priority of each mode").screenshot(path=HERE / "dagster-chart.png")
        page.goto("/locations/eval_pipeline/asset-groups/scam_checker")
        page.get_by_text("confirmed_modes").first.wait_for()
        take("graph")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        retake(Path(scratch))
