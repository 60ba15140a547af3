"""Retakes report.png: the top of the demo's HTML report. Needs the `dev` extra and a Chromium."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

HERE = Path(__file__).parent
SUITE = HERE.parents[1] / "data" / "scam_checker"
WIDTH = 1120


def write_report(home: Path) -> Path:
    page = home / "report.html"
    environment = {**os.environ, "EVAL_PIPELINE_HOME": str(home), "EVAL_PIPELINE_DB": ""}
    for arguments in (
        ["run", SUITE],
        ["run", SUITE, "--variant", "guarded"],
        ["report", SUITE, "guarded", "--against", "rules", "--html", page],
    ):
        command = [sys.executable, "-m", "eval_pipeline", *arguments]
        subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
    return page


def photograph(report: Path, picture: Path) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": WIDTH, "height": 800}, device_scale_factor=1.5)
        page.goto(report.as_uri())
        height = page.evaluate("document.getElementById('ranking').getBoundingClientRect().bottom") + 13
        page.screenshot(path=picture, full_page=True, clip={"x": 0, "y": 0, "width": WIDTH, "height": height})
    with Image.open(picture) as image:
        small = image.convert("RGB").quantize(
            256, Image.Quantize.MAXCOVERAGE, kmeans=1, dither=Image.Dither.NONE
        )
    small.save(picture, optimize=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        photograph(write_report(Path(folder)), HERE / "report.png")
