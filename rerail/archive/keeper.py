"""Moves runs that are over from the spool to Parquet. `replay` and the archiver both come through here."""

from __future__ import annotations

import struct
import time
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from rerail.archive.folder import Change, Folder
from rerail.archive.parquet import read_groups
from rerail.archive.policy import Policy
from rerail.archive.spool import Horizon, Spool, Waiting
from rerail.archive.summary import Summary
from rerail.archive.tables import Table, decision_row, event_row
from rerail.models.config import Config
from rerail.models.decision import decode_decision
from rerail.models.step import STEP_TYPES, Step, encode_step

BATCH_RUNS = 5000
MAX_MARKS = 100
KNOWN_IDS = 50_000  # a resent event is known among this many before it...
REMEMBERED_IDS = 1000  # ...and among this many once its run is archived
SMALL_RUN_BYTES = 2**20  # a longer run is read from the spool twice rather than held in memory

_decode_step = msgspec.json.Decoder(Step).decode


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
    with folder.changing() as change:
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
        rows = sorted(_find(change, "runs", run_ids), key=lambda row: row["revision"])
        self._earlier = {row["run_id"]: Summary(**row) for row in rows}
        decided = _find(change, "decisions", [run.run_id for run in self._earlier.values() if run.decisions])
        self._decided = {(row["run_id"], row["id"]) for row in decided}
        self._runs, self._events = change.new_file("runs"), change.new_file("events")
        self._decisions = change.new_file("decisions")

    def add(self, waiting: Waiting, live: bool) -> bytes:
        """Write one run. Returns the event ids to remember."""
        run = self._earlier.get(waiting.run_id) or Summary(waiting.run_id, revision=-1)
        run.revision, run.archived = run.revision + 1, self._now
        before = run.events, run.decisions
        stretch = _Stretch(self._spool, waiting, run, self._config)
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


class _Stretch:
    """A run's spooled events that are new to the archive, each with its size. It can be read again and again.

    They come with a step number, a time and the effect that the settings give their tool.
    """

    def __init__(self, spool: Spool, waiting: Waiting, run: Summary, config: Config) -> None:
        self._read: Callable[[], Iterator[tuple[int | None, float | None, bytes]]] = lambda: spool.read(waiting, "step")
        self._config, self._agent, self._steps = config, run.agent, run.steps
        self._seen = [key for (key,) in struct.iter_unpack("<Q", waiting.seen or b"")]
        self._ids: Iterable[int] = self._seen
        self._held: list[tuple[Step, int]] | None = None
        self.archived = self._count_archived(set(run.marks)) if run.marks else 0
        self.mark = 0
        self.first_at: float | None = None
        self.last_at: float | None = None

    def seen(self) -> bytes:
        return b"".join(struct.pack("<Q", key) for key in list(self._ids)[-REMEMBERED_IDS:])

    def __iter__(self) -> Iterator[tuple[Step, int]]:
        return self._decode() if self._held is None else iter(self._held)

    def _decode(self) -> Iterator[tuple[Step, int]]:
        digest, agent, steps, total = xxhash.xxh3_64(), self._agent, self._steps, 0
        self._ids = ids = OrderedDict.fromkeys(self._seen)
        held: list[tuple[Step, int]] = []
        for index, (offset, at, body) in enumerate(self._read()):
            digest.update(_signed(offset, at, body))
            event = _decode_step(body)
            resent = event.event_id is not None and _resent(event.event_id, ids)
            if resent or index < self.archived:
                continue
            self.first_at, self.last_at = self.first_at or at, at
            agent = agent or event.agent
            if event.ts is None:
                event.ts = at
            if event.type in STEP_TYPES:
                event.step = steps if event.step is None else event.step
                steps += 1
            if self._config.for_agent(agent).tools.mutates(event.tool):
                event.effect = "mutate"
            total += len(body)
            if total <= SMALL_RUN_BYTES:
                held.append((event, len(body)))
            yield event, len(body)
        self.mark = digest.intdigest()
        self._held = held if total <= SMALL_RUN_BYTES else None

    def _count_archived(self, marks: set[int]) -> int:
        """How many of the first events were archived before, in one stretch or in several."""
        count, whole, latest = 0, xxhash.xxh3_64(), xxhash.xxh3_64()
        for number, one in enumerate(self._read(), 1):
            whole.update(signed := _signed(*one))
            latest.update(signed)
            if whole.intdigest() in marks or latest.intdigest() in marks:
                count = number
                latest.reset()
        return count


def _signed(offset: int | None, at: float | None, body: bytes) -> bytes:
    """With its place in the log, so that an agent that really does the same thing twice is not taken for a replay."""
    return body if offset is None else b"%d %r %b" % (offset, at, body)


def _resent(event_id: str | int, ids: OrderedDict[int, None]) -> bool:
    key = xxhash.xxh3_64_intdigest(str(event_id).encode())
    if key in ids:
        return True
    ids[key] = None
    if len(ids) > KNOWN_IDS:
        ids.popitem(last=False)
    return False


def _find(change: Change, table: Table, run_ids: list[str]) -> Iterator[dict[str, Any]]:
    """The archived rows of these runs. Nearly always there are none, and only one column is read."""
    wanted = pa.array(run_ids, pa.string())
    for file in change.manifest.files if run_ids else ():
        if file.table == table:
            path = change.folder.path_of(file)
            if any(pc.any(pc.is_in(ids["run_id"], wanted)).as_py() for ids in read_groups(path, table, ["run_id"])):
                for rows in read_groups(path, table):
                    yield from rows.filter(pc.is_in(rows["run_id"], wanted)).to_pylist()
