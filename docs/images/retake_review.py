"""Retakes review.png: a failure of the scam checker. Needs the `dev` extra and a Chromium."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

HERE = Path(__file__).parent
COMMAND = [sys.executable, "-m", "eval_pipeline"]


def photograph(address: str, picture: Path) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1240, "height": 930})
        page.goto(f"{address}next")
        page.screenshot(path=picture)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(EVAL_PIPELINE_HOME=folder, EVAL_PIPELINE_DB="", EVAL_PIPELINE_AUTHOR="you")
        suite = shutil.copytree(HERE.parents[1] / "data" / "scam_checker", Path(folder) / "scam_checker")
        subprocess.run([*COMMAND, "run", suite], stdout=subprocess.DEVNULL, check=True)
        with subprocess.Popen([*COMMAND, "review", suite, "--port", "0"], stdout=subprocess.PIPE) as app:
            try:
                photograph(re.findall(r"http\S+", app.stdout.readline().decode())[0], HERE / "review.png")
            finally:
                app.terminate()
