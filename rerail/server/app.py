"""The HTTP application: its routes, and how errors become statuses."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from rerail.errors import BadState, RerailError, Unavailable
from rerail.server import agents, claude_code, console, operators, traces
from rerail.server.access import Agent
from rerail.server.backend import Backend, Services
from rerail.server.guard import Guard
from rerail.server.openapi import SCHEMAS
from rerail.server.options import Options
from rerail.server.webhook import Webhook
from rerail.server.wire import answer, refusal
from rerail.streams.control import UnknownRun

RETRY_AFTER = {"Retry-After": "2"}
PARSERS = 2  # large bodies read at once; more would only use more memory

status = APIRouter(tags=["status"])


@status.get("/healthz")
def health(services: Services) -> Response:
    """200 while Kafka and Redis answer, else 503. Needs no token, so it gives no addresses."""
    parts = {"kafka": "up", "redis": "up"}
    for part, check in (("kafka", services.publisher.check), ("redis", services.database.ping)):
        try:
            check()
        except Unavailable:
            parts[part] = "down"
    return answer(parts, 503, RETRY_AFTER) if "down" in parts.values() else answer(parts)


@status.get("/metrics", response_class=Response)
def prometheus_metrics(_: Agent) -> Response:
    return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)


def create_app(backend: Backend, options: Options) -> FastAPI:
    """The application closes `backend` when it stops."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        webhook = Webhook(backend, options.webhook_url, options.public_url) if options.webhook_url else None
        if webhook:
            webhook.start()
        yield
        if webhook:
            webhook.close()
        await backend.close()

    # FastAPI's documentation pages would load scripts from other sites.
    app = FastAPI(title="rerail", version=version("rerail"), docs_url=None, redoc_url=None, lifespan=lifespan)
    app.state.backend, app.state.options, app.state.parsers = backend, options, asyncio.Semaphore(PARSERS)
    app.add_middleware(Guard, options=options)
    for kind in (HTTPException, RerailError, RequestValidationError, ClientDisconnect, RecursionError):
        app.add_exception_handler(kind, _refuse)
    for router in (agents.router, traces.router, claude_code.router, operators.router, console.router, status):
        app.include_router(router)
    generate = app.openapi

    def with_schemas() -> dict[str, object]:
        document = generate()
        document["components"]["schemas"] |= SCHEMAS
        return document

    app.openapi = with_schemas  # type: ignore[method-assign]
    return app


async def _refuse(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            problem = error
        case RequestValidationError():
            problem = HTTPException(400, "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors()))
        case Unavailable():
            problem = HTTPException(503, str(error), RETRY_AFTER)
        case UnknownRun():
            problem = HTTPException(404, str(error))
        case BadState():
            problem = HTTPException(500, str(error))
        case RecursionError():
            problem = HTTPException(400, "the body is nested too deeply")
        case _:
            problem = HTTPException(400, str(error))
    return refusal(request.scope, problem)
