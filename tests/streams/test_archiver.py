"""The archiver as a process, on Apache Kafka and redis-server, beside a real worker."""

import resource
import sys
import time

import httpx
import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient

from rerail.archive.folder import Folder
from rerail.archive.query import read_archive
from rerail.models.config import Config
from rerail.streams.archiver import run_archiver
from rerail.streams.embedded import Stack
from rerail.streams.store import Database, LiveSettings
from rerail.streams.topics import create_topics
from tests.archive.runs import column, query, stored_text
from tests.services import Rerail, free_port, wait_for
from tests.streams.traffic import Reader, Sender, drained, end, mixed, novel, repeat, replayed, start, unread

QUICK = {"settle_s": 0.5, "sample": 0}


def configure(connection, **archive):
    LiveSettings(Database(connection)).change({"archive": archive}, "test")


@pytest.fixture
def folder(tmp_path):
    return Folder.create(tmp_path / "archive").path


@pytest.fixture
def archiver(connection, folder, tmp_path):
    """Makes an archiver, not yet started. Its `metric(name)` reads its /metrics."""
    configure(connection, **QUICK)
    made = []

    def make():
        port = free_port()
        options = "--archive", folder, "--metrics", port, "--session-timeout", 6
        process = Rerail(connection, tmp_path / f"{len(made)}.log", "archiver", *options, says="reading partitions")

        def metric(name):
            lines = httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False, timeout=60).text.splitlines()
            return sum(float(line.split()[-1]) for line in lines if line.startswith(f"rerail_archive_{name}"))

        process.metric = metric
        made.append(process)
        return process

    yield make
    for process in made:
        process.kill()
        print(process.log_file.read_text())


def summaries(folder, count):
    wait_for(lambda: column(folder, "SELECT count(*) FROM runs")[0] >= count, 150, f"{count} runs", every=0.5)
    return {run_id: rest for run_id, *rest in query(folder, "SELECT run_id, kept, steps FROM runs")}


def looping(run_id):
    return [start(run_id), *[repeat(run_id)] * 6, end(run_id)]


def healthy(run_id, **more):
    return [start(run_id), novel(run_id, 0, **more), end(run_id)]


