"""OTLP's two encodings, and the variants that Grafana Tempo exports, read into plain spans."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from rerail.errors import BadEvent
from rerail.formats.values import Json, first, table, tables, text

STATUS_OK, STATUS_ERROR = 1, 2
INHERITED = ("service.name", "gen_ai.agent.name", "rerail.run_id")  # what a span takes from its resource
_STATUSES = {"1": STATUS_OK, "STATUS_CODE_OK": STATUS_OK, "2": STATUS_ERROR, "STATUS_CODE_ERROR": STATUS_ERROR}
_HEX = re.compile(r"(?:[0-9a-fA-F]{16}){1,2}")


@dataclass(slots=True)
class Span:
    trace_id: str  # ids are lower-case hex, and empty if absent or invalid
    id: str
    parent_id: str
    name: str
    start: int  # Unix nanoseconds
    end: int
    status: int
    status_message: str
    attributes: Json  # its own, over those of its events, over those of its resource


def is_otlp(document: Json) -> bool:
    return isinstance(_resources(document), list)


def spans_from_json(document: Any) -> Iterator[Span]:
    if not isinstance(document, dict) or not isinstance(_resources(document), list | None):
        raise BadEvent("OTLP JSON is an object with a list under `resourceSpans`")
    for group in tables(_resources(document)):
        resource = _inherited(_json_attributes(table(group.get("resource")).get("attributes")))
        for scope in tables(first(group, "scopeSpans", "instrumentationLibrarySpans", "scope_spans")):
            for span in tables(scope.get("spans")):
                attributes = dict(resource)
                for holder in (*tables(span.get("events")), span):
                    attributes |= _json_attributes(holder.get("attributes"))
                status = table(span.get("status"))
                yield Span(
                    _json_id(first(span, "traceId", "trace_id")),
                    _json_id(first(span, "spanId", "span_id")),
                    _json_id(first(span, "parentSpanId", "parent_span_id")),
                    text(span.get("name")) or "",
                    _nanoseconds(first(span, "startTimeUnixNano", "start_time_unix_nano")),
                    _nanoseconds(first(span, "endTimeUnixNano", "end_time_unix_nano")),
                    _STATUSES.get(str(status.get("code")), 0),
                    text(status.get("message")) or "",
                    attributes,
                )


def spans_from_protobuf(raw: bytes) -> Iterator[Span]:
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    try:
        request = ExportTraceServiceRequest.FromString(raw)
    except DecodeError:
        raise BadEvent("the body is not an ExportTraceServiceRequest in protobuf") from None
    for group in request.resource_spans:
        resource = _inherited(_proto_attributes(group.resource.attributes))
        for scope in group.scope_spans:
            for span in scope.spans:
                attributes = dict(resource)
                for event in span.events:
                    attributes |= _proto_attributes(event.attributes)
                yield Span(
                    _id(span.trace_id),
                    _id(span.span_id),
                    _id(span.parent_span_id),
                    span.name,
                    span.start_time_unix_nano,
                    span.end_time_unix_nano,
                    span.status.code,
                    span.status.message,
                    attributes | _proto_attributes(span.attributes),
                )


def _resources(document: Json) -> Any:
    return first(table(document.get("trace")) or document, "resourceSpans", "resource_spans", "batches")


def _inherited(resource: Json) -> Json:
    return {key: resource[key] for key in INHERITED if key in resource}


def _id(raw: bytes) -> str:
    return raw.hex() if any(raw) and len(raw) <= 16 else ""


def _json_id(value: Any) -> str:
    """The specification says hex; Tempo's API and stock protobuf libraries write base64."""
    try:
        return _id(bytes.fromhex(value) if _HEX.fullmatch(value) else base64.b64decode(value, validate=True))
    except (TypeError, ValueError):
        return ""


def _nanoseconds(value: Any) -> int:
    try:
        return max(0, min(int(value), 2**64 - 1))
    except (TypeError, ValueError, OverflowError):
        return 0


def _json_attributes(pairs: Any, depth: int = 0) -> Json:
    return {str(pair.get("key")): _json_value(table(pair.get("value")), depth) for pair in tables(pairs)}


def _json_value(value: Json, depth: int) -> Any:
    if depth > 50:
        return None
    for kind, held in value.items():
        match kind:
            case "arrayValue" | "array_value":
                return [_json_value(item, depth + 1) for item in tables(table(held).get("values"))]
            case "kvlistValue" | "kvlist_value":
                return _json_attributes(table(held).get("values"), depth + 1)
            case "intValue" | "int_value" if isinstance(held, str) and re.fullmatch(r"-?[0-9]{1,19}", held):
                return int(held)
            case _ if kind.endswith(("Value", "_value")):
                return held
    return None


def _proto_attributes(pairs: Iterable[Any]) -> Json:
    return {pair.key: _proto_value(pair.value) for pair in pairs}


def _proto_value(value: Any) -> Any:
    match value.WhichOneof("value"):
        case "array_value":
            return [_proto_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return _proto_attributes(value.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
        case None:
            return None
        case kind:
            return getattr(value, kind)
