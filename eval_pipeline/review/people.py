"""Tells people apart before they have given a name, and keeps two of them off the same case."""

import secrets
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import unquote

from starlette.requests import Request

from eval_pipeline.records.values import digest
from eval_pipeline.review.guard import is_loopback
from eval_pipeline.store.home import home

BROWSER_COOKIE = "review_browser"
_HELD_SECONDS = 15 * 60


@dataclass(frozen=True)
class Person:
    name: str
    browser: str = ""
    """The id of the person's browser. Empty for a program."""
    is_guest: bool = False
    """The name is made up, since they have given none."""
    came_by_loopback: bool = True
    """Whether their address for the app is a loopback one, so that a link to another such address works."""


def person_of(request: Request, owner: str) -> Person:
    """`owner` names programs, and the first browser on this machine that says anything. Others are guests."""
    browser = request.cookies.get(BROWSER_COOKIE, "")
    if not browser and "text/html" in request.headers.get("accept", ""):
        browser = secrets.token_hex(16)
    given = tidy_name(unquote(request.cookies.get("review_author", "")))
    is_local = bool(request.client and is_loopback(request.client.host))
    may_own = bool(browser) and is_local and given in ("", owner)
    owns = may_own and _is_owners(browser, owner, claim=request.method == "POST")
    by_loopback = is_loopback(request.url.hostname or "")
    if given or owns or not browser:
        return Person(given or owner, browser, came_by_loopback=by_loopback)
    return Person(f"Guest {digest(browser)[:4]}", browser, is_guest=True, came_by_loopback=by_loopback)


def tidy_name(text: str) -> str:
    return " ".join(text.split())[:100]


def _is_owners(browser: str, owner: str, claim: bool) -> bool:
    path = home() / "reviewers" / digest(owner)
    if claim and not path.exists():
        path.parent.mkdir(exist_ok=True)
        with suppress(FileExistsError), path.open("x", encoding="utf-8") as file:
            file.write(digest(browser))
    return not path.exists() or path.read_text(encoding="utf-8") == digest(browser)


class OpenCases:
    """The one case of a suite that each person has open. It is free again when they move on or stay away."""

    def __init__(self) -> None:
        self._open: dict[str, tuple[str, str, float]] = {}
        self.lock = threading.RLock()
        """Held from choosing a free case until it is taken."""

    def take(self, person: Person, case_id: str) -> None:
        with self.lock:
            self._open[person.browser or person.name] = case_id, person.name, time.monotonic()

    def of_others(self, person: Person) -> dict[str, str]:
        """Returns, by case, the name of somebody else who has it open."""
        with self.lock:
            since = time.monotonic() - _HELD_SECONDS
            self._open = {who: held for who, held in self._open.items() if held[2] > since}
            own = person.browser or person.name
            return {case_id: name for who, (case_id, name, _) in self._open.items() if who != own}
