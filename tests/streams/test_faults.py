"""Real faults on Apache Kafka, redis-server and worker processes."""

import shutil
import time
import uuid
from collections import Counter

import pytest
from confluent_kafka.admin import AdminClient, NewPartitions

import rerail
from rerail.connection import Connection
from rerail.streams.store import Database, LiveSettings, Runs
from rerail.streams.topics import create_topics
from tests.services import Kafka, Redis, wait_for
from tests.streams.faults import FAULTS, Site
from tests.streams.traffic import Reader, Sender, drained, end, mixed, novel, repeat, replayed, start

PAUSE_S = 8


@pytest.fixture(scope="module")
def own_kafka(service):
    with service(Kafka) as server:
        yield server


@pytest.fixture
def site(own_kafka, service, tmp_path):
    with service(Redis) as redis:
        if not own_kafka.alive:
            own_kafka.start()
        connection = Connection(own_kafka.address, redis.url, f"t{uuid.uuid4().hex[:8]}")
        create_topics(connection, 4)
        with Site(connection, own_kafka, redis, tmp_path) as site:
            yield site
            print(*(worker.log for worker in site.started), sep="\n")


@pytest.fixture(scope="module")
def traffic(embedder):
    """Without event ids, so that only the worker's own care keeps a step from counting twice."""
    events = [{name: value for name, value in event.items() if name != "event_id"} for event in mixed(250)]
    return events, replayed(events, embedder)


def assert_exact(site, events, expected):
    audit = site.audit(events, expected)
    assert expected
    assert audit == dict.fromkeys(audit, 0)


def summary(site, run_id):
    return Runs(Database(site.connection)).summary(run_id)


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.__name__)
def test_a_fault_loses_and_doubles_nothing_and_pauses_hold(site, traffic, fault):
    events, expected = traffic
    brief = {"agents": {"brief": {"ladder": {"pause_ttl_s": PAUSE_S}}}}
    LiveSettings(Database(site.connection)).change(brief, "test")
    site.add_worker()
    Sender(site.connection).send([repeat("held"), repeat("timed", agent="brief")] * 14)
    decisions = Reader(site.connection)
    pause = decisions.wait(run_id="timed", action="pause")

    with site.flowing(events, per_second=300):
        fault(site)

    assert_exact(site, events, expected)
    assert summary(site, "held").phase == "paused"
    resume = decisions.wait(run_id="timed", action="resume")
    assert resume["ts"] >= pause["ts"] + PAUSE_S
    assert {made["id"] for made in decisions.all() if made["action"] == "resume" and "-" not in made["run_id"]} == {
        resume["id"]
    }


def test_a_worker_started_before_kafka_and_redis_waits_for_them(site, traffic):
    events, expected = traffic
    Sender(site.connection).send(events)
    site.kafka.kill()
    site.redis.kill()
    worker = site.add_worker(wait=False)
    worker.wait_until(lambda: "waiting for Redis" in worker.log)
    site.redis.start()
    worker.wait_until(lambda: "waiting for Kafka" in worker.log)
    site.kafka.start()
    drained(site.connection)
    assert_exact(site, events, expected)


def test_resent_events_count_once(site, embedder):
    events = list(mixed(60))
    site.add_worker()
    Sender(site.connection).send(events[:500] + events[300:] + events)
    drained(site.connection)
    assert_exact(site, events, replayed(events, embedder))


def test_a_late_step_counts_once_and_raises_no_alarm(site):
    site.add_worker()
    steps = [novel("r", n, step=n, event_id=f"e{n}") for n in range(9)]
    Sender(site.connection).send([start("r"), *steps[3:8], *steps[:3], steps[2], end("r"), steps[8], steps[8]])
    drained(site.connection)
    assert summary(site, "r").spent.steps == 9
    assert Reader(site.connection).all() == []


