"""The addresses by which Dagster and the review app link to each other."""

import os
from urllib.parse import quote, urlencode

from eval_pipeline.records.problems import BadInput
from eval_pipeline.suite.suite_file import SuiteFile, slug

REVIEW_URL = "EVAL_PIPELINE_REVIEW_URL"
"""The variable that tells Dagster's assets where the review app is."""
REVIEW_PORT = 8765
_review_urls: dict[str, str | None] = {}


def set_review_url(suite: str, url: str | None) -> None:
    """Sets the review app's address in this process.

    Each of Dagster's processes builds the definitions, and so comes by here.
    """
    if url and not url.startswith(("http://", "https://")):
        raise BadInput(f'review_url "{url}" is no address. Write one such as https://review.example.com.')
    _review_urls[suite] = url


def review_url(suite: str) -> str:
    """Returns the review app's address. Empty if nobody has said where the app is."""
    return (_review_urls.get(suite) or os.environ.get(REVIEW_URL, "")).strip().rstrip("/")


def review_link(page: str, suite: str, run: str, **query: str | int) -> str:
    """A page of the app, such as `ranking`, `report`, or `case` with an `id` and a `repeat` from 1."""
    base = review_url(suite) or f"http://127.0.0.1:{REVIEW_PORT}"
    return f"{base}/{page}?{urlencode({'suite': suite, 'run': run, **query}, errors='replace')}"


def job_name(suite: SuiteFile, variant: str) -> str:
    """A variant's job and asset group in Dagster.

    The buttons of Dagster's asset graph would launch a job that begins with a capital or a digit, and so pay.
    """
    stem = name_stem(suite, variant)
    return stem if stem[0].islower() else f"run_{stem}"


def name_stem(suite: SuiteFile, variant: str) -> str:
    """What the names of a variant's job and schedule are made from. The first variant's is the suite's."""
    is_first = variant == next(iter(suite.settings.variants))
    return slug(suite.name) if is_first else f"{slug(suite.name)}__{slug(variant)}"


def job_link(dagster: str, suite: SuiteFile, variant: str) -> str:
    """Dagster finds the code location that holds the job."""
    return f"{dagster}/guess/{job_name(suite, variant)}"


def asset_link(dagster: str, suite: SuiteFile, variant: str, asset: str) -> str:
    return f"{dagster}/assets/{quote(slug(suite.name))}/{quote(slug(variant))}/{asset}"
