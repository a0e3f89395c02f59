import asyncio
import dataclasses
import gzip
import json
import threading
import time
from urllib.parse import quote

import httpx
import pytest

from rerail.connection import Connection
from rerail.server import agents
from rerail.server.options import Options
from rerail.server.running import Server
from rerail.streams.topics import create_topics
from tests.server.helpers import call, new_id, steps_in_kafka, summary
from tests.services import Kafka, Redis, free_port, wait_for

SECRET = "hunter2-9f8e7d6c5b4a"


def waiting(http):
    [line] = [line for line in http.get("/metrics").text.splitlines() if line.startswith("rerail_server_waiting")]
    return float(line.split()[1])


def test_kafka_has_the_events_in_order_and_masked_when_the_answer_comes(serve, connection):
    events = [call("r", step=n, args={"password": SECRET}, result=f"API_KEY={SECRET}") for n in range(500)]
    body = gzip.compress(json.dumps(events).encode())
    sent = serve(connection).post("/v1/steps", content=body, headers={"Content-Encoding": "gzip"})
    assert sent.json() == {"accepted": 500, "rejected": []}
    stored = steps_in_kafka(connection)
    assert [(key, event["step"]) for key, event in stored] == [("r", n) for n in range(500)]
    assert SECRET not in str(stored)


def test_a_bad_event_costs_a_list_nothing_else(serve, connection):
    deep = json.loads("[" * 150 + "]" * 150)
    bad = [{"type": "thought"}, 7, call("r", args=deep), {"run_id": "r", "type": "control", "action": "abort"}]
    odd = [call("r", result="half \ud83d", cost=float("nan")), call("r", result="a line\n" * 500_000)]
    sent = serve(connection).post("/v1/steps", content=json.dumps([call("r"), *bad, *odd])).json()
    assert (sent["accepted"], [each["index"] for each in sent["rejected"]]) == (3, [1, 2, 3, 4])
    assert "run_id" in sent["rejected"][0]["error"]
    assert [event["type"] for _, event in steps_in_kafka(connection)] == ["tool_call"] * 3


def test_what_is_absent_stays_absent(serve, connection):
    events = [{"run_id": "r", "type": "tool_call"}, call("r", args={}, result=""), call("r", args=[], result=0)]
    serve(connection).post("/v1/steps", json=events)
    assert [event for _, event in steps_in_kafka(connection)] == events


def test_bad_requests_name_the_cause(serve, connection):
    http = serve(connection)
    for status, cause, request in [
        (400, "JSON", {"content": b"{"}),
        (400, "UTF-8", {"content": b"\xff"}),
        (400, "JSON", {"content": b"[" * 200_000}),
        (400, "run_id", {"json": {}}),
        (400, "gzip", {"content": b"{}", "headers": {"Content-Encoding": "gzip"}}),
        (415, "gzip", {"content": b"{}", "headers": {"Content-Encoding": "br"}}),
        (413, "10,000", {"json": [{}] * 10_001}),
        (403, "control", {"content": rb'{"run_id": "r", "type": "contro\u006c", "action": "tick"}'}),
    ]:
        refused = http.post("/v1/steps", **request)
        assert (refused.status_code, cause in refused.json()["error"]) == (status, True)
    assert steps_in_kafka(connection) == []
    for query in ("after=yesterday", "wait=-1", "wait=nan"):
        assert http.get(f"/v1/runs/r/interventions?{query}").status_code == 400


def test_a_loop_is_followed_with_a_cursor_across_servers_on_apache_kafka(serve, connection, worker):
    servers, run_id, after, actions = [serve(connection), serve(connection)], "team/a b?/interventions", "", []
    for number in range(20):
        servers[number % 2].post("/v1/steps", json=call(run_id, event_id=number, reply=True))
        url = f"/v1/runs/{quote(run_id, safe='/' * (number % 2))}/interventions"
        news = servers[number % 3 % 2].get(url, params={"after": after, "wait": 60}).json()
        assert {each["reply_to"] for each in news} == {number}
        after, actions = news[-1]["cursor"], actions + [each["action"] for each in news]
    assert list(dict.fromkeys(actions)) == ["ok", "hint", "block", "pause"]
    everything = servers[0].get(f"/v1/runs/{quote(run_id)}/decisions").json()
    assert [each["action"] for each in everything] == ["hint", "block", "pause", "alert"]


def test_a_poll_with_nothing_to_tell_waits_and_then_gives_an_empty_list(http):
    began = time.monotonic()
    assert http.get("/v1/runs/nobody/interventions?wait=0.3").json() == []
    assert time.monotonic() - began >= 0.29


def test_many_long_polls_hold_up_nothing(serve, connection, worker, monkeypatch):
    http, runs = serve(connection), [new_id() for _ in range(300)]
    monkeypatch.setattr(agents, "MAX_POLLS", len(runs))

    async def poll(run_id):
        reader, writer = await asyncio.open_connection("127.0.0.1", http.base_url.port)
        writer.write(f"GET /v1/runs/{run_id}/interventions?wait=60 HTTP/1.0\r\nHost: localhost\r\n\r\n".encode())
        [decision] = json.loads((await reader.read()).partition(b"\r\n\r\n")[2])
        writer.close()
        return decision["run_id"]

    def report():
        wait_for(lambda: waiting(http) == len(runs))
        assert http.get("/v1/runs/r/interventions?wait=1").status_code == 503
        http.post("/v1/steps", json=[call(run_id, event_id=0, reply=True) for run_id in runs])

    async def everything():
        return await asyncio.gather(asyncio.to_thread(report), *map(poll, runs))

    assert asyncio.run(everything())[1:] == runs


