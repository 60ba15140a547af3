"""The `http` variant."""

import base64
import json
import mimetypes
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import Field, JsonValue

from eval_pipeline.models.budget import RunBudget
from eval_pipeline.models.concurrency import FEW
from eval_pipeline.models.http_faults import Server, connection_fault, host_of
from eval_pipeline.models.recorder import Recordings, replayed_usage
from eval_pipeline.models.retries import ATTEMPTS, Retrier, Transient
from eval_pipeline.models.throttle import Throttle
from eval_pipeline.records.problems import CallError, Fatal
from eval_pipeline.records.recording import Recording
from eval_pipeline.records.result import Answer, Stop, Usage
from eval_pipeline.records.values import as_text, digest, excerpt, json_in, texts_in
from eval_pipeline.runtime import secrets
from eval_pipeline.runtime.secret_values import is_secret_name
from eval_pipeline.store.storable import storable
from eval_pipeline.variants.charges import Charges
from eval_pipeline.variants.envelope import reports_in
from eval_pipeline.variants.event_stream import is_stream, read_stream
from eval_pipeline.variants.external import ExternalVariant, expanded
from eval_pipeline.variants.script import read_input
from eval_pipeline.variants.templates import names_in, render, template_problems
from eval_pipeline.variants.variant import Caller, Setting

if TYPE_CHECKING:
    import aiohttp

_PAGE = re.compile(r"\ufeff?\s*(<(\?xml|!--)[^>]*>\s*)*<(!doctype html|html|head|body)\b", re.IGNORECASE)
_ONE_NAME = re.compile(r"\{\{\s*(\w+)\s*\}\}")


