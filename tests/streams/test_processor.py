"""The recipe itself, with faults placed at exact points."""

import json
import random
import time

import pytest

from rerail.connection import Connection
from rerail.detectors.baselines import MAX_KINDS
from rerail.detectors.core import Core
from rerail.detectors.registry import all_detectors
from rerail.errors import Unavailable
from rerail.streams.handler import Rewind
from rerail.streams.intake import log_time
from rerail.streams.store import Runs, Statistics, states
from tests.services import Redis
from tests.streams.driver import Driver, Record
from tests.streams.traffic import end, mixed, novel, repeat, replayed, start


def ids(decisions):
    return sorted(made.id for made in decisions)


@pytest.mark.parametrize("seed", range(3))
def test_any_batching_resending_and_reloading_gives_the_decisions_of_replay(driver, embedder, seed, monkeypatch):
    monkeypatch.setattr(states, "CACHED_BYTES", 20_000)
    chance, events, decisions = random.Random(seed), list(mixed(12, seed, at_once=6)), []
    done = 0
    while done < len(events):
        size, resent = chance.randint(1, 30), chance.choice([0, 0, 5])
        decisions += driver.feed(events[max(done - resent, 0) : done + size])
        done += size
        if chance.random() < 0.3:
            driver.resume()
    assert ids(decisions) == ids(replayed(events, embedder)) != []


@pytest.mark.parametrize("published", [False, True])
def test_a_batch_that_fails_is_redone_and_stored_once(driver, embedder, published, monkeypatch):
    events = [start("r"), *[repeat("r")] * 14]

    def fail(letters):
        driver.letters += letters if published else []
        raise Unavailable("Kafka went away")

    driver.feed(events[:2])
    with monkeypatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr(driver.processor, "_publish", fail)
        driver.feed(events[2:])
    driver.resume()
    assert driver.offsets[0] == 2
    driver.feed(events[2:])

    expected = ids(replayed(events, embedder))
    assert sorted({json.loads(letter.value)["id"] for letter in driver.letters}) == expected
    assert ids(Runs(driver.database).decisions("r")) == expected
    assert len(Runs(driver.database).journal("r")) == 14
    assert sum(hour.steps for hour in Statistics(driver.database).hours(2)) == 14


def test_a_worker_that_was_replaced_neither_saves_nor_publishes(driver, stored, embedder):
    driver.feed([repeat("r")])
    successor = Driver(stored, embedder)
    successor.feed([novel("r", n) for n in range(3)])
    with pytest.raises(Rewind):
        driver.feed([repeat("r")] * 10)
    assert driver.letters == []
    assert Runs(driver.database).summary("r").spent.steps == 4


def test_a_run_spread_over_two_workers_is_still_judged_whole(driver, stored, embedder):
    other = Driver(stored, embedder)
    events = [novel("r", 0), *[repeat("r")] * 14]
    decisions = [
        made for n, event in enumerate(events) for made in (driver, other)[n % 2].feed([event], partition=n % 2)
    ]
    assert ids(decisions) == ids(replayed(events, embedder))
    assert driver.processor.positions.due(range(4), time.time() + 10**6) == [(0, "r")]


def test_damaged_state_costs_only_that_runs_past(driver, caplog):
    driver.feed([repeat("r"), repeat("short"), novel("other", 0)])
    with driver.database.client() as redis:
        redis.set(driver.database.keys.state + "r", b"x" * 100)
        redis.set(driver.database.keys.state + "short", b"x")
    driver.resume()
    assert driver.feed([repeat("r"), repeat("short"), novel("other", 1)]) == []
    assert [Runs(driver.database).summary(run).spent.steps for run in ("r", "short", "other")] == [1, 1, 2]
    assert "starts afresh" in caplog.text


def test_a_detector_that_raises_costs_only_its_own_finding(stored, embedder):
    detectors = list(all_detectors())

    class Faulty(type(next(d for d in detectors if d.name == "token_spike"))):
        def check(self, view):
            raise RuntimeError("a bug")

    driver = Driver(stored, embedder, core=Core(embedder, [Faulty(), *detectors]))
    events = [repeat("r")] * 14
    assert ids(driver.feed(events)) == ids(replayed(events, embedder)) == ids(Runs(driver.database).decisions("r"))


def test_an_event_on_which_the_core_fails_is_a_dead_letter(stored, embedder):
    class Faulty(Core):
        def apply(self, config, state, step, now, baselines):
            assert step.tool != "poison"
            return super().apply(config, state, step, now, baselines)

    driver = Driver(stored, embedder, core=Faulty(embedder))
    driver.feed([novel("r", 0), repeat("r", tool="poison"), novel("r", 1)])
    assert "AssertionError" in json.loads(driver.letters[0].value)["reason"]
    assert Runs(driver.database).summary("r").spent.steps == 2


def test_state_that_cannot_be_stored_does_not_stall_the_partition(stored, embedder, caplog):
    class Careless(Core):
        def apply(self, config, state, step, now, baselines):
            state.plugins["mine"] = object() if step.run_id == "r" else b""
            return super().apply(config, state, step, now, baselines)

    driver = Driver(stored, embedder, core=Careless(embedder))
    driver.feed([novel("r", 0), novel("other", 0)])
    assert "cannot be stored" in caplog.text
    assert Runs(driver.database).summary("other").spent.steps == 1


def test_nothing_is_published_while_redis_is_too_full_to_save(service, embedder):
    with service(Redis, "--maxmemory", 1) as full:
        driver = Driver(Connection(redis=full.url), embedder)
        with pytest.raises(Unavailable, match="maxmemory"):
            driver.feed([repeat("r")] * 3)
    assert driver.letters == []


def test_acks_and_controls_make_no_run(driver):
    events = [{"type": "ack", "decision_id": "d"}, *({"type": "control", "action": act} for act in ("tick", "pause"))]
    assert driver.feed(event | {"run_id": "gone"} for event in events) == []
    assert Runs(driver.database).summary("gone") is None


def test_one_workers_finished_runs_are_anothers_baseline(driver, stored, embedder):
    driver.feed(e for n in range(25) for e in [start(f"r{n}", agent="kind"), novel(f"r{n}", 0), end(f"r{n}")])
    long_run = [start("long", agent="kind"), *(novel("long", n) for n in range(40))]
    decisions = Driver(stored, embedder).feed(long_run, partition=1)
    assert [made.action for made in decisions if made.detector == "step_spike"] == ["hint"]


def test_endless_agent_names_are_forgotten(embedder, connection):
    driver = Driver(connection, embedder)
    thought = {"type": "thought", "content": "hello"}
    driver.feed(
        event
        for n in range(MAX_KINDS + 50)
        for event in [start(f"r{n}", agent=f"a{n}"), {"run_id": f"r{n}", **thought}, end(f"r{n}")]
    )
    driver.processor.baselines.trim()
    keys = driver.database.keys
    with driver.database.client() as redis:
        assert redis.zcard(keys.kinds) == len(redis.keys(keys.lengths + "*")) == MAX_KINDS


@pytest.mark.parametrize(
    ("stamp", "kind", "expected"),
    [(1e9 - 60, 0, 1e9 - 60), (5, 0, 1e9), (-0.001, 0, 1e9), (2e9, 0, 1e9), (1e9 + 2, 1, 1e9 + 2), (5, 1, 5)],
)
def test_a_producers_wild_timestamp_is_not_log_time(stamp, kind, expected):
    assert log_time(Record("t", 0, 0, int(stamp * 1000), b"", b"", kind), 1e9) == expected
