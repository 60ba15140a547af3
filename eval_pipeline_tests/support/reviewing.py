"""A run to review, the app on a real socket, and a browser driven by keys alone."""

import json
import time
from contextlib import contextmanager
from html.parser import HTMLParser
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

from eval_pipeline.pipeline.deciding import Seen
from eval_pipeline.review.browsing import place_of, reviewed_at
from eval_pipeline.review.deciding import decide
from eval_pipeline.review.open_suite import OpenSuite
from eval_pipeline.review.server import serving
from eval_pipeline.review.suites import Suites
from eval_pipeline.store.annotations import read_annotations

SETTINGS = """\
# What the inbox filter is tested on.
cases:
  file: labels.csv
  input: [text]
  slices: [topic]
variants:
  mine: {type: recorded, file: mine.jsonl}   # last night's
checks:
  verdict: {type: label, expected: label}
"""
PARCEL, PRIZE = "parcel scam missed", "prize scam missed"
MODES = """\

modes:
  # The costly one.
  parcel scam missed: {harm: 3, about: A courier wants a customs fee for a parcel.}  # seen in May
  prize scam missed:
    harm: 2  # for now
    about: The winner must claim a lottery prize.
"""
TOPICS = {
    "parcel": ("Courier notice: pay the customs fee or your parcel goes back", "spam", "ham", 5),
    "prize": ("Winner! Claim the lottery prize with this code", "spam", "ham", 3),
    "bank": ("Your bank statement for March is ready to view", "ham", "spam", 2),
    "family": ("Mum here, dinner is at seven tonight", "ham", "spam", 2),
    "lunch": ("Shall we meet for lunch", "ham", "ham", 25),
}
"""Cases 1 to 5 are about parcels, 6 to 8 prizes, 9 and 10 banks, 11 and 12 family; 13 to 37 pass."""


def inbox(project, settings=SETTINGS + MODES, answers=(), run=True):
    """`answers` has, by case, fields of the recording that differ from the topic's."""
    cases = [(topic, *rest) for topic, (*rest, n) in TOPICS.items() for _ in range(n)]
    rows = [
        (i, f"{text} ref{'abcdefg'[i % 7]}{'xy'[i % 2]}", label, topic)
        for i, (topic, text, label, _) in enumerate(cases, 1)
    ]
    project.labels(rows, header=("id", "text", "label", "topic"))
    project.write("suite.yaml", settings)
    record(project, "mine.jsonl", answers)
    if run:
        project.run()
    return OpenSuite(project.folder)


def record(project, name, answers=()):
    said = [answer for *_, answer, n in TOPICS.values() for _ in range(n)]
    lines = [{"id": i, "output": answer} | dict(answers).get(i, {}) for i, answer in enumerate(said, 1)]
    project.write(name, "".join(json.dumps(line) + "\n" for line in lines))


def reviewed(opened, case_id):
    review = opened.review()
    return reviewed_at(review, place_of(review, str(case_id)))


def seen(opened, case_id):
    review = opened.review()
    return Seen.of(review, place_of(review, str(case_id)))


def give(opened, case_id, *modes, author="ann", **said):
    return decide(opened.file, seen(opened, case_id), author, modes=modes or None, **said)


def counts(opened):
    """Each mode's confirmed and proposed cases, in the ranking's order."""
    return [(row.mode, row.confirmed, row.proposed) for row in opened.review().ranking.rows]


def notes(opened, case_id):
    return [note.note for note in reviewed(opened, case_id).decision.notes]


def lines(opened):
    return read_annotations(opened.folder)[0]


class Reply(HTMLParser):
    def __init__(self, response):
        super().__init__()
        self.status, self.headers, self.body = response.status, response.headers, response.read()
        self.arrived = time.perf_counter()
        self.tags, self._texts = [], []
        if "html" in self.headers.get("content-type", ""):
            self.feed(self.body.decode())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self._texts.append(data)

    @property
    def text(self):
        return " ".join(" ".join(self._texts).split())

    def form(self, name):
        """The hidden fields of the form with that id or action, as a browser would send them."""
        fields, inside = {}, False
        for tag, a in self.tags:
            inside = name in (a.get("id"), a.get("data-post")) and not fields if tag == "form" else inside
            if inside and a.get("type") == "hidden":
                fields.setdefault(a["name"], []).append(a["value"])
        return fields

    @property
    def json(self):
        return json.loads(self.body)


class Site:
    def __init__(self, port):
        self.port, self.url = port, f"http://127.0.0.1:{port}"

    def request(self, method, path, body=None, headers=()):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=120)
        try:
            connection.request(method, path, body, dict(headers))
            return Reply(connection.getresponse())
        finally:
            connection.close()

    def get(self, path, headers=(), **query):
        return self.request("GET", f"{path}?{urlencode(query)}" if query else path, headers=headers)

    def post(self, action, fields, headers=()):
        headers = {"content-type": "application/json", **dict(headers)}
        return self.request("POST", f"/api/{action}", json.dumps(fields), headers)


class Visitor:
    """Somebody with a name and a browser of their own, who runs no script."""

    def __init__(self, site, name):
        self._site, self._headers = site, {"cookie": f"review_browser={name}; review_author={name}"}

    def get(self, path, **query):
        reply = self._site.get(path, self._headers, **query)
        return self.get(reply.headers["location"]) if reply.status == 303 else reply

    def post(self, action, fields):
        reply = self._site.post(action, fields, self._headers).json
        assert "problems" not in reply, reply
        return reply


@contextmanager
def served(opened, token=None, port=0, **options):
    """`opened` is a suite, or a folder of them."""
    suites = Suites(getattr(opened, "folder", opened), **options)
    with serving(suites, "127.0.0.1", port, token, "tester") as address:
        yield Site(urlsplit(address).port)


class Keyboard:
    """A tab that is only ever given an address and keys, or with `click` what is on the screen."""

    def __init__(self, context, url):
        self.page, self.errors = context.new_page(), []
        self.page.set_default_timeout(120_000)
        self.page.on("pageerror", lambda error: self.errors.append(error))
        self.page.goto(url)
        self.wait()

    def wait(self):
        self.page.wait_for_selector("body[data-ready]:not([aria-busy])")
        assert not self.errors

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self.wait()

    def click(self, text, within="body"):
        """Presses the first button or link with those words."""
        scope = self.page.locator(within)
        scope.locator("a:visible, button:visible").filter(has_text=text).first.click()
        self.wait()

    def type(self, text):
        self.page.keyboard.type(text)

    def text(self, selector="main"):
        return " ".join(self.page.inner_text(selector).split())

    @property
    def case(self):
        """The id of the case on the page, or None on another page."""
        found = self.page.query_selector("#case")
        return found and found.get_attribute("data-id")
