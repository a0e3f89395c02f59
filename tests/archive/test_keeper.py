import tracemalloc

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rerail.archive import keeper, lookup
from rerail.archive.folder import Folder
from rerail.archive.intake import Delivery, Intake
from rerail.archive.keeper import Counts, archive_runs
from rerail.archive.query import read_archive
from rerail.archive.spool import Horizon, Spool, entry
from rerail.archive.summary import Summary
from rerail.archive.tables import COLUMNS
from rerail.masking import mask_step
from rerail.models.config import Config
from rerail.models.step import Step
from tests.archive.runs import NO_SAMPLE, call, column, finding, query, record, run

NOW = 1_800_000_000.0
LATER = NOW + 60


class Live:
    """The archiver without Kafka: one partition of steps and one of decisions."""

    def __init__(self, path, values=NO_SAMPLE):
        self.path, self.config = path, Config(values)
        self.folder = Folder.create(path)
        self.spool = Spool(self.folder.private / "spool.sqlite")
        self.intake = Intake(self.spool)
        self.next = {"step": 0, "decision": 0}

    def send(self, events, at=NOW):
        deliveries = []
        for event in events:
            kind = "step" if isinstance(event, Step) else "decision"
            deliveries.append(Delivery(kind, 0, self.next[kind], at, entry(event, 0, self.next[kind], at)))
            self.next[kind] += 1
        self.intake.take(self.config, deliveries)
        return deliveries

    def archive(self, clock=LATER, worked=None, judged=None):
        worked = self.next["step"] if worked is None else worked
        horizon = Horizon(clock, [worked], [worked if judged is None else judged])
        archive_runs(self.folder, self.spool, self.config, horizon, Counts())
        return query(self.path, "SELECT run_id, kept, whole, steps FROM runs ORDER BY run_id")


@pytest.fixture
def live(tmp_path):
    return Live(tmp_path)


def test_the_columns_of_runs_are_the_fields_of_a_summary():
    assert tuple(COLUMNS["runs"]) == Summary.__struct_fields__


names = st.text(min_size=1, max_size=12) | st.sampled_from(["../../x", "a/b", "'; DROP VIEW runs; --", "\0", "*"])
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=6,
)
steps = st.builds(
    Step,
    run_id=st.just("x"),
    type=st.sampled_from(["thought", "tool_call", "handoff", "tool_start", "ack"]),
    step=st.integers(0, 2**40),
    ts=st.none() | st.floats(0, 9e10),
    turn=st.none() | st.integers(0, 9) | names,
    content=st.none() | st.text(),
    tool=st.none() | names,
    to=st.none() | names,
    args=values,
    result=values,
    is_error=st.none() | st.booleans(),
    cost=st.none() | st.floats(0, 1e15),
)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(names, names, st.lists(steps, min_size=1, max_size=6))
def test_a_kept_run_is_read_back_as_it_was_and_no_name_becomes_a_path(tmp_path_factory, run_id, agent, some):
    folder = tmp_path_factory.mktemp("archive")
    events = [msgspec.structs.replace(e, run_id=run_id, agent=agent) for e in run("x", *some, status="failed")]
    record(folder / "in", events)
    assert list(read_archive(folder / "in")) == [mask_step(event) for event in events]
    assert query(folder / "in", "SELECT run_id, agent FROM runs WHERE ended IS NULL OR ended > '1900-01-01'") == [
        (run_id, agent)
    ]
    assert {path.parent.name for path in folder.rglob("*") if path.is_file()} == {"in", ".rerail", "runs", "events"}


@pytest.mark.parametrize("indexed_from", [1, 1000])
def test_replaying_twice_adds_nothing_even_under_other_settings(tmp_path, monkeypatch, indexed_from):
    monkeypatch.setattr(lookup, "INDEXED_ROWS", indexed_from)
    runs = [run("a"), [*run("b"), finding("b")], run("c", status=None)]
    record(tmp_path, *runs)
    before = query(tmp_path, "FROM runs"), query(tmp_path, "FROM events"), query(tmp_path, "FROM decisions")
    report = record(tmp_path, *runs, [finding("a")], settings={"archive": {"keep_all": True}})
    assert before == (query(tmp_path, "FROM runs"), query(tmp_path, "FROM events"), query(tmp_path, "FROM decisions"))
    assert str(report) == "In the archive already, and left as they were: 3 runs."


@pytest.mark.parametrize("pieces", [[(0, 3), (0, 5), (0, 9), (0, 9), (0, 3)], [(0, 3), (3, 9), (0, 9), (3, 9)]])
def test_a_file_that_grew_or_was_rotated_continues_its_runs(tmp_path, pieces):
    events = run("a", *(call("a", result=n) for n in range(7)))
    for start, stop in pieces:
        record(tmp_path, events[start:stop])
    assert query(tmp_path, "SELECT steps, status, whole FROM runs") == [(7, "completed", True)]
    assert [event.result for event in read_archive(tmp_path)] == [None, *range(7), None]


