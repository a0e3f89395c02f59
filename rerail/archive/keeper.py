"""Moves runs that are over from the spool to Parquet. `replay` and the archiver both come through here."""

from __future__ import annotations

import time
from collections import Counter
from dataclasses import dataclass, field

import msgspec

from rerail.archive.change import Change, changing
from rerail.archive.folder import Folder
from rerail.archive.lookup import find
from rerail.archive.policy import Policy
from rerail.archive.spool import Horizon, Spool, Waiting
from rerail.archive.stretch import Stretch
from rerail.archive.summary import Summary
from rerail.archive.tables import decision_row, event_row
from rerail.models.config import Config
from rerail.models.decision import decode_decision
from rerail.models.step import STEP_TYPES, Step, encode_step

BATCH_RUNS = 5000
MAX_MARKS = 100


@dataclass
class Counts:
    """What was done with some runs."""

    runs: Counter[str] = field(default_factory=Counter)  # by reason for keeping, or "thinned"
    capped: Counter[str] = field(default_factory=Counter)  # runs by reason; mutations by the step
    steps: Counter[str] = field(default_factory=Counter)  # "whole", "thinned" or "dropped"
    known: int = 0  # runs with nothing that the archive does not have
    bytes_in: int = 0  # JSON
    bytes_kept: int = 0
    bytes_written: int = 0  # Parquet


def archive_runs(folder: Folder, spool: Spool, config: Config, horizon: Horizon | None, counts: Counts) -> bool:
    """Archive one batch of the runs that are over. Returns whether there may be more.

    A crash between the commit to the folder and the release from the spool does no harm: the summary's marks show
    which events are in the archive already.
    """
    with changing(folder) as change:
        runs = spool.waiting(horizon, BATCH_RUNS)
        if not runs:
            return False
        capped = counts.capped.copy()
        batch = _Batch(change, spool, config, counts, [run.run_id for run in runs])
        seen = [batch.add(run, live=horizon is not None) for run in runs]
        counts.bytes_written += change.commit()
        with spool.transaction():
            batch.policy.save()
            spool.set_note("drops", dict(Counter(spool.note("drops", dict[str, int], {})) + (counts.capped - capped)))
            for run, ids in zip(runs, seen, strict=True):
                spool.release(run, ids)
    return len(runs) == BATCH_RUNS


class _Batch:
    def __init__(self, change: Change, spool: Spool, config: Config, counts: Counts, run_ids: list[str]) -> None:
        self.policy = Policy(config, spool)
        self._spool, self._config, self._counts = spool, config, counts
        self._now = time.time()
        self._blind_until = spool.note("blind until", float, 0.0)
        rows = sorted(find(change, "runs", run_ids), key=lambda row: row["revision"])
        self._earlier = {row["run_id"]: Summary(**row) for row in rows}
        decided = find(change, "decisions", [run.run_id for run in self._earlier.values() if run.decisions])
        self._decided = {(row["run_id"], row["id"]) for row in decided}
        self._runs, self._events = change.new_file("runs"), change.new_file("events")
        self._decisions = change.new_file("decisions")

    def add(self, waiting: Waiting, live: bool) -> bytes:
        """Write one run. Returns the event ids to remember."""
        run = self._earlier.get(waiting.run_id) or Summary(waiting.run_id, revision=-1)
        run.revision, run.archived = run.revision + 1, self._now
        before = run.events, run.decisions
        stretch = Stretch(self._spool, waiting, run, self._config)
        if stretch.archived and not live and next(iter(stretch), None) is None:
            self._counts.known += 1  # and stays as it was judged then, whatever today's settings find in it
            return b""
        fresh = set()
        for _, _, body in self._spool.read(waiting, "decision"):
            decision = decode_decision(body)
            if (run.run_id, decision.id) not in self._decided and decision.id not in fresh:
                fresh.add(decision.id)
                run.add_decision(decision)
        for event, _ in stretch:
            run.add_event(event)
        if (run.events, run.decisions) == before:
            self._counts.known += 1
            return stretch.seen()

        at = stretch.last_at or run.ended or self._now
        blind = stretch.first_at is not None and stretch.first_at < self._blind_until
        if run.events:  # else its steps left Kafka before they were read
            self.policy.judge(run, waiting.judged and not blind, at, continued=before[0] > 0)
        if run.events and not before[0]:
            self._counts.runs[run.kept or "thinned"] += 1
            self._counts.capped.update([run.capped] if run.capped else [])
        for seq, (event, size) in enumerate(stretch, before[0]):
            self._write_event(run, event, size, seq, at)
        for _, _, body in self._spool.read(waiting, "decision") if fresh else ():
            if (decision := decode_decision(body)).id in fresh:
                fresh.remove(decision.id)
                self._decisions.add(decision_row(decision, run.agent, self._now))
        run.marks = [*run.marks, stretch.mark][-MAX_MARKS:]
        self._runs.add(msgspec.structs.astuple(run), len(run.goal or "") + 50 * len(run.tools))
        return stretch.seen()

    def _write_event(self, run: Summary, event: Step, size: int, seq: int, at: float) -> None:
        counts, fate = self._counts, "dropped"
        counts.bytes_in += size
        if remains := self.policy.remains(run, event, at):
            stored, lifetime = remains
            fate = "whole" if stored is event else "thinned"
            counts.bytes_kept += size if stored is event else len(encode_step(stored))
            self._events.add(event_row(stored, run.agent, seq, lifetime, self._now))
        if event.type in STEP_TYPES:
            counts.steps[fate] += 1
            if event.effect == "mutate" and fate != "whole":
                counts.capped["mutation"] += 1