def test_kills_freezes_and_rebalances_in_mid_run_lose_and_double_nothing(
    connection, worker, archiver, folder, embedder
):
    events = [{k: v for k, v in event.items() if k != "event_id"} for event in mixed(150)]  # no ids to lean on
    flagged = {made.run_id for made in replayed(events, embedder)}
    fifths = [events[len(events) * n // 5 : len(events) * (n + 1) // 5] for n in range(5)]
    sender, one, two = Sender(connection), archiver().start(), archiver()

    sender.send(fifths[0])
    one.wait_until(lambda: one.metric("events_total") > 0)
    one.kill()
    sender.send(fifths[1])
    one.start()
    sender.send(fifths[2])
    two.start()
    sender.send(fifths[3])
    one.freeze()
    sender.send(fifths[4])
    time.sleep(9)  # past its session timeout
    one.wake()
    two.kill()

    runs = summaries(folder, 150)
    assert column(folder, "SELECT count(*) FROM runs") == [150]
    assert len(flagged) >= 30
    assert {run_id for run_id, (kept, _) in runs.items() if kept} == flagged
    sent = [(event["run_id"], event.get("result")) for event in events]
    assert sum(steps for _, steps in runs.values()) == len(events) - 2 * 150
    back = [(event.run_id, event.result) for event in read_archive(folder)]
    assert sorted(back, key=lambda pair: pair[0]) == sorted((p for p in sent if p[0] in flagged), key=lambda p: p[0])
    assert sorted(column(folder, "SELECT id FROM decisions")) == sorted(
        {made["id"] for made in Reader(connection).all()}
    )
    assert one.stop() == 0


def test_no_flagged_run_is_thinned_while_the_worker_is_down(connection, worker, archiver, folder):
    secret = "hunter2-" + "x9" * 8
    sender, process = Sender(connection), archiver().start()
    sender.send(healthy("before"))
    summaries(folder, 1)
    worker.stop()
    sender.raw(b"{not json", "bad")
    stray = Producer(connection.producer_config())
    for value in (b"\xff", b'{"v":1,"id":"x","run_id":"x","action":"hint","step":1e30}'):
        stray.produce(connection.interventions_topic, value)
    assert not stray.flush(60)
    sender.send([*looping("stuck"), *healthy("fine", effect="mutate", args={"password": secret})])
    process.wait_until(lambda: process.metric("waiting_runs") == 2)
    assert secret.encode() not in (folder / ".rerail/spool.sqlite").read_bytes()

    configure(connection, wait_for_worker_s=1)
    process.wait_until(lambda: "settings version 2" in process.log)
    sender.send(healthy("impatient"))
    assert summaries(folder, 2) == {"before": [None, 1], "impatient": ["unjudged", 1]}
    worker.start()
    runs = summaries(folder, 4)
    assert (runs["stuck"], runs["fine"], len(runs)) == (["flagged", 6], [None, 1], 4)
    assert secret not in stored_text(folder)


def test_a_latency_storm_is_capped_counted_and_alerted_and_then_expires(connection, worker, archiver, folder):
    slower_and_slower = (event for n in range(300) for event in healthy(f"r{n}", duration_ms=60_000 + 1000 * n))
    Sender(connection).send(slower_and_slower, partition=0)
    drained(connection)
    process = archiver().start()
    summaries(folder, 300)
    ((kept, capped),) = query(folder, "SELECT count(kept), count(capped) FROM runs")
    assert 10 <= kept <= 15 and capped > 100
    alert = Reader(connection).wait(detector="archive_cap", action="alert")
    assert 0 < alert["evidence"]["dropped"]["latency"] <= capped
    process.wait_until(lambda: process.metric("capped_total") == capped and process.metric("runs_total") == 300)

    configure(connection, lifetime_days={"sample": 1e-5})
    wait_for(lambda: column(folder, "SELECT count(*) FROM runs WHERE whole") == [0], every=0.5)
    assert query(folder, "SELECT (SELECT count(*) FROM runs), count(result) FROM steps") == [(300, 0)]


@pytest.mark.skipif(sys.platform != "linux", reason="limits the size of another process's files")
def test_a_full_disk_stops_it_without_acking(connection, worker, archiver, folder):
    process = archiver().start()
    resource.prlimit(process.child.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))
    Sender(connection).send([start("a"), *(novel("a", n) for n in range(200)), end("a", status="failed")])
    assert process.child.wait(120) == 1
    assert "Error: cannot write the archive in" in process.log and "Traceback" not in process.log
    admin = AdminClient(connection.client_config())
    groups = [group.group_id for group in admin.list_consumer_groups().result().valid]
    assert unread(connection, next(g for g in groups if g.startswith(f"{connection.prefix}.archiver"))) > 100
    process.start()
    assert summaries(folder, 1) == {"a": ["failed", 200]}
    assert len(list(read_archive(folder))) == 202


def test_a_topic_that_is_made_again_is_read_from_its_start(connection, worker, archiver, folder):
    process = archiver().start()
    Sender(connection).send(healthy("same"))
    summaries(folder, 1)
    process.stop()
    worker.stop()
    admin = AdminClient(connection.client_config())
    admin.delete_topics([connection.steps_topic])[connection.steps_topic].result()
    wait_for(lambda: connection.steps_topic not in admin.list_topics(timeout=60).topics)
    create_topics(connection, partitions=4)
    worker.start()
    Sender(connection).send(event for n in range(20) for event in healthy(f"r{n}"))
    process.start()
    assert list(summaries(folder, 21).values()) == [[None, 1]] * 21


def test_the_embedded_stack_leaves_every_run_in_the_archive_each_time_it_stops(folder, embedder):
    for session in ("first", "second"):
        with Stack(Config({"archive": QUICK}), embedder) as stack:
            stack.spawn(lambda stop, stack=stack: run_archiver(stack.connection, folder, stop))
            Sender(stack.connection).send([start(f"{session} open"), *healthy(session), *looping(f"{session} stuck")])
            wait_for(lambda s=session: len(column(folder, f"SELECT 1 FROM runs WHERE run_id ^@ '{s}'")) == 2, every=0.5)
    assert summaries(folder, 6) == {
        f"{session}{name}": row
        for session in ("first", "second")
        for name, row in (("", [None, 1]), (" stuck", ["flagged", 6]), (" open", ["abandoned", 0]))
    }