def test_batches_give_the_same_archive(tmp_path, monkeypatch):
    runs = [run(f"r{n}", call(f"r{n}", cost=n % 37 + n / 100), ts=NOW + n) for n in range(300)]
    record(tmp_path / "one", *runs, settings={})
    monkeypatch.setattr(keeper, "BATCH_RUNS", 17)
    record(tmp_path / "many", *runs, settings={})
    one, many = (query(tmp_path / n, "SELECT * EXCLUDE archived FROM runs ORDER BY run_id") for n in ("one", "many"))
    assert one == many
    assert any(row[5] == "cost" for row in one)


def test_memory_does_not_grow_with_a_run(tmp_path):
    def events():
        yield from (call("long", result=f"{n:08}" * 2500) for n in range(4000))  # 80 MB

    tracemalloc.start()
    try:
        record(tmp_path, events())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 25e6
    assert query(tmp_path, "SELECT count(*), count(DISTINCT result) FROM steps") == [(4000, 4000)]


def test_a_run_waits_for_the_worker_and_for_its_decisions(live):
    live.send(run("a"))
    assert live.archive(worked=6) == []  # its run_end is at offset 6
    assert live.archive(judged=0) == []
    live.send([finding("a")])
    assert live.archive() == [("a", "flagged", True, 5)]


def test_decisions_may_come_before_their_steps(live):
    live.send([finding("a"), finding("a")])
    assert live.archive(clock=NOW - 1) == []
    live.send(run("a"))
    assert live.archive() == [("a", "flagged", True, 5)]
    assert column(live.path, "SELECT count(*) FROM decisions") == [1]


def test_a_decision_archived_ahead_of_its_steps_still_keeps_them(live):
    live.send([finding("a")])
    assert live.archive() == [("a", None, False, 0)]
    live.send(run("a"))
    assert live.archive() == [("a", "flagged", True, 5)]


def test_a_run_that_no_worker_judges_is_kept_whole(tmp_path):
    live = Live(tmp_path, {"archive": {"wait_for_worker_s": 0}})
    live.send(run("a"))
    assert live.archive(judged=0) == []  # a worker has read it, so its decisions are on their way
    assert live.archive(worked=0) == [("a", "unjudged", True, 5)]


def test_runs_whose_decisions_may_have_left_kafka_are_kept_whole(live):
    live.send([finding("z"), *run("z"), *run("a")])
    live.next["decision"] += 5
    live.send([finding("z", step=2)], at=NOW + 1)
    live.send(run("b"), at=NOW + 2)
    assert live.archive()[:2] == [("a", "unjudged", True, 5), ("b", None, False, 5)]


def test_idle_is_judged_by_the_log_and_ticks_are_no_activity(live):
    live.send(run("a", status=None))
    live.send([Step("a", "control", action="tick"), Step("ghost", "control", action="tick")], at=NOW + 3000)
    assert live.archive(clock=NOW + 3599) == []
    assert live.archive(clock=NOW + 3600) == [("a", "abandoned", True, 5)]
    live.send([call("a"), Step("a", "run_end", status="completed")], at=NOW + 4000)
    assert live.archive(clock=NOW + 5000) == [("a", "abandoned", True, 6)]
    assert query(live.path, "SELECT status, len(tools) FROM runs") == [("completed", 5)]
    assert [event.step for event in read_archive(live.path)] == [None, 0, 1, 2, 3, 4, 5, None]


def test_steps_after_the_end(live):
    live.send(run("a"))
    live.send([call("a")], at=NOW + 5)
    assert live.archive(clock=NOW + 12) == []
    assert live.archive() == [("a", None, False, 6)]
    for _ in range(2):  # the same payment, made twice
        live.send([call("a", "pay", effect="mutate")], at=LATER)
        live.archive(clock=LATER + 10)
    live.send([call("a", "late"), finding("a", "alert", step=8)], at=LATER)
    assert live.archive(clock=LATER + 10) == [("a", "flagged", False, 9)]
    assert column(live.path, "SELECT tool FROM steps WHERE result NOT NULL ORDER BY seq") == [
        "buy",
        "pay",
        "pay",
        "late",
    ]
    assert list(read_archive(live.path)) == []


def test_redelivered_and_resent_events_are_stored_once(live):
    events = [msgspec.structs.replace(event, event_id=n) for n, event in enumerate(run("a", status="failed"))]
    first = live.send(events[:4])
    assert live.intake.take(live.config, first) == 0
    live.send(events[2:])
    assert live.archive() == [("a", "failed", True, 5)]
    live.send(events[-3:])
    assert live.archive() == [("a", "failed", True, 5)]
    assert live.spool.open_runs() == 0


def test_a_crash_between_the_folder_and_the_spool_doubles_nothing(live, monkeypatch):
    live.send([*run("a"), finding("a"), *run("b")])
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Spool, "release", lambda *_: 1 / 0)
        live.archive()
    live.send([call("a", "more")])
    assert live.archive() == [("a", "flagged", True, 6), ("b", None, False, 5)]
    assert query(live.path, "SELECT (SELECT count(*) FROM steps), (SELECT count(*) FROM decisions)") == [(10, 1)]


def test_a_topic_made_again_is_read_from_its_start(live):
    live.intake.use_logs({"step": "old", "decision": "same"})
    live.send(run("a"))
    live.intake.use_logs({"step": "new", "decision": "same"})
    live.next["step"] = 0
    live.send(run("b"))
    assert live.archive() == [("a", "unjudged", True, 5), ("b", None, False, 5)]
