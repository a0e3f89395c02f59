"""The client on Apache Kafka. Where no worker runs, the test publishes decisions itself, as a rerail that then dies."""

import asyncio
import dataclasses
import gc
import json
import random
import subprocess
import sys
import textwrap
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from aiokafka.partitioner import murmur2 as reference_murmur2
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions

import rerail
from rerail.client.kafka import murmur2
from rerail.errors import BadSettings
from rerail.streams.topics import create_topics
from tests.services import Kafka, Worker, environment, free_port, wait_for

BLOCK = {"calls": [{"tool": "search", "args": {"query": "same"}}], "ttl_s": 600}


def search(query):
    return "No results."


@pytest.fixture
def client(connection, decisions, monkeypatch):
    monkeypatch.setattr("rerail.client.kafka.SURVEY_S", 0.5)
    with rerail.Client(connection, on_decision=decisions.append) as client:
        yield client


def publisher(connection):
    producer = Producer(connection.producer_config())

    def publish(run, action, wait=True, **fields):
        decision = {"v": 1, "id": uuid.uuid4().hex, "run_id": run.run_id, "action": action, "step": 0} | fields
        producer.produce(connection.interventions_topic, json.dumps(decision), run.run_id)
        assert not wait or producer.flush(60) == 0

    publish.producer = producer
    return publish


@pytest.fixture
def publish(connection):
    return publisher(connection)


def read_steps(connection, enough):
    consumer = Consumer({**connection.client_config(), "group.id": "test", "enable.auto.commit": False})
    consumer.assign([TopicPartition(connection.steps_topic, number, OFFSET_BEGINNING) for number in range(4)])
    events = []

    def more():
        events.extend(json.loads(message.value()) for message in consumer.consume(10_000, 0.1) if not message.error())
        return enough(events)

    wait_for(more)
    consumer.close()
    return events


def python(connection, code):
    command = [sys.executable, "-W", "ignore", "-c", "import os, sys, rerail\n" + textwrap.dedent(code)]
    return subprocess.run(command, env=environment(connection), capture_output=True, text=True, timeout=120)


def test_partitions_are_chosen_as_other_producers_choose_them():
    rng = random.Random(1)
    for key in (rng.randbytes(size) for size in range(200)):
        assert murmur2(key) == reference_murmur2(key) & 0x7FFFFFFF


def test_a_decision_published_as_the_run_opens_is_applied_once(client, publish, connection):
    run = client.run()
    publish.producer.produce(connection.interventions_topic, b"\xff not json", run.run_id)
    publish(run, "dance", message="from a later release", novelty=1)
    for _ in range(3):
        publish(run, "hint", id="one", message="first")
    assert wait_for(run.hints) == ["first"]
    publish(run, "hint", id="one", message="first")
    publish(run, "hint", id="two", message="second")
    assert wait_for(run.hints) == ["second"]
    events = read_steps(connection, lambda events: len(events) >= 3)
    assert [event.get("decision_id") for event in events] == [None, "one", "two"]


def test_only_the_partitions_of_open_runs_are_read(client):
    link = client._transport._link
    with client.run() as run:
        assert wait_for(lambda: link.assigned) == {murmur2(run.run_id.encode()) % 4}
    wait_for(lambda: not link.assigned)


def test_thousands_of_runs_each_get_their_own_decision(client, publish):
    async def agent(run):
        while not (hints := await run.ahints()):
            await asyncio.sleep(0.2)
        return hints

    async def main():
        return await asyncio.gather(*map(agent, runs))

    runs = [client.run() for _ in range(3000)]
    for run in runs:
        publish(run, "hint", message=run.run_id, wait=False)
    assert publish.producer.flush(60) == 0
    assert asyncio.run(main()) == [[run.run_id] for run in runs]
    del runs[:], run
    gc.collect()
    assert not client._transport.inboxes()


def test_a_pause_ends_by_itself_when_rerail_has_died(client, publish, decisions):
    resumes, aborts = client.run(), client.run()
    began = time.monotonic()
    publish(resumes, "pause", ttl_s=1.5, on_timeout="resume")
    publish(aborts, "pause", ttl_s=1.5, on_timeout="abort", message="Stuck since step 4.")
    wait_for(lambda: len(decisions) == 2)
    assert resumes.tool(search)("a") == "No results."
    assert time.monotonic() - began >= 1.5
    with pytest.raises(rerail.RunAborted, match=r"nobody answered.*step 4"):
        asyncio.run(aborts.ahints())