class HttpVariant(ExternalVariant):
    """Sends each case to a deployed service, as JSON. `${NAME}` reads an environment variable."""

    type: Literal["http"]
    url: str
    """The endpoint. An input in it, as in `/search?q={{ text }}`, is percent-encoded."""
    method: Literal["POST", "PUT", "GET"] = "POST"
    """GET sends no body, and puts the inputs in the query unless `url` names them."""
    headers: dict[str, str] = Field(default_factory=dict)
    """Such as `Authorization: Bearer ${SERVICE_TOKEN}`. They are never stored."""
    body: JsonValue = None
    """The JSON to send, with Jinja templates for its texts. The default is an object of the inputs."""
    attempts: int = Field(default=ATTEMPTS, ge=1)
    """How often a request is sent before a 5xx, a time-out or a dropped connection errors its case."""
    html: bool = False
    """Whether the service's answers are whole web pages. Otherwise such a reply is an error, as from a
    proxy or a login."""

    outside_fingerprint: ClassVar[frozenset[str]] = ExternalVariant.outside_fingerprint | {"attempts", "html"}
    secret: ClassVar[frozenset[str]] = frozenset({"headers"})

    def model_post_init(self, context: Any) -> None:
        _register(self.url, self.headers)

    def problems(self, folder: Path, inputs: list[str]) -> list[tuple[str, str]]:
        found = super().problems(folder, inputs)
        names = list(dict.fromkeys([*inputs, *self._added_names(), *filter(None, [self.message_name])]))
        templates = [("url", self.url), *(("body", text) for text in texts_in(self.body))]
        found += [(key, problem) for key, text in templates for problem in template_problems(text, names)]
        if not self.url.startswith(("http://", "https://", "${")):
            found.append(
                ("url", "it must start with http:// or https://, or with a variable such as ${URL}.")
            )
        if self.method == "GET" and self.body is not None:
            found.append(("body", "a GET has no body. Remove it, or use method: POST."))
        if self.model and not self._sends("model"):
            found.append(("model", "it is never sent. Put {{ model }} in the body or the url, or remove it."))
        if self.user and not self._sends(name := self.message_name or ""):
            found.append(("user", f"its message is never sent. Put {{{{ {name} }}}} in the body or the url."))
        return found

    @property
    def may_change_unseen(self) -> bool:
        return self.version is None

    @property
    def is_beyond_the_cap(self) -> bool:
        return self.max_cost_per_call is None

    @asynccontextmanager
    async def open(self, setting: Setting) -> AsyncIterator[Caller]:
        import aiohttp

        url, body = expanded(self.url), _mapped(self.body, expanded)
        headers = {name: expanded(value).strip() for name, value in self.headers.items()}
        _register(url, headers)
        secrets.register_settings(body)
        if not re.match(r"https?://[^/]", url):
            raise Fatal(f"The url {self.url} must start with http:// or https:// and a host.")
        if broken := [name for name, value in headers.items() if not (name + value).isprintable()]:
            raise Fatal(f"The header {broken[0]} holds a line break. Correct its value.")
        server = Server(host_of(url), "Check the variant's `headers`, then run again.")
        setting.concurrency.keep_to(FEW)
        retrier = Retrier(server.name, setting.budget.stopped, self.attempts)
        throttle = Throttle(setting.concurrency.ceiling)
        charges = Charges(setting, self.max_cost_per_call, is_variant=True)
        shaping = {name: secrets.lasting_value(name, value) for name, value in headers.items()}
        in_query = self.method == "GET" and self._sends_inputs_as_they_are()

        def request_for(values: dict[str, Any]) -> dict[str, Any]:
            request: dict[str, Any] = {"url": render(url, values, in_url=True)}
            if in_query:
                request["params"] = {name: as_text(value) for name, value in values.items()}
            elif self.method != "GET":
                request["json"] = (
                    values if body is None else _mapped(body, lambda text: _filled(text, values))
                )
            return request

        async def send(values: dict[str, Any], recordings: Recordings) -> Answer:
            values = {name: _file(v) if isinstance(v, Path) else v for name, v in values.items()}
            request = request_for(values)

            async def attempt() -> Answer:
                place = await throttle.enter(setting.budget.stopped)
                try:
                    place.send()
                    answer = await charges.paid(lambda _: self._request(session, server, request), recordings)
                    place.answered(answer.seconds or 0.0, {}, Usage())
                    return answer
                except Transient as fault:
                    if fault.refused:
                        place.refused(fault.retry_after)
                    raise
                finally:
                    place.failed()

            async def ask() -> Answer:
                return replace(await retrier.run(attempt), requests=None)

            if not (self.stateless if self.message_name else self.version):
                return await ask()
            sent = request_for(values | {"session": ""}) if self.message_name else request
            # Only a `version` says that the service is the one that another run asked.
            asked = [self.method, sent, self.output, self.model, self.version or recordings.run]
            return await _recorded(digest([*asked, shaping]), ask, recordings, setting.budget)

        async with (
            aiohttp.ClientSession(
                headers=headers,
                timeout=aiohttp.ClientTimeout(total=self.timeout, sock_connect=10),
                connector=aiohttp.TCPConnector(limit=0),
                # A cookie would carry one case's state into the next.
                cookie_jar=aiohttp.DummyCookieJar(),
                trust_env=True,
            ) as session,
            self._calling(setting, send) as caller,
        ):
            yield caller

    async def _request(
        self, session: "aiohttp.ClientSession", server: Server, request: dict[str, Any]
    ) -> Answer:
        import aiohttp

        started = time.perf_counter()
        try:
            # A redirect would hand the headers to a host that the suite doesn't name.
            async with session.request(self.method, allow_redirects=False, **request) as response:
                reply = await response.text(errors="replace")
        except ValueError as error:
            raise Fatal(f"No request to {server.name} can be made: {secrets.redact(str(error))}") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise connection_fault(error) from None
        if response.status >= 300:
            fault = server.status_fault(response.status, response.headers, reply)
            if isinstance(fault, CallError | Transient):
                fault.partial = reports_in(json_in(reply), self.model)
            raise fault
        if not reply.strip():
            raise CallError(f"the reply is empty (HTTP {response.status})")
        if not self.html and _PAGE.match(reply):
            raise CallError(
                "the reply is a web page. If that is the answer, set `html: true`", excerpt(reply, 2000)
            )
        if is_stream(response.content_type, reply):
            return replace(read_stream(reply, self.output, self.model), seconds=time.perf_counter() - started)
        if response.content_type.endswith("json") and reply.lstrip()[0] in "[{" and json_in(reply) is None:
            raise CallError("the reply's JSON is cut short or broken", excerpt(reply, 2000))
        return self._read(reply, started)

    def _sends(self, name: str) -> bool:
        used = {used for text in (self.url, *texts_in(self.body)) for used in names_in(text)}
        return self._sends_inputs_as_they_are() or bool(used & {name, "inputs"})

    def _sends_inputs_as_they_are(self) -> bool:
        return not names_in(self.url) if self.method == "GET" else self.body is None


async def _recorded(
    identity: str, ask: Callable[[], Awaitable[Answer]], recordings: Recordings, budget: RunBudget
) -> Answer:
    """Replays a service's whole answer, since the model requests behind it are out of sight."""
    if found := recordings.find(draw := recordings.draw(identity)):
        answer = Answer.from_json(json.loads(found.body))
        return replace(answer, usage=replayed_usage(answer.usage or [Usage()], found, recordings, budget))
    began, answer = time.time(), await ask()
    if answer.stop is not Stop.TRUNCATED and storable(data := answer.to_json()) == data:
        recordings.keep(draw, Recording(json.dumps(data).encode(), began, answer.seconds))
    return answer


def _register(url: str, headers: dict[str, str]) -> None:
    secrets.register_url(url)
    for name, value in headers.items():
        secrets.register_variable(name, value.split(" ", 1)[-1])
        if is_secret_name(name) and "${" not in value:
            secrets.register(value.split(" ", 1)[-1])


def _file(path: Path) -> dict[str, str]:
    media_type = mimetypes.guess_type(path)[0] or "application/octet-stream"
    return {
        "name": path.name,
        "media_type": media_type,
        "base64": base64.b64encode(read_input(path)).decode(),
    }


def _filled(template: str, values: dict[str, Any]) -> Any:
    """A template that is one name and nothing else keeps the value's type."""
    if (alone := _ONE_NAME.fullmatch(template)) and alone[1] in (*values, "inputs"):
        return values.get(alone[1], values)
    return render(template, values)


def _mapped(value: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _mapped(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_mapped(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
