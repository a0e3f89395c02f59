"""Where events wait, on disk, until their run is over.

It is one SQLite file that all archivers of a folder share. Kafka positions are saved in the same transaction as the
events, so a redelivered event is known, and it does not matter which archiver read a run's decisions.
"""

from __future__ import annotations

import contextlib
import secrets
import sqlite3
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

import msgspec

from rerail.errors import BadState
from rerail.masking import mask, mask_step, mask_text
from rerail.models.config import Config
from rerail.models.decision import Decision, encode_decision
from rerail.models.step import Step, encode_step

VERSION = 1
BUSY_TIMEOUT_S = 20
PAGE_BYTES = 2**20
REMEMBER_S = 3600  # an archived run's event ids are known for this long

Kind = Literal["step", "decision"]
T = TypeVar("T")

_TABLES = (
    """CREATE TABLE runs (
        run_id TEXT PRIMARY KEY, agent TEXT, ended INTEGER,
        part INTEGER, offset INTEGER,  -- of its latest step
        doubted INTEGER,               -- part of it was in a log that is gone
        due REAL,                      -- the log time at which it is over; NULL while nothing of it waits
        give_up REAL,                  -- the wall time at which to stop waiting for a worker, or to forget it
        seen BLOB)""",
    "CREATE INDEX runs_by_due ON runs (due, give_up)",
    "CREATE TABLE entries (id INTEGER PRIMARY KEY, run_id TEXT, kind TEXT, offset INTEGER, at REAL, body BLOB)",
    "CREATE INDEX entries_by_run ON entries (run_id, kind)",
    "CREATE TABLE notes (name TEXT PRIMARY KEY, value BLOB)",
    f"PRAGMA user_version = {VERSION}",
)


class Entry(NamedTuple):
    """A masked step or decision, with its place in Kafka's log if it has one."""

    value: Step | Decision
    body: bytes
    part: int | None
    offset: int | None
    at: float | None


class Waiting(NamedTuple):
    """A run that is ready to be archived, as far as the entry `last`."""

    run_id: str
    judged: bool  # all of its decisions are in the spool
    seen: bytes | None
    last: int


class Horizon(NamedTuple):
    """How far things have got. The lists hold, for each partition of the steps topic, the first offset not..."""

    clock: float  # every step up to this log time is in the spool
    worked: list[int]  # ...handled by a worker
    judged: list[int]  # ...whose decisions are all in the spool


def entry(
    value: Step | Decision, part: int | None = None, offset: int | None = None, at: float | None = None
) -> Entry | None:
    """What to spool for an event, or None for noise: timer ticks and `ok` replies."""
    if isinstance(value, Step):
        if value.type == "control" and value.action == "tick":
            return None
        return Entry(value, encode_step(mask_step(value)), part, offset, at)
    if value.action == "ok":
        return None
    calls = [msgspec.structs.replace(call, args=mask(call.args)) for call in value.calls]
    masked = msgspec.structs.replace(
        value, message=mask_text(value.message), evidence=mask(value.evidence), calls=calls
    )
    return Entry(value, encode_decision(masked), part, offset, at)


