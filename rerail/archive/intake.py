"""Takes the records of a log into the spool exactly once, however often they are delivered."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from rerail.archive.spool import Entry, Kind, Spool
from rerail.models.config import Config


class Position(msgspec.Struct, array_like=True):
    next: int = 0  # offset
    at: float = 0.0  # the latest log time so far


class Delivery(NamedTuple):
    kind: Kind
    part: int
    offset: int
    at: float
    entry: Entry | None  # None for noise and for bad events, which only move the position


Positions = dict[Kind, dict[int, Position]]


class Intake:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self.decisions_kept_s = 0.0  # how long the log is known to keep a decision

    def positions(self) -> Positions:
        return self._spool.note("positions", Positions, {"step": {}, "decision": {}})

    def use_logs(self, ids: dict[Kind, str]) -> None:
        """Offsets mean nothing in a topic that was deleted and made again, so it is read from its start."""
        with self._spool.transaction():
            known, reached = self._spool.note("logs", dict[Kind, str], ids), self.positions()
            for kind in ids:
                if known[kind] != ids[kind]:
                    reached[kind] = {}
                    self._spool.distrust()
            self._spool.set_note("logs", ids)
            self._spool.set_note("positions", reached)

    def take(self, config: Config, deliveries: Sequence[Delivery]) -> int:
        """Spool what is new, durably. Returns how many records that was."""
        with self._spool.transaction():
            reached, fresh = self.positions(), []
            for one in deliveries:
                position = reached[one.kind].get(one.part) or Position()
                if one.offset >= position.next:
                    if one.offset > position.next and one.kind == "decision":
                        self._missed_decisions(position, one.at)
                    reached[one.kind][one.part] = Position(one.offset + 1, max(position.at, one.at))
                    fresh.append(one.entry)
            self._spool.add(config, filter(None, fresh))
            self._spool.set_note("positions", reached)
        return len(fresh)

    def realign(self, kind: Kind, part: int, was: int, now_at: int) -> None:
        """Move a position that lay outside the log, which has lost its start or its end."""
        with self._spool.transaction():
            reached = self.positions()
            position = reached[kind].setdefault(part, Position())
            if position.next == was:
                if now_at < was:
                    self._spool.distrust()
                elif kind == "decision":
                    self._missed_decisions(position, time.time())
                position.next = now_at
                self._spool.set_note("positions", reached)

    def _missed_decisions(self, position: Position, until: float) -> None:
        """Any run that began before this time may have been flagged without our knowing."""
        if position.next == 0:  # a new archive: these were gone before it began
            until = min(until, time.time() - self.decisions_kept_s)
        self._spool.set_note("blind until", max(until, self._spool.note("blind until", float, 0.0)))
