"""Listening, and who is let in."""

import base64
import ipaddress
import os
import secrets
import socket
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from segeval_dist.errors import InputError
from segeval_dist.history import Database, History

LEAST_TOKEN_LENGTH = 16
MOST_REQUEST_BYTES = 1 << 16


@dataclass(frozen=True)
class Guard:
    app: ASGIApp
    token: str = field(repr=False)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(Headers(scope=scope)) if scope["path"] != "/health" else None
        # The parser's own limit is only on a head that has not yet come whole.
        if sum(map(len, chain([scope["raw_path"], scope["query_string"]], *scope["headers"]))) > MOST_REQUEST_BYTES:
            refusal = JSONResponse({"detail": "The request is over 64 KiB."}, 431, {"Connection": "close"})
        await (refusal or self.app)(scope, receive, send)

    def _refusal(self, headers: Headers) -> JSONResponse | None:
        if headers.get("content-length", "0") != "0" or "transfer-encoding" in headers:
            return JSONResponse({"detail": "No request takes a body."}, 413, {"Connection": "close"})
        if self.token:
            if secrets.compare_digest(_offered(headers.get("authorization", "")), self.token.encode()):
                return None
            detail = "Send the token as `Authorization: Bearer TOKEN`, or as the password."
            return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": 'Basic realm="segeval"'})
        # Any web page could otherwise point a name of its own at this machine, and read the answers.
        host = headers.get("host", "")
        if _is_loopback(host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]):
            return None
        return JSONResponse({"detail": "Under any name but localhost, the server needs SEGEVAL_TOKEN."}, 403)


def serve_history(host: str, port: int, say: Callable[[str], None]) -> None:
    token = os.environ.get("SEGEVAL_TOKEN", "").strip()
    if (token or not _is_loopback(host)) and len(token) < LEAST_TOKEN_LENGTH:
        raise InputError(
            f"{'The token is too short' if token else f'Others could reach {host!r}, so it needs a token'}. Set "
            f"SEGEVAL_TOKEN to {LEAST_TOKEN_LENGTH} or more random characters, as `openssl rand -hex 32` gives."
        )
    from segeval_dist.web.app import create_app
    from segeval_dist.web.charts import trend_chart
    from segeval_dist.web.viewer import warm_up

    history = History(Database())
    for prepare in (warm_up, trend_chart):
        threading.Thread(target=prepare, daemon=True).start()
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on {host}, port {port} ({error}). Choose another with --port.") from None
    # asyncio sets this only on sockets that it made. Without it, each answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    say(f"Serving {history.database.name} at http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
    app = Guard(create_app(history), token)
    # Of uvicorn's two parsers, only this one has a limit.
    parser: dict[str, Any] = {"http": "h11", "h11_max_incomplete_event_size": MOST_REQUEST_BYTES}
    uvicorn.Server(uvicorn.Config(app, log_level="warning", lifespan="off", ws="none", **parser)).run([listener])


def _offered(authorization: str) -> bytes:
    scheme, _, value = authorization.partition(" ")
    if scheme.lower() != "basic":
        return value.strip().encode("latin-1") if scheme.lower() == "bearer" else b""
    try:
        return base64.b64decode(value).partition(b":")[2]
    except ValueError:
        return b""


def _is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
