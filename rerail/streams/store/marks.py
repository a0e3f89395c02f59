"""What operators said about findings: right or wrong. These are labels for `rerail tune`, so they never expire."""

from __future__ import annotations

import time

import msgspec

from rerail.errors import BadEvent, BadState
from rerail.streams.store.database import Database
from rerail.streams.store.runs import Runs

FORMAT = 1


class Mark(msgspec.Struct, kw_only=True):
    """Stored as JSON by name. It copies what it needs from the decision, which expires with its run."""

    v: int = FORMAT
    run_id: str
    decision_id: str
    detector: str
    step: int
    onset: int | None
    right: bool | None  # None once it is withdrawn
    by: str
    at: float


class Marks:
    """Each run has a list that only grows: the latest mark on a decision counts, and the rest are the record."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._marked = database.keys.labels

    def set(self, run_id: str, decision_id: str, right: bool | None, by: str) -> None:
        """Mark a finding, or withdraw its mark with `None`."""
        about = next((mark for mark in self.history(run_id) if mark.decision_id == decision_id), None) or next(
            (decision for decision in Runs(self._database).decisions(run_id) if decision.id == decision_id), None
        )
        if about is None or about.detector is None:
            raise BadEvent("this run has no finding with that id; the run may have expired")
        mark = Mark(
            run_id=run_id,
            decision_id=decision_id,
            detector=about.detector,
            step=about.step,
            onset=about.onset,
            right=right,
            by=by,
            at=time.time(),
        )
        with self._database.client() as client:
            both = client.pipeline().sadd(self._marked, run_id)
            both.rpush(f"{self._marked}:{run_id}", msgspec.json.encode(mark)).execute()

    def history(self, run_id: str) -> list[Mark]:
        """Every mark made on a run, oldest first, with those since changed or withdrawn."""
        with self._database.client() as client:
            return [_decode(raw) for raw in client.lrange(f"{self._marked}:{run_id}", 0, -1)]

    def of_run(self, run_id: str) -> list[Mark]:
        """The marks in force on a run, by step."""
        return _in_force(self.history(run_id))

    def all(self) -> list[Mark]:
        """The marks in force, by run and step."""
        with self._database.client() as client:
            reads = client.pipeline(transaction=False)
            for run_id in client.smembers(self._marked):
                reads.lrange(f"{self._marked}:{run_id.decode()}", 0, -1)
            return _in_force([_decode(raw) for stored in reads.execute() for raw in stored])


def _in_force(history: list[Mark]) -> list[Mark]:
    latest = {(mark.run_id, mark.decision_id): mark for mark in history}
    return sorted((mark for mark in latest.values() if mark.right is not None), key=lambda m: (m.run_id, m.step))


def _decode(raw: bytes) -> Mark:
    try:
        stored = msgspec.json.decode(raw, type=dict)
        if stored.get("v") != FORMAT:
            raise BadState(f"a mark has format {stored.get('v')}; this release reads format {FORMAT}")
        return msgspec.convert(stored, Mark)
    except msgspec.DecodeError as error:
        raise BadState(f"a mark is damaged: {error}") from None
