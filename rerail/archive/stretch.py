"""Telling a run's new events from those that were resent, or are in the archive already."""

from __future__ import annotations

import struct
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator

import msgspec
import xxhash

from rerail.archive.spool import Spool, Waiting
from rerail.archive.summary import Summary
from rerail.models.config import Config
from rerail.models.step import STEP_TYPES, Step

KNOWN_IDS = 50_000  # a resent event is known among this many before it...
REMEMBERED_IDS = 1000  # ...and among this many once its run is archived
SMALL_RUN_BYTES = 2**20  # a longer run is read from the spool twice rather than held in memory

_decode_step = msgspec.json.Decoder(Step).decode


class Stretch:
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
