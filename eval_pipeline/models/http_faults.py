"""Sorts an HTTP fault: try again, fail this call, or stop the run."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from http.client import responses
from typing import Any
from urllib.parse import urlsplit

from eval_pipeline.models.responses import may_be_billed
from eval_pipeline.models.retries import Transient, retry_after
from eval_pipeline.records.problems import CallError, Fatal
from eval_pipeline.records.values import as_text, excerpt, json_in
from eval_pipeline.runtime.secrets import redact
from eval_pipeline.runtime.transfer import REFUSALS

_NO_MONEY = re.compile(
    r"spend_limit_reached|insufficient_quota|billing_error|billing_hard_limit|organization_on_hold"
    r"|credit balance is too low|reached your specified [\w ]*usage limits"
)
_NO_MODEL = re.compile(r"model_not_found|invalid model|not a valid model", re.IGNORECASE)
_LONGEST_MESSAGE = 2000
_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "overloaded_error": 529,
}
# The codes of a response that has failed in OpenAI's Responses API.
_WRONG_REQUEST = re.compile(r"invalid_(prompt|.*image)|.*image_|.*_policy|context_length_exceeded")


@dataclass(frozen=True)
class Server:
    """What error messages say of a server."""

    name: str
    key_remedy: str
    model: str | None = None
    """None for a service that is no model API, where a 403 or a 404 may be about one case only."""

    def status_fault(self, status: int, headers: Mapping[str, str], body: str) -> Exception:
        said = error_text(body)
        phrase = "Overloaded" if status == 529 else responses.get(status, "")
        cause = f"HTTP {status} {phrase}".strip()
        quoted = f"({cause}: {said})" if said else f"({cause})"
        if status == 402 or _NO_MONEY.search(body):
            return Fatal(
                f"The account at {self.name} has no credit or quota left {quoted}. "
                "Add credit or raise its limit, then run again."
            )
        if status == 401 or (status == 403 and self.model):
            return Fatal(f"{self.name} refused the key {quoted}. {self.key_remedy}")
        if self.model and (status == 404 or (status == 400 and _NO_MODEL.search(body))):
            return Fatal(
                f'{self.name} has no model "{self.model}" {quoted}. '
                "Correct `model` in suite.yaml or --model, and check the base URL."
            )
        if status in (408, 409, 429) or (status >= 500 and status != 501):
            return Transient(
                f"{cause}: {said}" if json_in(body) else cause,
                said,
                retry_after=retry_after(headers),
                refused=status in REFUSALS,
                maybe_billed=may_be_billed(status, bool(self.model) and isinstance(json_in(body), dict)),
            )
        if status == 413 and self.model:
            return CallError(
                f"the request is too large for {self.name}. Send less text, or smaller files", said
            )
        return CallError(f"{cause}: {said}" if said else cause, said)

    def reported_fault(self, error: Any) -> Exception:
        """Returns the exception for an error that came with status 200, or in a batch."""
        about = error if isinstance(error, dict) else {}
        code = as_text(about.get("code") or about.get("status"))
        status = _STATUSES.get(as_text(about.get("type")), 502)
        if re.fullmatch(r"[45]\d\d", code):
            status = int(code)
        elif code == "rate_limit_exceeded":
            status = 429
        elif _WRONG_REQUEST.match(code):
            status = 400
        return self.status_fault(status, {}, json.dumps({"error": error}))


def connection_fault(error: BaseException) -> Transient:
    """Classifies an aiohttp request that got no whole response."""
    import aiohttp

    chain = [error]
    while chain[-1].__cause__:
        chain.append(chain[-1].__cause__)
    detail = redact(next((str(link) for link in reversed(chain) if str(link)), ""))
    if any(isinstance(link, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError) for link in chain):
        return Transient("cannot connect", detail, unreachable=True)
    if any(isinstance(link, TimeoutError) for link in chain):
        return Transient(
            "the request timed out", "Raise `timeout` if answers take longer.", maybe_billed=True
        )
    return Transient("the connection dropped", detail, maybe_billed=True)


def host_of(url: str) -> str:
    """The URL without its credentials, path and query."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def error_text(body: str) -> str:
    """Returns the message in an error's body, fit to be shown and stored."""
    return excerpt(redact(_message(body)), _LONGEST_MESSAGE if json_in(body) else 300)


def _message(body: str) -> str:
    value = json_in(body)
    value, upstream = value[0] if isinstance(value, list) and value else value, None
    while isinstance(value, dict):
        # A gateway's own message may say no more than that its provider failed.
        upstream = about.get("raw") if isinstance(about := value.get("metadata"), dict) else upstream
        value = value.get("error") or value.get("message") or value.get("detail")
    said = value if isinstance(value, str) else body
    return f"{said}: {_message(as_text(upstream))}" if upstream else said
