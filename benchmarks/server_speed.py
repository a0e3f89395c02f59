"""Steps a second through `rerail serve` into Apache Kafka, by HTTP and OTLP, and the delay until a reply.

python -m benchmarks.server_speed FOLDER
"""

import gzip
import http.client
import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from xxhash import xxh3_128_digest

from benchmarks.runs import events
from benchmarks.worker_rig import arguments, count_steps, rig
from tests.services import Rerail, free_port

JSON = {"Content-Type": "application/json"}
PROTOBUF = {"Content-Type": "application/x-protobuf"}
CLIENTS = 4
SPANS = 512  # the SDKs' default batch


def request(link, path, body=None, headers=JSON):
    link.request("GET" if body is None else "POST", path, body, headers)
    response = link.getresponse()
    answer = response.read()
    assert response.status == 200, answer
    return answer


def chunks(items, size):
    return [items[at : at + size] for at in range(0, len(items), size)]


def otlp(calls, salt):
    """Each call as a tool span, with an HTTP span under it as noise."""
    batch = ExportTraceServiceRequest()
    spans = batch.resource_spans.add().scope_spans.add().spans
    for number, call in calls:
        trace_id = xxh3_128_digest(f"{salt}{call['run_id']}".encode())
        times = {"start_time_unix_nano": 10 * number + 1, "end_time_unix_nano": 10 * number + 9}
        own, noise = (2 * number + 2).to_bytes(8), (2 * number + 3).to_bytes(8)
        spans.add(trace_id=trace_id, span_id=noise, parent_span_id=own, name="GET", **times)
        span = spans.add(trace_id=trace_id, span_id=own, parent_span_id=(1).to_bytes(8), name="tool", **times)
        for key, value in {
            "operation.name": "execute_tool",
            "tool.name": call.get("tool") or "tool",
            "tool.call.arguments": json.dumps(call.get("args")),
            "tool.call.result": str(call.get("result")),
        }.items():
            span.attributes.add(key=f"gen_ai.{key}").value.string_value = value.encode(errors="replace")
    return batch


def throughput(server, connect, name, path, bodies, headers, steps):
    def send(share):
        link = connect()
        for body in share:
            request(link, path, body, headers)

    began, cpu = time.perf_counter(), server.cpu_seconds
    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(send, [bodies[first::CLIENTS] for first in range(CLIENTS)]))
    took, cpu = time.perf_counter() - began, server.cpu_seconds - cpu
    size = sum(map(len, bodies)) / steps
    print(f"{name:<28}{steps / took:>10,.0f}{steps / cpu:>22,.0f}{size:>14,.0f}")


def latency(link, name, exchange):
    times = []
    for number in range(300):
        began = time.perf_counter()
        exchange(link, number)
        times.append(1000 * (time.perf_counter() - began))
    cuts = statistics.quantiles(times[20:], n=100)
    print(f"{name}: p50 {cuts[49]:.1f} ms, p99 {cuts[98]:.1f} ms")


def ask(link, number):
    step = {"run_id": f"ask-{number}", "type": "tool_call", "tool": "read", "event_id": 1, "reply": True}
    request(link, "/v1/steps", json.dumps(step))
    assert json.loads(request(link, f"/v1/runs/ask-{number}/interventions?wait=60"))


def hooks(link, number):
    call = {"session_id": "hooks", "tool_name": "Read", "tool_input": {"n": number}, "tool_use_id": str(number)}
    for event in ("PreToolUse", "PostToolUse"):
        request(link, "/v1/hooks/claude-code", json.dumps(call | {"hook_event_name": event}))


def main():
    runs, options = arguments(__doc__, runs=1500)
    traffic = [event for run in runs[: options.runs] for event in events(run)]
    calls = list(enumerate(event for event in traffic if event["type"] == "tool_call"))
    port = free_port()
    connect = partial(http.client.HTTPConnection, "127.0.0.1", port)
    with rig() as bench:
        connection = bench.connection()
        with Rerail(connection, bench.folder / "server.log", "serve", "--port", port, says="serving on") as server:
            with bench.worker(connection):
                latency(connect(), "a step and its reply, by long poll", ask)
                latency(connect(), "a Claude Code call's two hooks", hooks)
            measure = partial(throughput, server, connect)
            print(f"\n{CLIENTS} clients, no worker{'steps/s':>18}{'per server CPU-second':>22}{'bytes a step':>14}")
            for size, part in ((1, traffic[:5000]), (100, traffic), (1000, traffic)):
                bodies = [json.dumps(chunk).encode() for chunk in chunks(part, size)]
                measure(f"HTTP, lists of {size}", "/v1/steps", bodies, JSON, count_steps(part))
            batches = chunks(calls, SPANS // 2)
            bodies = [otlp(batch, "p").SerializeToString() for batch in batches]
            measure("OTLP protobuf", "/v1/traces", bodies, PROTOBUF, len(calls))
            bodies = [gzip.compress(otlp(batch, "g").SerializeToString()) for batch in batches]
            measure("OTLP protobuf, gzip", "/v1/traces", bodies, PROTOBUF | {"Content-Encoding": "gzip"}, len(calls))
            bodies = [json.dumps(MessageToDict(otlp(batch, "j"))).encode() for batch in batches]
            measure("OTLP JSON", "/v1/traces", bodies, JSON, len(calls))
            print(f"\nthe server's peak memory: {server.peak_memory / 2**20:.0f} MiB")


if __name__ == "__main__":
    main()