def test_a_poll_ends_when_its_caller_leaves_or_the_server_stops(connection):
    answers = []
    with Server(connection, port=0, options=Options()) as server, httpx.Client(base_url=server.url) as http:
        url = f"{server.url}/v1/runs/r/interventions?wait=60"
        with pytest.raises(httpx.TimeoutException):
            http.get(url, timeout=0.3)
        wait_for(lambda: waiting(http) == 0, timeout=40)
        (thread := threading.Thread(target=lambda: answers.append(httpx.get(url, timeout=90).json()))).start()
        wait_for(lambda: waiting(http) == 1)
    thread.join()
    assert answers == [[]]


def test_503_while_kafka_is_down_and_service_when_it_is_back(serve, service, redis_server):
    span = {"traceId": "ab" * 16, "spanId": "cd" * 8}
    span["attributes"] = [{"key": "gen_ai.operation.name", "value": {"stringValue": "execute_tool"}}]
    traces = {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}
    with service(Kafka) as kafka:
        connection = Connection(kafka=kafka.address, redis=redis_server.url, prefix=new_id())
        create_topics(connection, partitions=1)
        http = serve(connection)
        wait_for(lambda: http.post("/v1/steps", json=call("before")).is_success)
        kafka.kill()
        refusals = [http.post("/v1/steps", json=call("during")), http.post("/v1/traces", json=traces)]
        wait_for(lambda: not http.get("/healthz").is_success)
        refusals += [http.get("/healthz"), http.post("/v1/runs/before/abort")]
        assert [(each.status_code, each.headers["Retry-After"]) for each in refusals] == [(503, "2")] * 4
        hook = http.post("/v1/hooks/claude-code", json={"session_id": "s", "hook_event_name": "PreToolUse"})
        assert (hook.status_code, hook.json()) == (200, {})
        kafka.start()
        wait_for(lambda: http.post("/v1/traces", json=traces).is_success)
        assert {key for key, _ in steps_in_kafka(connection)} == {"before", "ab" * 16}


def test_a_server_starts_without_kafka(serve, redis_server):
    http = serve(Connection(kafka=f"127.0.0.1:{free_port()}", redis=redis_server.url))
    assert http.post("/v1/steps", json=call("r")).status_code == 503
    assert http.get("/healthz").json() == {"kafka": "down", "redis": "up"}


def test_steps_are_taken_while_redis_is_down(serve, service, connection):
    http = serve(dataclasses.replace(connection, redis=service(Redis).url))
    assert http.post("/v1/steps", json=call("r")).is_success
    assert http.get("/v1/runs/r/interventions").status_code == 503
    assert http.get("/healthz").json() == {"kafka": "up", "redis": "down"}


def test_operators_control_a_run(http):
    run_id = f"team/{new_id()}"
    assert http.post(f"/v1/runs/{run_id}/pause").status_code == 404
    http.post("/v1/steps", json=call(run_id, agent="pricer"))
    summary(http, run_id, phase="running")
    assert http.post(f"/v1/runs/{run_id}/pause", json={"ttl": 5}).status_code == 400
    http.post(f"/v1/runs/{run_id}/pause", json={"ttl_s": 500})
    summary(http, run_id, phase="paused")
    assert [run["run_id"] for run in http.get("/v1/runs?phase=paused&agent=pricer").json()["runs"]] == [run_id]
    http.post(f"/v1/runs/{run_id}/resume", json={"note": "Try the filings.", "by": "on-call"})
    http.post(f"/v1/runs/{run_id}/abort")
    summary(http, run_id, phase="aborted")
    pause, resume, abort = http.get(f"/v1/runs/{run_id}/interventions").json()
    assert (pause["ttl_s"], resume["by"], abort["by"]) == (500, "on-call", "operator")
    assert "Try the filings." in resume["message"]


def test_operators_change_settings_and_roll_them_back(serve, connection):
    http = serve(connection)
    changed = http.patch("/v1/settings?by=on-call", json={"query_loop": {"run_length": 5}}).json()
    assert (changed["version"], changed["effective"]["query_loop"]["run_length"]) == (1, 5)
    misspelt = http.patch("/v1/settings", json={"query_loop": {"run_lenght": 6}})
    assert (misspelt.status_code, "query_loop.run_length" in misspelt.json()["error"]) == (400, True)
    assert http.patch("/v1/settings", content='{"plugins":' * 900 + "1" + "}" * 900).status_code < 500
    assert http.post("/v1/settings/rollback", json={"version": 0}).json()["values"] == {}
    assert http.get("/v1/settings").json()["effective"]["query_loop"]["run_length"] == 3
    assert http.get("/v1/settings/history").json()[-1]["by"] == "on-call"
