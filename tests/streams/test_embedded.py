import re
import threading

import pytest

from rerail.connection import Connection
from rerail.errors import BadFile, Unavailable
from rerail.models.config import Config
from rerail.streams.embedded import Stack
from rerail.streams.embedded.memory import Memory
from rerail.streams.processor import Processor
from rerail.streams.store import Database, Runs
from tests.services import free_port, wait_for
from tests.streams.traffic import Reader, Sender, mixed, repeat, replayed


def test_the_stack_gives_the_decisions_of_replay_and_fires_timers(embedder):
    config, port = Config({"agents": {"brief": {"ladder": {"pause_ttl_s": 1}}}}), free_port()
    events = list(mixed(12))
    with Stack(config, embedder, kafka_port=port) as stack:
        assert stack.connection.kafka == f"127.0.0.1:{port}"
        Sender(stack.connection).send(events + [repeat("timed", agent="brief")] * 14)
        decisions = Reader(stack.connection)
        decisions.wait(run_id="timed", action="resume")
        wait_for(lambda: Runs(Database(stack.connection)).fleet().counts["ended"] == 12)
        published = sorted(made["id"] for made in decisions.all() if made["run_id"] != "timed")
    assert published == sorted(made.id for made in replayed(events, embedder))


def test_it_says_when_its_broker_drops_unread_steps(stack, caplog, monkeypatch):
    held, release, process = threading.Event(), threading.Event(), Processor.process

    def slowly(*arguments):
        held.set()
        release.wait(60)
        process(*arguments)

    monkeypatch.setattr(Processor, "process", slowly)
    sender = Sender(stack.connection)
    sender.send([repeat("r")])
    assert held.wait(60)
    for _ in range(100):
        sender.send([{"run_id": "r", "type": "thought", "padding": "x" * 200_000}])
    release.set()
    wait_for(lambda: "EVENTS LOST" in caplog.text)


def test_a_part_that_fails_stops_the_stack_with_its_error(embedder):
    def part(stop):
        raise BadFile("the disk is full")

    with pytest.raises(BadFile, match="disk"), Stack(embedder=embedder) as stack:
        stack.spawn(part)
        assert stack.stop.wait(60)


@pytest.mark.parametrize("login", ["", ":x@", f":{24 * 'x'}@"])
def test_its_redis_asks_for_the_password(login):
    memory = Memory()
    with pytest.raises(Unavailable, match="rerail dev"):
        Database(Connection(redis=re.sub("//.*@", f"//{login}", memory.url))).ping()
    Database(Connection(redis=memory.url)).ping()
    memory.close()