def test_without_a_worker_a_block_refuses_just_what_it_lists_until_it_lapses(client, publish, decisions):
    run = client.run()
    guarded = run.tool(search, effect="read")
    publish(run, "block", **BLOCK | {"ttl_s": 8})
    wait_for(lambda: decisions)
    assert guarded("same").startswith("[rerail]")
    assert guarded("the same") == "No results."
    assert guarded("same").startswith("[rerail]")
    wait_for(lambda: guarded("same") == "No results.", every=0.5)


def test_without_a_worker_an_agent_that_changed_something_is_not_held_to_a_block(client, publish, decisions):
    run = client.run()
    publish(run, "block", **BLOCK)
    wait_for(lambda: decisions)
    run.tool(lambda: "done", name="rebuild_index")()
    assert run.tool(search)("same") == "No results."


@pytest.mark.timeout(120)
def test_nothing_waits_for_a_verdict_once_the_run_has_ended(connection):
    with rerail.Client(connection, wait_s=600) as client:
        run = client.run()
        run.thought("No worker will answer this.")
        threading.Timer(0.2, run.end).start()
        assert run.hints() == []


def test_a_client_started_before_the_topics_exist_loses_nothing(connection, caplog):
    connection = dataclasses.replace(connection, prefix=f"{connection.prefix}-late")
    with rerail.Client(connection) as client:
        run = client.run("early")
        wait_for(lambda: "interventions" in caplog.text)
        create_topics(connection, partitions=4)
        publisher(connection)(run, "hint", message="late")
        assert wait_for(run.hints) == ["late"]
        assert read_steps(connection, bool)[0]["goal"] == "early"


def test_runs_are_followed_when_the_topic_gains_partitions(client, connection):
    runs = [client.run() for _ in range(10)]
    wait_for(lambda: client._transport._link.assigned)
    admin = AdminClient(connection.client_config())
    admin.create_partitions([NewPartitions(connection.interventions_topic, 7)])[connection.interventions_topic].result()
    wait_for(lambda: 7 in client._transport._link.counts)
    publish = publisher(connection)
    for run in runs:
        publish(run, "hint", message="moved")
    assert [wait_for(run.hints) for run in runs] == [["moved"]] * 10


def test_kafka_down_at_the_start_and_mid_run(service, caplog):
    with service(Kafka) as kafka:
        connection = rerail.Connection(kafka=kafka.address)
        create_topics(connection, partitions=4)
        kafka.kill()
        with rerail.Client(connection, wait_s=600) as client:  # a wait would outlast the test's timeout
            run = client.run(run_id="named")
            guarded = run.tool(search)
            for outage in (1, 2):
                for number in range(50):
                    assert (run.hints(), guarded(f"{outage}-{number}")) == ([], "No results.")
                assert not client.flush()
                wait_for(lambda outage=outage: caplog.text.count("cannot use Kafka") == outage)
                kafka.start()
                wait_for(lambda: client.flush() and not client._transport._link.down)
                publisher(connection)(run, "pause", ttl_s=0)
                wait_for(lambda: run._inbox.pause)
                if outage == 1:
                    kafka.kill()
            events = read_steps(connection, lambda events: len(events) >= 201)
    queries = [event["args"]["query"] for event in events if event["type"] == "tool_call"]
    assert queries == [f"{outage}-{number}" for outage in (1, 2) for number in range(50)]


def test_with_no_kafka_the_buffer_is_bounded_and_the_process_exits():
    done = python(
        rerail.Connection(kafka=f"127.0.0.1:{free_port()}"),
        """
        run = rerail.run("goal", run_id="named")
        read = run.tool(lambda: "x" * 30_000)
        for _ in range(10_000):
            run.hints(), read()
        """,
    )
    assert done.returncode == 0
    assert len(done.stderr.splitlines()) == 2
    assert "cannot use Kafka" in done.stderr
    assert "buffer is full" in done.stderr


def test_a_frozen_kafka_does_not_keep_a_process_from_exiting(service):
    with service(Kafka) as kafka:
        connection = rerail.Connection(kafka=kafka.address)
        create_topics(connection, partitions=4)
        code = f"""
            import signal
            client = rerail.Client()
            run = client.run()
            assert client.flush(60)
            os.kill({kafka.child.pid}, signal.SIGSTOP)
            run.thought("unsent")
        """
        assert python(connection, code).returncode == 0


