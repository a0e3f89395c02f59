"""Request bodies in, answers and refusals out."""

from __future__ import annotations

import gzip
import io
import zlib
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
from fastapi import Request, Response
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped,unused-ignore]
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import Scope

from rerail.errors import BadEvent
from rerail.formats.values import parse_json

MIB = 1024 * 1024
LIMITS = {"/v1/steps": 16 * MIB, "/v1/hooks/claude-code": 16 * MIB, "/v1/traces": 64 * MIB}
INLINE_BYTES = 32 * 1024  # a larger body is read in a thread, so that it holds up no other request
PROTOBUF = "application/x-protobuf"

T = TypeVar("T")


def body_limit(scope: Scope) -> int:
    return LIMITS.get(scope["path"], MIB)


def too_large(scope: Scope) -> HTTPException:
    return HTTPException(413, f"the body may have {body_limit(scope) // MIB} MiB at most, also once decompressed")


def media_type(scope: Scope) -> str:
    return Headers(scope=scope).get("content-type", "").partition(";")[0].strip().lower()


async def read_body(request: Request, parse: Callable[[bytes], T]) -> T:
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip"):
        raise HTTPException(415, "the only Content-Encoding accepted is gzip")
    raw = await request.body()
    if encoding == "identity" and len(raw) <= INLINE_BYTES:
        return parse(raw)
    async with request.app.state.parsers:
        return await run_in_threadpool(lambda: parse(_gunzip(raw, request.scope) if encoding == "gzip" else raw))


async def read_json(request: Request, kind: type[T]) -> T:
    """The body as `kind`, whatever its Content-Type. An empty body is `{}`."""
    try:
        return await read_body(request, lambda raw: msgspec.convert(parse_json(raw or b"{}"), kind))
    except msgspec.ValidationError as error:
        raise BadEvent(str(error)[:300]) from None


def answer(value: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    headers = {"Cache-Control": "no-store", **(headers or {})}
    return Response(msgspec.json.encode(value), status, headers, "application/json")


def refusal(scope: Scope, error: HTTPException) -> Response:
    """`{"error": ...}`, or the `google.rpc.Status` that OTLP asks for."""
    headers, reason = dict(error.headers or {}), error.detail.encode(errors="replace").decode()
    if scope["path"] != "/v1/traces":
        return answer({"error": reason}, error.status_code, headers)
    if media_type(scope) == PROTOBUF:
        return Response(Status(message=reason).SerializeToString(), error.status_code, headers, PROTOBUF)
    return answer({"message": reason}, error.status_code, headers)


def _gunzip(raw: bytes, scope: Scope) -> bytes:
    try:
        plain = gzip.GzipFile(fileobj=io.BytesIO(raw)).read(body_limit(scope) + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise BadEvent(f"the body is not valid gzip: {error}") from None
    if len(plain) > body_limit(scope):
        raise too_large(scope)
    return plain
