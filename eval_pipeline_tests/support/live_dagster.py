"""`eval-pipeline ui` in a process of its own, and a browser that can reach nothing else."""

import contextlib
import http.client
import json
import shutil
import socket
import subprocess
import time

import psutil

from eval_pipeline_tests.support.projects import COMMAND

PATIENCE = 900
UNFINISHED = {"QUEUED", "NOT_STARTED", "STARTING", "STARTED", "CANCELING"}


def eventually(condition, seconds=PATIENCE):
    """Like `wait_until`, but slow to ask again, since each question costs the webserver CPU."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(1)
    return value


class Ui:
    def __init__(self, folder, cwd, port=None, flags=()):
        self.flags = flags
        with socket.create_server(("127.0.0.1", port or 0)) as free:
            self.port = free.getsockname()[1]
        self.folder, self.cwd, self.url = folder, cwd, f"http://127.0.0.1:{self.port}"
        self.log = cwd / "ui.log"

    def __enter__(self):
        with self.log.open("a", encoding="utf-8") as log:
            command = [*COMMAND, "ui", str(self.folder), "--port", str(self.port), *self.flags]
            self.process = psutil.Popen(command, cwd=self.cwd, stdout=log, stderr=subprocess.STDOUT)
        try:
            eventually(self._is_up)
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            self.kill()

    def kill(self):
        """As a power cut would: the whole tree, with no chance to clean up."""
        with contextlib.suppress(psutil.NoSuchProcess):
            for process in [self.process, *self.process.children(recursive=True)]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        self.process.wait()

    def ask(self, query, **variables):
        with contextlib.closing(
            http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        ) as server:
            body = json.dumps({"query": query, "variables": variables})
            server.request("POST", "/graphql", body, {"Content-Type": "application/json"})
            answer = json.load(server.getresponse())
        assert not answer.get("errors"), answer
        return answer["data"]

    def runs(self):
        """Newest first."""
        query = "{ runsOrError { ... on Runs { results { runId jobName status tags { key value } } } } }"
        return self.ask(query)["runsOrError"]["results"]

    def idle(self):
        query = "{ partitionBackfillsOrError { ... on PartitionBackfills { results { status } } } }"
        backfills = {found["status"] for found in self.ask(query)["partitionBackfillsOrError"]["results"]}
        return "REQUESTED" not in backfills and not UNFINISHED & {run["status"] for run in self.runs()}

    def stale(self, suite):
        """The stale status of each of the suite's assets, by the rest of its key."""
        nodes = self.ask("{ assetNodes { assetKey { path } staleStatus } }")["assetNodes"]
        paths = ((node["assetKey"]["path"], node["staleStatus"]) for node in nodes)
        return {"/".join(path[1:]): status for path, status in paths if path[0] == suite}

    def _is_up(self):
        assert self.process.poll() is None, self.log.read_text(encoding="utf-8")
        with contextlib.suppress(OSError):
            return self.ask("{ assetNodes { id } }")["assetNodes"]


def launch_backfill(page, path, partitions):
    """Materializes what a page shows, choosing "All" or "Failed" in the dialog."""
    page.goto(path)
    page.get_by_role("button", name="Materialize").first.click()
    dialog = page.get_by_role("dialog")
    launch = dialog.get_by_role("button", name="Launch backfill")

    def chosen():
        # The dialog opens before the partitions and their statuses have loaded.
        dialog.get_by_text(partitions, exact=True).click()
        return launch.count() and launch.is_enabled()

    eventually(chosen)
    launch.click()
    dialog.wait_for(state="hidden")


@contextlib.contextmanager
def browser_page(ui, width=1440, height=900):
    from playwright.sync_api import sync_playwright

    names = ("chromium", "chromium-browser", "google-chrome")
    executable = next(filter(None, map(shutil.which, names)), None)
    with sync_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=executable, args=[offline])
        page = browser.new_page(viewport={"width": width, "height": height}, base_url=ui.url)
        page.set_default_timeout(PATIENCE * 1000 / 3)
        yield page
        browser.close()