def test_steps_are_sent_at_exit_and_from_forked_children(connection):
    done = python(
        connection,
        """
        import multiprocessing, rerail.client.kafka
        rerail.client.kafka.EXIT_S = 60  # the machine may be busy
        run = rerail.run("parent")
        def work():
            run.thought("inherited")
            rerail.run("own").end()
        child = multiprocessing.get_context("fork").Process(target=work)
        child.start(), child.join()
        if not (pid := os.fork()):
            work()
            sys.exit()
        assert os.waitpid(pid, 0)[1] == child.exitcode == 0
        run.end()
        """,
    )
    assert (done.returncode, done.stderr) == (0, "")
    events = read_steps(connection, lambda events: len(events) >= 8)
    assert len({event["event_id"] for event in events}) == len(events) == 8


def test_a_dropped_client_stops_its_thread(connection):
    before = set(threading.enumerate())
    rerail.Client(connection).run().end()
    gc.collect()
    wait_for(lambda: set(threading.enumerate()) <= before)
    assert read_steps(connection, lambda events: len(events) == 2)[1]["type"] == "run_end"


def test_unusable_settings_are_refused_when_the_client_is_made():
    connection = rerail.Connection(kafka=f"127.0.0.1:{free_port()}", kafka_security_protocol="SASL_PLAINTEXT")
    with pytest.raises(BadSettings, match=r"sasl\.username"):
        rerail.Client(connection)


def test_a_restarted_agent_gets_what_it_missed_and_nothing_twice(connection, worker):
    def life(act):
        received = []
        with rerail.Client(connection, wait_s=60, on_decision=received.append) as client:
            run = client.run("Find the price", run_id="job")  # never ended: the process dies
            act(run, run.tool(search), received)
            assert client.flush(60)
        return [decision.action for decision in received]

    def loops_and_dies_before_the_hint(run, guarded, received):
        assert run.hints() == []
        for _ in range(3):
            run.hints(), guarded("Norvik pricing")

    def gets_the_hint(run, guarded, received):
        assert len(run.hints()) == 1

    def loops_until_paused(run, guarded, received):
        assert run.hints() == []
        run._gate = lambda: iter(())  # die at the pause instead of waiting
        while "pause" not in [decision.action for decision in received]:
            run.hints(), guarded("Norvik pricing")

    def is_still_paused_and_blocked(run, guarded, received):
        with rerail.Client(connection) as operator, ThreadPoolExecutor() as pool:
            hints = pool.submit(run.hints)
            wait_for(lambda: run._shared.acked)  # it has stopped at the pause
            operator.control("job", "resume", "Go on.")
            assert "Go on." in hints.result()[-1]
        assert guarded("Norvik pricing").startswith("[rerail]")

    def is_no_longer_paused(run, guarded, received):
        assert run.hints() == []

    life(loops_and_dies_before_the_hint)
    assert life(gets_the_hint) == ["hint"]
    life(loops_until_paused)
    assert "pause" in life(is_still_paused_and_blocked)
    assert set(life(is_no_longer_paused)) == {"block"}


def test_a_paused_agent_carries_on_when_its_worker_is_killed(connection, tmp_path):
    (tmp_path / "rerail.toml").write_text("[ladder]\npause_ttl_s = 3\n")
    received = []
    with Worker(connection, tmp_path / "worker.log", "--settings", tmp_path / "rerail.toml") as worker:

        def kill_at_pause(decision):
            received.append(decision.action)
            if decision.action == "pause":
                worker.kill()

        with rerail.Client(connection, wait_s=60, on_decision=kill_at_pause) as client, client.run() as run:
            guarded = run.tool(search)
            while run.hints() is not None and "pause" not in received:
                guarded("Norvik pricing")
            assert run.tool(lambda: "sent", name="email_sales")() == "sent"
    assert "resume" not in received


def test_by_default_an_agent_that_never_waits_is_hinted_blocked_paused_and_resumed(client, decisions, worker):
    async def agent(run):
        guarded, told = run.tool(search), []
        while not any("Ask sales." in text for text in told):
            told += await run.ahints()
            await asyncio.sleep(0.1)  # the model
            told.append(await asyncio.to_thread(guarded, "Norvik pricing"))
        return told

    async def main():
        async with client.run("Find the price") as run:
            looping = asyncio.create_task(agent(run))
            await asyncio.to_thread(wait_for, lambda: run._shared.acked)  # it has stopped at the pause
            client.control(run.run_id, "resume", "Ask sales.")
            return await looping

    told = asyncio.run(main())
    assert list(dict.fromkeys(decision.action for decision in decisions)) == [
        "hint",
        "block",
        "pause",
        "alert",
        "resume",
    ]
    assert sum(text.startswith("[rerail] You have called") for text in told) == 1
    assert "blocked" in told[-1]