class Spool:
    """One connection, for one thread at a time. Without a path it is a temporary file that no crash leaves behind."""

    def __init__(self, path: Path | None = None) -> None:
        self._db = sqlite3.connect(path or "", timeout=BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False)
        try:
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
        except sqlite3.OperationalError:
            raise
        except sqlite3.DatabaseError as error:
            raise BadState(f"{path} cannot be read: {error}") from None
        if version > VERSION:
            raise BadState(f"{path} was written by a later release of rerail")
        if version == 0:
            self._db.execute("PRAGMA auto_vacuum = INCREMENTAL")
        self._db.execute("PRAGMA journal_mode = TRUNCATE")
        self._db.execute(f"PRAGMA secure_delete = {'FAST' if path else 'OFF'}")
        with self.transaction():
            if self._db.execute("PRAGMA user_version").fetchone()[0] == 0:
                for statement in _TABLES:
                    self._db.execute(statement)
                self.set_note("id", secrets.token_hex(4))
        self.id = self.note("id", str, "")

    def close(self) -> None:
        self._db.close()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            yield

    def note(self, name: str, kind: type[T], default: T) -> T:
        row = self._db.execute("SELECT value FROM notes WHERE name = ?", (name,)).fetchone()
        return msgspec.msgpack.decode(row[0], type=kind) if row else default

    def set_note(self, name: str, value: object) -> None:
        self._db.execute("REPLACE INTO notes VALUES (?, ?)", (name, msgspec.msgpack.encode(value)))

    def drop_note(self, name: str) -> None:
        self._db.execute("DELETE FROM notes WHERE name = ?", (name,))

    def add(self, config: Config, entries: Iterable[Entry]) -> None:
        """Call it in a transaction."""
        runs: dict[str, list[Entry]] = {}
        for one in entries:
            runs.setdefault(one.value.run_id, []).append(one)
        for run_id, own in runs.items():
            self._db.executemany(
                "INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?)",
                [(run_id, "step" if isinstance(e.value, Step) else "decision", e.offset, e.at, e.body) for e in own],
            )
            self._schedule(config, run_id, own)

    def _schedule(self, config: Config, run_id: str, entries: list[Entry]) -> None:
        known = self._db.execute("SELECT * FROM runs WHERE run_id = ?", (run_id,)).fetchone() or (None,) * 9
        _, agent, ended, part, offset, doubted, due, _, seen = known
        for one in entries:
            agent = agent or one.value.agent
            settings, at = config.for_agent(agent), one.at or 0.0
            if isinstance(one.value, Step):
                ended = {"run_start": False, "run_end": True}.get(one.value.type, ended)
                part, offset = one.part, one.offset
                due = (at or one.value.ts or 0.0) + (settings.archive.settle_s if ended else settings.idle_after_s)
            elif due is None:  # ahead of its steps, or after its run was archived
                due = at + settings.archive.settle_s
        give_up = time.time() + settings.archive.wait_for_worker_s
        row = (run_id, agent, ended, part, offset, doubted, due, give_up, seen)
        self._db.execute("REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)

    def waiting(self, horizon: Horizon | None, limit: int) -> list[Waiting]:
        """The runs that are over, oldest first. Without a horizon the input is complete, and so all of them."""
        values: dict[str, object] = {}
        if horizon is None:
            judged, ready = "1", "due IS NOT NULL"
        else:
            judged = "doubted IS NULL AND (part IS NULL OR offset < json_extract(:judged, '$[' || part || ']'))"
            unworked = "offset >= coalesce(json_extract(:worked, '$[' || part || ']'), 0) AND give_up <= :now"
            ready = f"due <= :clock AND ({judged} OR doubted OR {unworked})"
            values = {"clock": horizon.clock, "now": time.time()}
            values |= {"worked": str(horizon.worked), "judged": str(horizon.judged)}
        rows = self._db.execute(
            f"SELECT run_id, {judged}, seen, (SELECT max(id) FROM entries) FROM runs WHERE {ready} "
            f"ORDER BY due LIMIT {limit}",
            values,
        )
        return [Waiting(run_id, bool(judged), seen, last) for run_id, judged, seen, last in rows]

    def read(self, run: Waiting, kind: Kind) -> Iterator[tuple[int | None, float | None, bytes]]:
        """Offset, log time and JSON of each entry. A page at a time, so that writers are not held up."""
        query = (
            "SELECT id, offset, at, body FROM entries WHERE run_id = ? AND kind = ? AND id > ? AND id <= ? ORDER BY id"
        )
        after, size = 0, PAGE_BYTES
        while size >= PAGE_BYTES:
            page, size = [], 0
            with contextlib.closing(self._db.execute(query, (run.run_id, kind, after, run.last))) as rows:
                for row in rows:
                    after, size = row[0], size + len(row[3])
                    page.append(row[1:])
                    if size >= PAGE_BYTES:
                        break
            yield from page

    def release(self, run: Waiting, seen: bytes) -> None:
        """Drop what has been archived of a run. Call it in a transaction."""
        self._db.execute("DELETE FROM entries WHERE run_id = ? AND id <= ?", (run.run_id, run.last))
        if self._db.execute("SELECT 1 FROM entries WHERE run_id = ?", (run.run_id,)).fetchone():
            self._db.execute("UPDATE runs SET seen = ? WHERE run_id = ?", (seen, run.run_id))
        else:
            self._db.execute(
                "UPDATE runs SET seen = ?, due = NULL, part = NULL, doubted = NULL, give_up = ? WHERE run_id = ?",
                (seen, time.time() + REMEMBER_S, run.run_id),
            )

    def distrust(self) -> None:
        """Some decisions may never come for the runs that are open now."""
        self._db.execute("UPDATE runs SET doubted = 1 WHERE due IS NOT NULL")

    def open_runs(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM runs WHERE due IS NOT NULL").fetchone()[0])

    def tidy(self) -> None:
        """Forget runs that were archived a while ago, and give free pages back to the disk."""
        self._db.execute("DELETE FROM runs WHERE due IS NULL AND give_up < ?", (time.time(),))
        self._db.executescript("PRAGMA incremental_vacuum")
