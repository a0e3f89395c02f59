import json

import pytest

from rerail.errors import BadEvent, BadState
from rerail.streams.store.marks import Marks
from tests.streams.driver import Driver
from tests.streams.traffic import repeat, start


@pytest.fixture
def driver(connection, embedder):
    return Driver(connection, embedder)


def test_the_latest_mark_counts_and_outlives_its_run(driver):
    hint, block = driver.feed([start("r"), *[repeat("r")] * 5])
    marks = Marks(driver.database)
    marks.set("r", block.id, True, "first")
    marks.set("r", hint.id, True, "first")
    with driver.database.client() as client:
        assert [client.ttl(key) for key in client.keys(f"{driver.database.keys.labels}*")] == [-1, -1]
        client.delete(driver.database.keys.decisions + "r")
    marks.set("r", hint.id, False, "second")
    found = [(mark.run_id, mark.detector, mark.step, mark.onset, mark.right, mark.by) for mark in marks.all()]
    assert found == [("r", "query_loop", 2, 0, False, "second"), ("r", "query_loop", 4, 0, True, "first")]
    marks.set("r", hint.id, None, "third")
    assert [mark.decision_id for mark in marks.of_run("r")] == [block.id]
    assert [mark.by for mark in marks.history("r")] == ["first", "first", "second", "third"]


def test_only_findings_can_be_marked(driver):
    (paused,) = driver.feed([start("r"), {"run_id": "r", "type": "control", "action": "pause"}])
    for decision_id in (paused.id, "unknown"):
        with pytest.raises(BadEvent, match="no finding"):
            Marks(driver.database).set("r", decision_id, True, "test")


def test_format_1_is_read_and_a_later_one_is_named(driver):
    stored = {"v": 1, "run_id": "r", "decision_id": "d", "detector": "query_loop", "step": 2, "onset": 0}
    stored |= {"right": True, "by": "test", "at": 1.5, "added_later": 1}
    with driver.database.client() as client:
        client.rpush(f"{driver.database.keys.labels}:r", json.dumps(stored))
        client.rpush(f"{driver.database.keys.labels}:s", json.dumps({"v": 2}))
    assert [mark.right for mark in Marks(driver.database).of_run("r")] == [True]
    with pytest.raises(BadState, match="format 2"):
        Marks(driver.database).of_run("s")
