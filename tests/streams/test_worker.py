"""A worker process on Apache Kafka and redis-server, as its users meet it."""

import json
import re
import threading
import time
from pathlib import Path

import httpx
from click.testing import CliRunner
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic

import rerail
from rerail.cli.app import main
from rerail.connection import Connection
from rerail.streams.store import Database, LiveSettings, Runs
from tests.services import Worker, environment, free_port, wait_for
from tests.streams.traffic import Reader, Sender, drained, mixed, novel, repeat, replayed, start

ROOT = Path(__file__).parents[2]


def cli(connection, *words):
    result = CliRunner().invoke(main, words, env=environment(connection))
    assert result.exit_code == 0, result.output
    return result.output


def test_a_client_agent_is_hinted_blocked_paused_and_resumed(connection, worker):
    heard, told, results = [], [], []

    def agent():
        client = rerail.Client(connection, wait_s=60, on_decision=heard.append)
        with client, client.run("Find the widget's price", run_id="stubborn") as run:
            search = run.tool(lambda query: "No results were found for this query.", name="search")
            while not any("Try the catalogue" in text for text in told):
                results.append(search("widget price"))
                told.extend(run.hints())

    thread = threading.Thread(target=agent, daemon=True)
    thread.start()
    wait_for(lambda: "stubborn" in cli(connection, "runs", "list", "--phase", "paused"))
    calls = len(results)
    time.sleep(0.5)
    assert thread.is_alive()
    assert len(results) == calls

    cli(connection, "runs", "resume", "stubborn", "--note", "Try the catalogue", "--by", "ada")
    thread.join(90)
    assert not thread.is_alive()
    actions = [made.action for made in heard if made.action != "alert"]
    assert list(dict.fromkeys(actions))[:4] == ["hint", "block", "pause", "resume"]
    assert results[0].startswith("No results")
    assert results[-1].startswith("[rerail]")
    assert "ada" in cli(connection, "runs", "show", "stubborn")


def test_bare_confluent_kafka_and_json_as_the_docs_show(connection, kafka, tmp_path, capsys):
    snippet = re.search(r"```python\n(.*?)```", (ROOT / "docs/deploy.md").read_text(), re.S)[1]
    snippet = snippet.replace("127.0.0.1:9092", kafka.address).replace('"rerail.', f'"{connection.prefix}.')
    with Worker(connection, tmp_path / "worker.log"):
        exec(snippet, {})
    assert capsys.readouterr().out.startswith("hint [rerail]")


def test_a_threshold_changed_on_a_live_worker_changes_its_decisions_and_survives_a_restart(connection, tmp_path):
    file = tmp_path / "settings.toml"
    file.write_text("context_stall.action = 'off'\n")
    sender, decisions = Sender(connection), Reader(connection)

    def first_hint(run_id):
        sender.send([repeat(run_id)] * 12)
        hint = decisions.wait(run_id=run_id, action="hint")
        return hint["step"], hint["settings_version"]

    with Worker(connection, tmp_path / "worker.log", "--settings", file) as worker:
        assert first_hint("before") == (2, 1)
        cli(connection, "config", "set", "query_loop.run_length", "6")
        worker.wait_until(lambda: "settings version 2" in worker.log)
        assert first_hint("after") == (5, 2)
        worker.restart()
        assert first_hint("restarted") == (5, 2)
        cli(connection, "config", "rollback")
        worker.wait_until(lambda: "settings version 3" in worker.log)
        assert first_hint("rolled back") == (2, 3)


