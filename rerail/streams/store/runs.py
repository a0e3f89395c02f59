"""Runs as people see them: the fleet, and one run's summary, steps and decisions."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec

from rerail.errors import BadSettings
from rerail.models.decision import Decision, decode_decision
from rerail.models.summary import RunSummary
from rerail.streams.store.database import Database
from rerail.streams.store.keys import BAND, RANKS
from rerail.streams.store.records import Entry, Fleet, Mark, Outcome, unpack_summary

MAX_SCANNED = 50_000  # runs that one call may look at to fill a filtered page
_CHUNK = 1000

_entry = msgspec.msgpack.Decoder(Entry).decode
_mark = msgspec.msgpack.Decoder(Mark).decode


class Runs:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._keys = database.keys

    def fleet(
        self, *, agent: str | None = None, detector: str | None = None, phase: str | None = None, limit: int = 200
    ) -> Fleet:
        """Open runs, the most stuck and then the latest first; with `phase="ended"`, the runs that ended lately."""
        if phase == "ended":
            key, low, high = self._keys.ended, 0, BAND
        elif phase in RANKS:
            key, low, high = self._keys.live, RANKS[phase] * BAND, (RANKS[phase] + 1) * BAND
        elif phase is None:
            key, low, high = self._keys.live, 0, len(RANKS) * BAND
        else:
            raise BadSettings(f"a phase is one of {', '.join(RANKS)}, ended")
        with self._database.client() as client:
            reads = client.pipeline(transaction=False)
            reads.zrevrangebyscore(key, high, low, 0, MAX_SCANNED if agent or detector else limit + 1)
            for rank in RANKS.values():
                reads.zcount(self._keys.live, rank * BAND, (rank + 1) * BAND - 1)
            ids, *counts = reads.zcard(self._keys.ended).execute()
            matching = (
                run
                for run in self._summaries(client, key, ids)
                if (not agent or run.agent == agent) and (not detector or run.detector == detector)
            )
            runs = list(islice(matching, limit + 1))
        more = len(runs) > limit or len(ids) == MAX_SCANNED
        return Fleet(runs[:limit], dict(zip([*RANKS, "ended"], counts, strict=True)), more)

    def agents(self, limit: int = 200) -> list[str]:
        """The kinds of agent seen most lately."""
        with self._database.client() as client:
            return sorted(name.decode() for name in client.zrevrange(self._keys.kinds, 0, limit - 1))

    def summary(self, run_id: str) -> RunSummary | None:
        with self._database.client() as client:
            raw = client.get(self._keys.summary + run_id)
        return unpack_summary(raw) if raw else None

    def journal(self, run_id: str, last: int = 0) -> list[Entry]:
        """The run's latest steps, oldest first: the `last` so many, or all that are kept."""
        with self._database.client() as client:
            return [_entry(raw) for raw in client.lrange(self._keys.journal + run_id, -last, -1)]

    def decisions(self, run_id: str) -> list[Decision]:
        """In order, without the `ok` replies."""
        with self._database.client() as client:
            stored = client.xrange(self._keys.decisions + run_id)
        return [found for _, fields in stored if (found := decode_decision(fields[b"d"])).action != "ok"]

    def outcomes(self, run_id: str) -> dict[str, Outcome]:
        """By decision id. A decision that nothing has followed yet is absent."""
        with self._database.client() as client:
            marks = [_mark(raw) for raw in client.lrange(self._keys.marks + run_id, 0, -1)]
        outcomes: dict[str, Outcome] = {}
        for mark in marks:
            outcome = outcomes.setdefault(mark.decision_id, Outcome())
            if mark.kind == "ack":
                outcome.applied_at = outcome.applied_at or mark.at
            else:
                outcome.progress = mark.kind == "progress"
                outcome.progress_step = mark.step if outcome.progress else None
        return outcomes

    def _summaries(self, client: Any, index: str, ids: list[bytes]) -> Iterator[RunSummary]:
        prefix = self._keys.summary.encode()
        for start in range(0, len(ids), _CHUNK):
            chunk = ids[start : start + _CHUNK]
            found = client.mget([prefix + run_id for run_id in chunk])
            if expired := [run_id for run_id, raw in zip(chunk, found, strict=True) if not raw]:
                client.zrem(index, *expired)
            yield from (unpack_summary(raw) for raw in found if raw)
