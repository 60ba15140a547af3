"""Serves the review app."""

import errno
import gc
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlencode

import uvicorn

from eval_pipeline.pipeline.audit import audit_queue
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.values import counted
from eval_pipeline.review.app import create_app
from eval_pipeline.review.guard import is_loopback
from eval_pipeline.review.open_suite import OpenSuite, Review
from eval_pipeline.review.rendering import load_templates
from eval_pipeline.review.side_by_side import side_by_side
from eval_pipeline.review.suites import Suites
from eval_pipeline.suite.addresses import REVIEW_PORT

_SHORTEST_TOKEN = 16
_MOST_SECONDS_PREPARED = 1.5
"""If the first page took more CPU than this, the others are not prepared before it is served."""


def serve(
    suites: Suites,
    host: str,
    port: int,
    token: str | None,
    run: str | None,
    author: str,
    say: Callable[[str], None],
) -> None:
    """Returns when it is interrupted. Raises `BadInput` before it listens, if it cannot."""
    _check_token(token, host)
    opened = suites.named("") if suites.is_one else None
    if opened:
        opened.run_named(run)
    elif run:
        raise BadInput("--run names a run of one suite. Name that suite's folder, or leave --run out.")
    with _listen(host, port) as listener:
        what = opened.name if opened else counted(len(suites.all()), "suite")
        say(f"Reviewing {what} as {author} at {with_query(_address(host, listener), run=run, token=token)}")
        say("Ctrl-C here stops it.")
        if opened:
            _prepare(opened, run)
        _server(suites, author, token).run([listener])


@contextmanager
def serving(suites: Suites, host: str, port: int | None, token: str | None, author: str) -> Iterator[str]:
    """Serves in a thread, and gives its address. With no `port`, it takes the usual one or else any."""
    _check_token(token, host)
    try:
        listener = _listen(host, REVIEW_PORT if port is None else port, "--review-port")
    except BadInput:
        if port is not None:
            raise
        listener = _listen(host, 0)
    with listener:
        server = _server(suites, author, token)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield _address(host, listener)
        finally:
            suites.stop()
            server.should_exit = True
            thread.join(5)


def with_query(address: str, **query: str | None) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{address}/{'?' * bool(given)}{given}"


def address_of(host: str, port: int) -> str:
    """Where others reach what listens there."""
    name = socket.gethostname() if host in ("", "0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return f"http://{name}:{port}"


def _address(host: str, listener: socket.socket) -> str:
    return address_of(host, listener.getsockname()[1])


def _check_token(token: str | None, host: str) -> None:
    if len(token or "") < _SHORTEST_TOKEN and (token or not is_loopback(host)):
        why = (
            "The token is too short."
            if token
            else f"Others could reach {host or 'that'}, so it needs a token."
        )
        raise BadInput(
            f"{why} Set EVAL_PIPELINE_REVIEW_TOKEN or --token to {_SHORTEST_TOKEN} characters or more."
        )


def _server(suites: Suites, author: str, token: str | None) -> uvicorn.Server:
    app = create_app(suites, author, token)
    # Older versions would give the whole process uvloop, on which two runs cannot start workers at once.
    return uvicorn.Server(
        uvicorn.Config(
            app, loop="asyncio", log_level="warning", lifespan="off", ws="none", proxy_headers=False
        )
    )


def _prepare(opened: OpenSuite, run: str | None) -> None:
    """Does now what would make the first view of a page slow. The page itself tells of any problem."""
    began = time.process_time()
    with suppress(BadInput):
        review = opened.review(run)
        _ = review.waiting, review.ranking
        if time.process_time() - began <= _MOST_SECONDS_PREPARED:
            _prepare_other_pages(opened, review)
    # Each full collection would otherwise walk the whole run, in the middle of some page.
    gc.freeze()
    gc.set_threshold(50_000)


def _prepare_other_pages(opened: OpenSuite, review: Review) -> None:
    load_templates()
    _ = review.row_index.texts, review.row_index.passed_sample, review.row_index.slices
    if review.labelled:
        audit_queue(review)
        opened.suspects(review.view)
        side_by_side(opened, review.view.run)


def _listen(host: str, port: int, flag: str = "--port") -> socket.socket:
    # asyncio turns Nagle's delay off only on sockets that name their protocol.
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    try:
        if os.name == "posix":
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
        listener.listen()
    except OSError as error:
        listener.close()
        remedy = f"Pick another {flag}" if error.errno in (errno.EADDRINUSE, errno.EACCES) else "Check --host"
        raise BadInput(f"Cannot listen on {host}, port {port}: {error.strerror}. {remedy}.") from None
    return listener