def test_timers_and_operators_reach_a_run_on_a_partition_of_the_producers_choosing(connection, worker):
    LiveSettings(Database(connection)).change({"agents": {"a": {"idle_after_s": 3, "silent_run": {"after_s": 1}}}}, "t")
    worker.wait_until(lambda: "settings version 1" in worker.log)
    sender, decisions, runs = Sender(connection), Reader(connection), Runs(Database(connection))
    for number in range(4):
        sender.send([start(f"quiet{number}", agent="a"), novel(f"quiet{number}", 0), start(f"r{number}")], partition=1)
    for number in range(4):
        assert decisions.wait(run_id=f"quiet{number}")["detector"] == "silent_run"
        wait_for(lambda: runs.summary(f"quiet{number}").status == "abandoned")  # noqa: B023
        cli(connection, "runs", "abort", f"r{number}")
        decisions.wait(run_id=f"r{number}", action="abort")
    ends = [
        decisions.consumer.get_watermark_offsets(TopicPartition(connection.steps_topic, n), 30)[1] for n in range(4)
    ]
    assert [end > 0 for end in ends] == [False, True, False, False]


def test_no_timer_fires_over_a_backlog(connection, tmp_path):
    LiveSettings(Database(connection)).change({"idle_after_s": 4, "silent_run": {"action": "off"}}, "test")
    sender, runs = Sender(connection), Runs(Database(connection))
    with Worker(connection, tmp_path / "worker.log") as worker:
        sender.send([start("r")])
        wait_for(lambda: runs.summary("r"))
        worker.freeze()
        for number in range(10):
            sender.send([repeat("r")] if number else [novel("r", 0)])
            time.sleep(0.5)
        worker.wake()
        assert Reader(connection).wait(run_id="r", action="hint")["step"] == 3


def test_two_workers_split_the_partitions_and_the_load_and_report_it(connection, tmp_path, embedder):
    ports, events = [free_port(), free_port()], list(mixed(80))
    first, second = (Worker(connection, tmp_path / f"{port}.log", "--metrics", port) for port in ports)
    with first, second:
        first.wait_until(lambda: first.log.count("reading partitions") == 2)
        sender = Sender(connection)
        sender.send(events)
        sender.raw(b"not JSON", b"r")
        sender.flush()
        drained(connection)
        pages = [httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text for port in ports]
        shares = [re.findall(r"\[(\d)\]", worker.log.rpartition("reading partitions")[2]) for worker in (first, second)]
        assert (first.stop(), second.stop()) == (0, 0)

    def values(name):
        return [sum(map(float, re.findall(rf"^{name}(?:{{.*}})? (\S+)$", page, re.M))) for page in pages]

    assert sorted(shares) == [["0", "2"], ["1", "3"]]
    assert sum(values("rerail_events_total")) == len(events)
    assert min(values("rerail_events_total")) > len(events) / 4
    assert sum(values("rerail_decisions_total")) == len(replayed(events, embedder))
    assert sum(values("rerail_dead_letters_total")) == 1
    assert min(values("rerail_latency_seconds_count")) > 0
    assert all("rerail_lag_events{" in page for page in pages)


def test_topics_are_made_with_a_retention_and_the_brokers_time(connection, tmp_path):
    fresh = Connection(connection.kafka, connection.redis, f"{connection.prefix}x")
    admin = AdminClient(fresh.client_config())
    admin.create_topics([NewTopic(fresh.steps_topic, 1)])[fresh.steps_topic].result()  # as a client's first event may

    def setting(topic, name):
        resource = ConfigResource("topic", topic)
        return admin.describe_configs([resource])[resource].result()[name].value

    with Worker(fresh, tmp_path / "worker.log", "--partitions", 3, "--retention-days", 2):
        assert setting(fresh.steps_topic, "message.timestamp.type") == "LogAppendTime"
        assert setting(fresh.interventions_topic, "retention.ms") == str(2 * 86_400_000)
        assert setting(fresh.dead_letters_topic, "retention.ms") == str(2 * 86_400_000)
        assert len(admin.list_topics(timeout=30).topics[fresh.interventions_topic].partitions) == 3