def test_writes_that_redis_lost_are_redone_and_the_agent_acts_once(site, tmp_path):
    worker, heard = site.add_worker(), []
    with rerail.Client(site.connection, wait_s=60, on_decision=heard.append) as client, client.run("Find it") as run:
        search = run.tool(lambda query: "No results were found for this query.", name="search")
        search("widget price")
        run.hints()
        drained(site.connection)
        shutil.copytree(site.redis.folder, tmp_path / "earlier")
        while not run.hints():
            search("widget price")
        client.flush()
        drained(site.connection)
        steps = summary(site, run.run_id).spent.steps

        site.redis.kill()
        shutil.rmtree(site.redis.folder)
        shutil.copytree(tmp_path / "earlier", site.redis.folder)
        site.redis.start()
        run.thought("I will look somewhere else.")
        assert run.hints() == []
        wait_for(lambda: summary(site, run.run_id).spent.steps == steps + 1)

    hints = Counter(made["id"] for made in Reader(site.connection).all() if made["action"] == "hint")
    assert list(hints.values()) == [2]
    assert [made.id for made in heard if made.action == "hint"] == list(hints)
    assert worker.alive


def test_when_redis_comes_back_empty_workers_say_so_and_raise_no_false_alarm(site, traffic):
    events, expected = traffic
    settings = LiveSettings(Database(site.connection))
    settings.change({"agents": {"quiet": {"shadow": True}}}, "test")
    worker = site.add_worker()
    with site.flowing(events, per_second=300):
        site.redis.restart_empty()
        worker.wait_until(lambda: "Redis is empty" in worker.log)

    flagged = {made["run_id"] for made in Reader(site.connection).all()}
    assert flagged <= {made.run_id for made in expected}
    assert expected[-1].run_id in flagged
    assert settings.current().for_agent("quiet").shadow


def test_a_paused_agent_goes_on_when_rerail_has_died(site):
    LiveSettings(Database(site.connection)).change({"ladder": {"pause_ttl_s": 3}}, "test")
    worker = site.add_worker()

    def die(decision):
        if decision.action == "pause":
            worker.kill()

    with rerail.Client(site.connection, wait_s=2, on_decision=die) as client, client.run("Find it") as run:
        search = run.tool(lambda query: "No results were found for this query.", name="search")
        while worker.alive:
            search("widget price")
            run.hints()
        assert run.tool(lambda: "went on", name="other")() == "went on"
    assert "resume" not in [made["action"] for made in Reader(site.connection).all()]


def test_a_topic_that_is_made_again_is_read_from_its_start(site, embedder):
    worker, admin = site.add_worker(), AdminClient(site.connection.client_config())
    Sender(site.connection).send(mixed(20, seed=1))
    drained(site.connection)
    events = list(mixed(10, seed=2))

    admin.delete_topics([site.connection.steps_topic])[site.connection.steps_topic].result()
    wait_for(lambda: site.connection.steps_topic not in admin.list_topics(timeout=30).topics or "created" in worker.log)
    create_topics(site.connection, 4)
    Sender(site.connection).send(events)
    wait_for(lambda: all((run := summary(site, f"run-2-{n}")) and run.status for n in range(10)))
    assert_exact(site, events, replayed(events, embedder))


def test_runs_keep_their_state_when_the_topic_gains_partitions(site, embedder):
    site.add_worker()
    site.add_worker()
    events, topic = list(mixed(60)), site.connection.steps_topic
    Sender(site.connection).send(events[:600])
    drained(site.connection)
    admin = AdminClient(site.connection.client_config())
    admin.create_partitions([NewPartitions(topic, 7)])[topic].result()
    wait_for(lambda: len(admin.list_topics(topic, 30).topics[topic].partitions) == 7)
    Sender(site.connection).send(events[600:])
    drained(site.connection)
    assert_exact(site, events, replayed(events, embedder))


@pytest.mark.parametrize("down", ["redis", "kafka"])
def test_sigterm_ends_a_worker_even_in_an_outage(site, traffic, down):
    worker = site.add_worker()
    Sender(site.connection).send(traffic[0])
    getattr(site, down).kill()
    time.sleep(2)
    assert worker.stop(timeout=30) == 0
    assert "Traceback" not in worker.log
