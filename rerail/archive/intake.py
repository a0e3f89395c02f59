"""Takes the records of a log into the spool exactly once, however often they are delivered."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from rerail.archive.spool import Entry, Kind, Spool
from rerail.models.config import Config

log = logging.getLogger(__name__)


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


def positions(spool: Spool) -> Positions:
    return spool.note("positions", Positions, {"step": {}, "decision": {}})


def take(spool: Spool, config: Config, deliveries: Sequence[Delivery]) -> int:
    """Spool what is new, durably. Returns how many records that was."""
    with spool.transaction():
        reached, fresh = positions(spool), []
        for one in deliveries:
            position = reached[one.kind].get(one.part) or Position()
            if one.offset < position.next:
                if one.at <= position.at:
                    continue
                _begin_anew(spool, one.kind, one.part, one.at)  # an old offset cannot bear a new time
            elif one.offset > position.next and one.kind == "decision":
                _missed_decisions(spool, one.at)
            reached[one.kind][one.part] = Position(one.offset + 1, max(position.at, one.at))
            fresh.append(one.entry)
        spool.add(config, filter(None, fresh))
        spool.set_note("positions", reached)
    return len(fresh)


def realign(spool: Spool, kind: Kind, part: int, was: int, low: int, high: int, now: float) -> int:
    """Move a position that lay outside the log, from `low` to `high`, to its start. Returns the records missed."""
    with spool.transaction():
        reached = positions(spool)
        position = reached[kind].setdefault(part, Position())
        if position.next != was:
            return 0
        if was > high:
            _begin_anew(spool, kind, part, now)
            position.at = 0.0
        elif kind == "decision":
            _missed_decisions(spool, now)
        position.next = low
        spool.set_note("positions", reached)
    return low - was if 0 < was < low else 0


def _begin_anew(spool: Spool, kind: Kind, part: int, at: float) -> None:
    log.warning("Partition %d of the %ss' topic has begun anew. Runs that were open are kept whole.", part, kind)
    if kind == "step":
        spool.forget_offsets(part)
    else:
        _missed_decisions(spool, at)


def _missed_decisions(spool: Spool, until: float) -> None:
    """Any run that began before this time may have been flagged without our knowing."""
    spool.set_note("blind until", max(until, spool.note("blind until", float, 0.0)))