def test_events_that_the_broker_dropped_unread_are_reported(connection, tmp_path):
    sender, admin = Sender(connection), AdminClient(connection.client_config())
    with Worker(connection, tmp_path / "worker.log") as worker:
        sender.send([novel("r", 0)], partition=0)
        drained(connection)
        worker.stop()
        sender.send([novel("r", n) for n in range(1, 10)], partition=0)
        (deleted,) = admin.delete_records([TopicPartition(connection.steps_topic, 0, 6)]).values()
        deleted.result()
        worker.start()
        drained(connection)
        assert "dropped 5 unread events" in worker.log
    assert Runs(Database(connection)).summary("r").spent.steps == 5


def test_every_compression_is_read(connection, worker):
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        Sender(connection, {"compression.type": codec}).send([repeat(codec)] * 5)
        assert Reader(connection).wait(run_id=codec)["action"] == "hint"


def event(**fields):
    return json.dumps({"run_id": "r", "type": "tool_call", "tool": "t"} | fields).encode()


SECRET = "hunter2hunter2"
REFUSED = [
    (b"r", b"{not json", "malformed"),
    (b"r", b"", "truncated"),
    (b"r", None, "truncated"),
    (b"r", b"[1, 2]", "object"),
    (b"r", event(result="x").replace(b'"x"', b'"\xff\xfe"'), "UTF-8"),
    (b"r", event(args={"password": SECRET}).decode().encode("utf-16"), "malformed"),
    (b"r", event(step="three", args={"password": SECRET}), "step"),
    (b"r", event(args={"password": SECRET})[:-3], "truncated"),
    (b"r", event(type="dance"), "type"),
    (b"r", event(cost=float("nan")), "malformed"),
    (b"r", event(result="\ud800 alone"), "surrogate|truncated"),
    (b"r", event(args="x").replace(b'"x"', b"[" * 100_000 + b"]" * 100_000), "nested"),
    (b"r", event(args="x").replace(b'"x"', b"[" * 700 + b"]" * 700), "nested"),
    (b"r", event(result="x" * 17_000_000), "limit"),
    (b"r", event(agent="x" * 1000), "agent"),
    (None, event(), "key is missing"),
    (b"other", event(), "key is wrong"),
    (b"\xff", event(), "key is wrong"),
]
ACCEPTED = [
    event(result="a\0b", actor="\0", agent="\0 :*"),
    event(result="long " * 3_000_000),
    event(args=list(range(500_000))),
    event(args={"n": 10**400, "f": 1e308}, event_id=10**30),
    event(ts=-5),
    event(ts=1e300),
    event(ts=0, step=2**40, input_tokens=2**40, cost=1e15),
    event(unknown={"field": 1}),
]


def test_bad_events_are_dead_letters_and_their_neighbours_are_unharmed(connection, worker, embedder):
    sender = Sender(connection, {"compression.type": "zstd", "message.max.bytes": 20_000_000})
    neighbour = [novel("neighbour", n) for n in range(len(REFUSED))] + [repeat("neighbour")] * 14
    for (key, value, _), good in zip(REFUSED, neighbour, strict=False):
        sender.raw(value, key, partition=0)
        sender.send([good], partition=0)
    for value in ACCEPTED:
        sender.raw(value, b"r", partition=0, timestamp=1)
        sender.flush()
    sender.send(neighbour[len(REFUSED) :], partition=0)
    drained(connection)

    dead = Reader(connection, connection.dead_letters_topic).all()
    assert len(dead) == len(REFUSED), [letter["reason"] for letter in dead]
    for letter, (_, _, reason) in zip(dead, REFUSED, strict=True):
        assert re.search(reason, letter["reason"]), letter
        assert len(letter["event"]) <= 4001
    assert "hunter2" not in json.dumps(dead).replace("\\u0000", "") + worker.log
    assert Runs(Database(connection)).summary("r").spent.steps == len(ACCEPTED)
    interventions = [made["id"] for made in Reader(connection).all() if made["action"] != "alert"]
    assert interventions == [made.id for made in replayed(neighbour, embedder) if made.action != "alert"]
