"""The OTLP/HTTP receiver. Between batches, each run's `Trail` waits in Redis for whichever server is next."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import msgspec
from fastapi import APIRouter, HTTPException, Request, Response
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceResponse,
)
from starlette.concurrency import run_in_threadpool

from rerail.errors import BadEvent, Unavailable
from rerail.formats.otlp import Span, spans_from_json, spans_from_protobuf
from rerail.formats.traces import Trail, by_run, trace_events
from rerail.formats.values import parse_json, to_step
from rerail.server import metrics
from rerail.server.access import Agent
from rerail.server.backend import Backend, Services
from rerail.server.publisher import Record, record
from rerail.server.wire import PROTOBUF, answer, media_type, read_body

MAX_SPANS = 100_000
TRAIL_S = 2 * 3600
ENDED_TRAIL_S = 600  # enough for an exporter's retries

router = APIRouter(tags=["agents"])
_decode_trail = msgspec.msgpack.Decoder(Trail).decode


@router.post("/v1/traces", openapi_extra={"requestBody": {"content": {PROTOBUF: {}, "application/json": {}}}})
async def receive_traces(_: Agent, request: Request, services: Services) -> Response:
    """OTLP/HTTP. GenAI and OpenInference spans become steps; other spans are ignored."""
    kind = media_type(request.scope)
    if kind not in (PROTOBUF, "application/json"):
        raise HTTPException(415, f"the Content-Type must be {PROTOBUF} or application/json")
    runs, problems = await read_body(
        request,
        lambda raw: _sort_out(spans_from_protobuf(raw) if kind == PROTOBUF else spans_from_json(parse_json(raw))),
    )
    if runs:
        records, trails = await run_in_threadpool(_map, services, runs, problems)
        await services.publisher.publish(records, "traces")
        await run_in_threadpool(_save, services, trails)  # only now, so that a batch sent again maps as it did
    metrics.EVENTS.labels("traces", "rejected").inc(len(problems))
    if kind == PROTOBUF:
        partial = (
            ExportTracePartialSuccess(rejected_spans=len(problems), error_message=problems[0]) if problems else None
        )
        return Response(ExportTraceServiceResponse(partial_success=partial).SerializeToString(), media_type=PROTOBUF)
    return answer(
        {"partialSuccess": {"rejectedSpans": str(len(problems)), "errorMessage": problems[0]}} if problems else {}
    )


def _sort_out(parsed: Iterator[Span]) -> tuple[dict[str, list[Span]], list[str]]:
    spans = list(islice(parsed, MAX_SPANS + 1))
    if len(spans) > MAX_SPANS:
        raise HTTPException(413, f"a request may have {MAX_SPANS:,} spans at most")
    return by_run(spans), [
        "a span has no valid trace id or span id" for span in spans if not (span.trace_id and span.id)
    ]


def _map(services: Backend, runs: dict[str, list[Span]], problems: list[str]) -> tuple[list[Record], dict[str, Trail]]:
    records, trails = [], _load(services, list(runs))
    for run_id, spans in runs.items():
        for event in trace_events(run_id, spans, trails[run_id]):
            try:
                records.append(record(to_step(event)))
            except BadEvent as error:
                problems.append(str(error))
    return records, {run_id: trail for run_id, trail in trails.items() if trail.sightings and not trail.forgetful}


def _load(services: Backend, run_ids: list[str]) -> dict[str, Trail]:
    """Without Redis, spans still reach Kafka, and the mapper leaves out what it could count twice."""
    try:
        with services.database.client() as client:
            stored = client.mget([services.key("trail", run_id) for run_id in run_ids])
        return {run_id: _decode_trail(raw) if raw else Trail() for run_id, raw in zip(run_ids, stored, strict=True)}
    except (Unavailable, msgspec.DecodeError):
        return {run_id: Trail(forgetful=True) for run_id in run_ids}


def _save(services: Backend, trails: dict[str, Trail]) -> None:
    with suppress(Unavailable), services.database.client() as client:
        writes = client.pipeline(transaction=False)
        for run_id, trail in trails.items():
            kept_s = ENDED_TRAIL_S if trail.ended else TRAIL_S
            writes.set(services.key("trail", run_id), msgspec.msgpack.encode(trail), ex=kept_s)
        writes.execute()
