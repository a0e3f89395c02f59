import dataclasses
import json

import pytest
from google.protobuf.json_format import MessageToDict
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic_ai import Agent
from pydantic_ai.capabilities import Instrumentation
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.instrumented import InstrumentationSettings

from rerail.formats.files import read_steps
from tests.server.helpers import steps_in_kafka, summary
from tests.services import Redis

PROTOBUF = {"Content-Type": "application/x-protobuf"}


def recorded(calls, content=True):
    """The spans of a real Pydantic AI agent that makes the same call so many times."""
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))

    def model(messages, _):
        asks = len(messages) < 2 * calls
        return ModelResponse([ToolCallPart("search", {"query": "price"}) if asks else TextPart("I give up.")])

    def search(query: str) -> str:
        return "No results. API_KEY=hunter2-9f8e7d6c5b4a"

    tracing = Instrumentation(InstrumentationSettings(tracer_provider=provider, include_content=content))
    Agent(FunctionModel(model), tools=[search], name="pricer", capabilities=[tracing]).run_sync("Find the price")
    spans = exporter.get_finished_spans()
    return f"{spans[0].context.trace_id:032x}", spans


def export(http, spans):
    sent = http.post("/v1/traces", content=encode_spans(spans).SerializeToString(), headers=PROTOBUF)
    assert (sent.status_code, sent.headers["Content-Type"], sent.content) == (200, PROTOBUF["Content-Type"], b"")


@pytest.mark.parametrize(("calls", "content", "loops"), [(3, True, 1), (2, True, 0), (6, False, 0)])
def test_spans_sent_twice_to_different_servers_count_once(serve, shared_stack, calls, content, loops):
    servers, (run_id, spans) = [serve(shared_stack.connection) for _ in range(2)], recorded(calls, content)
    for number, span in enumerate(spans):
        export(servers[number % 2], [span])
        export(servers[number % 3 % 2], spans[: number + 1][::-1])
    run = summary(servers[0], run_id, phase="ended")
    assert (run["agent"], run["status"], run["spent"][0]) == ("pricer", "completed", calls + 1)
    assert run.get("goal") == ("Find the price" if content else None)
    assert [each["detector"] for each in servers[0].get(f"/v1/runs/{run_id}/decisions").json()].count(
        "query_loop"
    ) == loops


def test_json_gives_what_a_file_gives_but_masked(serve, connection, tmp_path):
    document = MessageToDict(encode_spans(recorded(2)[1]))
    (path := tmp_path / "trace.json").write_text(json.dumps(document))
    assert serve(connection).post("/v1/traces", json=document).json() == {}
    stored = [event for _, event in steps_in_kafka(connection)]
    assert [event["event_id"] for event in stored] == [step.event_id for step in read_steps(path, pytest.fail)]
    assert [event["args"] for event in stored if "args" in event] == [{"query": "price"}] * 2
    assert "hunter2" not in str(stored)


def test_without_redis_each_call_still_arrives_once(serve, service, connection):
    http = serve(dataclasses.replace(connection, redis=service(Redis).url))
    for span in recorded(3)[1]:
        export(http, [span])
    assert [event["type"] for _, event in steps_in_kafka(connection)].count("tool_call") == 3


def test_answers_follow_the_protocol(serve, connection):
    http = serve(connection)
    export(http, [])
    assert http.post("/v1/traces", json={"future": 1}).json() == {}
    bad = http.post("/v1/traces", content=b"\xff\xff", headers=PROTOBUF)
    assert (bad.status_code, "protobuf" in Status.FromString(bad.content).message) == (400, True)
    assert "resourceSpans" in http.post("/v1/traces", json=[]).json()["message"]
    assert http.post("/v1/traces", content="{}", headers={"Content-Type": "text/plain"}).status_code == 415
    request = encode_spans(recorded(1)[1])
    request.resource_spans[0].scope_spans[0].spans[0].span_id = b""
    partial = http.post("/v1/traces", content=request.SerializeToString(), headers=PROTOBUF)
    assert ExportTraceServiceResponse.FromString(partial.content).partial_success.rejected_spans == 1
    assert http.post("/v1/traces", json=MessageToDict(request)).json()["partialSuccess"]["rejectedSpans"] == "1"
    assert "tool_call" in [event["type"] for _, event in steps_in_kafka(connection)]
