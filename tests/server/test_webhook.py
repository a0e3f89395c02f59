import json
import logging
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from confluent_kafka import Producer

from rerail.models.decision import Decision, encode_decision
from rerail.server import webhook
from tests.server.helpers import call
from tests.services import free_port, wait_for


@pytest.fixture
def receiver(monkeypatch):
    """Answers with its `statuses` in turn, then with 200. `taken` holds the bodies that got 200."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = server.statuses.pop(0) if server.statuses else 200
            server.taken += [body] * (status == 200)
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    monkeypatch.setattr(webhook, "WAITS_S", (0.01,) * 4)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.statuses, server.taken, server.url = [], [], f"http://127.0.0.1:{server.server_port}/s3cret"
        server.ids = lambda: [body["decision"]["id"] for body in server.taken]
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def decision(id, action="alert", **fields):
    return Decision(v=1, id=id, action=action, **{"run_id": id, "step": 3, "ts": time.time()} | fields)


def publish(connection, *decisions, partition=0):
    producer = Producer(connection.producer_config())
    for each in decisions:
        raw = each if isinstance(each, bytes) else encode_decision(each)
        producer.produce(connection.interventions_topic, raw, partition=partition)
    assert producer.flush(60) == 0


def test_a_paused_loop_is_told_of_once(serve, shared_stack, receiver):
    http = serve(shared_stack.connection, webhook_url=receiver.url)
    http.post("/v1/steps", json=[call("looping")] * 14)
    wait_for(lambda: receiver.taken)
    http.post("/v1/runs/looping/abort")
    wait_for(lambda: len(receiver.taken) > 1)
    assert [body["decision"]["action"] for body in receiver.taken] == ["pause", "abort"]
    assert "`looping` is paused" in receiver.taken[0]["text"]


def test_several_servers_send_each_notice_once(serve, connection, receiver):
    for _ in range(3):
        serve(connection, webhook_url=receiver.url)
    alerts = [decision(f"a{number}") for number in range(8)]
    for partition in range(4):
        unwanted = [b"junk", decision("hint", "hint"), decision("old", ts=1.0)]
        publish(connection, *unwanted, *alerts, decision(f"last{partition}"), partition=partition)
    wait_for(lambda: sum(id.startswith("last") for id in receiver.ids()) == 4)
    assert sorted(receiver.ids()) == [alert.id for alert in alerts] + [f"last{number}" for number in range(4)]


def test_failures_are_retried_and_the_url_is_never_logged(serve, connection, receiver, caplog):
    caplog.set_level(logging.DEBUG)
    receiver.statuses += [500, 429, 200, 404]
    serve(connection, webhook_url=receiver.url)
    publish(connection, decision("retried"), decision("refused"), decision("next"))
    wait_for(lambda: receiver.ids() == ["retried", "next"])
    assert "1 earlier notice" in receiver.taken[1]["text"]
    assert "HTTP 404" in caplog.text
    assert "s3cret" not in caplog.text


def test_an_unreachable_webhook_is_logged_without_its_url(serve, connection, receiver, caplog):
    serve(connection, webhook_url=f"http://127.0.0.1:{free_port()}/s3cret")
    publish(connection, decision("lost"))
    wait_for(lambda: "decision lost: ConnectError" in caplog.text)
    assert "s3cret" not in caplog.text


def test_a_flood_of_alerts_is_limited_and_crowds_out_no_pause(serve, connection, receiver, monkeypatch):
    monkeypatch.setattr(webhook, "PER_MINUTE", 3)
    serve(connection, webhook_url=receiver.url)
    publish(connection, *(decision(f"a{number}") for number in range(40)), decision("pause", "pause"))
    wait_for(lambda: "pause" in receiver.ids())
    assert len(receiver.taken) in range(4, 8)  # a minute may end meanwhile


def test_agents_text_stays_text():
    words = "`<!channel> @everyone\n[pay](https://x.example)\x1b"
    made = decision("d", run_id=words, agent=words, message=words)
    body = json.loads(webhook.notice(made, 0, None))
    outside = body["text"].split("`")[::2]
    assert outside == ["rerail: run ", " of ", " raised an alert at step 3.\n", ""]
    assert not [part for part in ("<", "@everyone", "://", "\x1b") if part in body["text"]]
    assert body["decision"]["message"] == words
