"""A worker's runs: in Redis, with the busiest ones also at hand in memory."""

from __future__ import annotations

import logging
import struct
from collections import OrderedDict
from collections.abc import Iterable

import msgspec

from rerail.errors import BadState
from rerail.models.state import RunState, decode_state, encode_state
from rerail.models.summary import Spend
from rerail.streams.store.database import Database

CACHED_BYTES = 32 * 1024 * 1024  # as stored; several times that in memory
_ENTRY_BYTES = 1000
_HEADER = struct.Struct(">QI")  # a count of saves, for the compare-and-set; the run's partition

log = logging.getLogger(__name__)


class Watch(msgspec.Struct, array_like=True):
    """An intervention whose effect is not known yet."""

    decision_id: str
    detector: str
    action: str
    actor: str | None  # whose steps count; everyone's if None
    steps: int = 0


class Notes(msgspec.Struct, array_like=True):
    """The store's own bookkeeping for a run. A new field goes last, with a default."""

    watches: list[Watch] = []  # at most one for each actor
    counted: Spend | None = None  # the spend after getting stuck that the hourly counts already hold
    entries: int = 0  # ever added to the journal
    decided: bool = False  # it has decisions or marks
    flagged: bool = False  # something was found in it
    was_ended: bool = False


class _Body(msgspec.Struct, array_like=True):
    state: bytes
    notes: Notes


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_Body).decode


class Run(msgspec.Struct):
    state: RunState
    header: bytes = b""  # as it stands in Redis; empty if the run is not there
    saves: int = 0
    partition: int = -1  # where the agent's events arrive, and so where ticks and operators' acts must go
    notes: Notes = msgspec.field(default_factory=Notes)
    size: int = 0


class States:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._cache: OrderedDict[str, Run] = OrderedDict()
        self._size = 0

    def take(self, run_ids: Iterable[str]) -> dict[str, Run]:
        """Hand these runs over, new ones too. They are cached again only when `keep` says that they were saved."""
        runs, missing = {}, []
        for run_id in run_ids:
            if run := self._cache.pop(run_id, None):
                runs[run_id] = run
                self._size -= run.size
            else:
                missing.append(run_id)
        if missing:
            with self._database.client() as client:
                stored = client.mget([self._database.keys.state + run_id for run_id in missing])
            runs.update((run_id, _load(run_id, raw)) for run_id, raw in zip(missing, stored, strict=True))
        return runs

    def keep(self, runs: dict[str, Run]) -> None:
        for run_id, run in runs.items():
            if run.header and not run.state.ended:
                self._cache[run_id] = run
                self._size += run.size
        while self._size > CACHED_BYTES:
            self._size -= self._cache.popitem(last=False)[1].size

    def clear(self) -> None:
        self._cache.clear()
        self._size = 0


def dump(run: Run) -> bytes:
    """The run's next stored form. From here on, `run` expects to find that in Redis."""
    run.saves += 1
    run.header = _HEADER.pack(run.saves, run.partition)
    try:
        state = encode_state(run.state)
    except (ValueError, TypeError, OverflowError) as error:  # a plugin may have put anything there
        log.error("run %r starts afresh, as its state cannot be stored: %r", run.state.run_id, error)
        run.state = RunState(run.state.run_id)
        state = encode_state(run.state)
    raw = run.header + _encode(_Body(state, run.notes))
    run.size = len(raw) + _ENTRY_BYTES
    return raw


def partition_of(database: Database, run_id: str) -> int | None:
    with database.client() as client:
        header = client.getrange(database.keys.state + run_id, 0, _HEADER.size - 1)
    return _HEADER.unpack(header)[1] if len(header) == _HEADER.size else None


def _load(run_id: str, raw: bytes | None) -> Run:
    if not raw:
        return Run(RunState(run_id))
    header = raw[: _HEADER.size]
    try:
        saves, partition = _HEADER.unpack(header)
        body = _decode(raw[_HEADER.size :])
        return Run(decode_state(body.state), header, saves, partition, body.notes, len(raw) + _ENTRY_BYTES)
    except (BadState, struct.error, msgspec.DecodeError, UnicodeDecodeError) as error:
        log.warning("run %r starts afresh: %s", run_id, error)
        return Run(RunState(run_id), header)
