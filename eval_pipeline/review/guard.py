"""Keeps out other machines, and other sites' pages in the user's own browser."""

import hashlib
import re
import secrets
from ipaddress import ip_address

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HOST = re.compile(r"(?:\[([0-9a-f:]+)\]|([a-z0-9.-]+))(?::[0-9]{1,5})?", re.IGNORECASE)
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
}


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    """Decides which requests are let in.

    Without a token, Host must be a loopback name, which defeats DNS rebinding. With one, any will do.
    """

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._secret = app, _hashed(token) if token else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update({name: value for name, value in _HEADERS.items() if name not in headers})
            await send(message)

        answer = self._intercept(Request(scope)) if scope["type"] == "http" else None
        await (answer or self._app)(scope, receive, send_guarded)

    def _intercept(self, request: Request) -> Response | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        named = _HOST.fullmatch(host)
        if not (self._secret or (named and is_loopback(named[1] or named[2]))):
            return PlainTextResponse("This app answers only to 127.0.0.1 and localhost.", 403)
        if origin is not None and origin.lower() not in (f"http://{host}".lower(), f"https://{host}".lower()):
            return PlainTextResponse("This app answers only its own pages.", 403)
        return self._admit(request, self._secret) if self._secret else None

    def _admit(self, request: Request, secret: str) -> Response | None:
        # Browsers share cookies between ports, so each token has a cookie of its own.
        cookie = f"review_{_hashed(secret)[:8]}"
        if secrets.compare_digest(_hashed(request.query_params.get("token", "")), secret):
            rest = request.url.remove_query_params("token")
            path = rest.path.lstrip("/\\")
            response = RedirectResponse(f"/{path}?{rest.query}".rstrip("?"), 303)
            response.set_cookie(cookie, secret, httponly=True, samesite="lax")
            return response
        bearer = _hashed(request.headers.get("authorization", "").removeprefix("Bearer "))
        if any(
            secrets.compare_digest(s.encode(), secret.encode())
            for s in (request.cookies.get(cookie, ""), bearer)
        ):
            return None
        return PlainTextResponse(
            "This needs its token. Open the address that `eval-pipeline ui` or `review` printed.", 401
        )


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
