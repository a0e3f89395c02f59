"""What every request passes first: the Host and Origin check, the size cap, and the metrics."""

from __future__ import annotations

from time import perf_counter
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rerail.server import metrics
from rerail.server.options import Options, is_loopback
from rerail.server.wire import body_limit, refusal, too_large


class Guard:
    def __init__(self, app: ASGIApp, options: Options) -> None:
        self._app = app
        self._local = is_loopback(options.host)
        self._public = urlsplit((options.public_url or "").lower())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        began, status, room = perf_counter(), 500, body_limit(scope)

        async def capped() -> Message:
            nonlocal room
            message = await receive()
            room -= len(message.get("body", b""))
            if room < 0:
                raise too_large(scope)
            return message

        async def noted(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), (b"x-content-type-options", b"nosniff")]
            await send(message)

        try:
            problem = self._problem(scope)
            await (refusal(scope, problem) if problem else self._app)(scope, capped, noted)
        finally:
            route = getattr(scope.get("route"), "path_format", "other")
            metrics.REQUESTS.labels(route, status).inc()
            metrics.SECONDS.labels(route).observe(perf_counter() - began)

    def _problem(self, scope: Scope) -> HTTPException | None:
        """Any web page can make its visitor's browser call loopback, directly or by pointing its own name there."""
        headers = Headers(scope=scope)
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if self._local and not self._is_ours(host):
            return HTTPException(403, "foreign Host header: use localhost, or set RERAIL_PUBLIC_URL behind a proxy")
        own = (f"http://{host}", f"{self._public.scheme}://{self._public.netloc}")
        if self._local and origin is not None and origin.lower() not in own:
            return HTTPException(403, "foreign Origin header: other sites' pages may not call this server")
        return too_large(scope) if int(headers.get("content-length", 0)) > body_limit(scope) else None

    def _is_ours(self, host: str) -> bool:
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            return False
        return "@" not in host and (is_loopback(name) or name == self._public.hostname)
