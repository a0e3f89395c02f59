"""What a consumer of rerail's topics provides, whichever library reads them for it."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple, Protocol


class Partition(NamedTuple):
    topic: str
    partition: int


class Record(Protocol):
    topic: str
    partition: int
    offset: int
    timestamp: int  # milliseconds
    timestamp_type: int  # 0 if the producer set it, 1 if the broker did
    key: bytes | None
    value: bytes | None


Batch = Mapping[Partition, Sequence[Record]]


class Rewind(Exception):
    """Raised by a handler that finds itself out of step: reading starts again from what `assigned` says."""


class LastCall(threading.Event):
    """A stop at which consumers first read to the end, for a few seconds at most: the broker is going away too."""


class Handler(Protocol):
    """Called from one thread. `Rewind` and `Unavailable` lead back to `assigned`; any other error ends the consumer."""

    def assigned(self, partitions: Set[Partition]) -> Mapping[Partition, int]:
        """Forget what is cached, and say which offset to read next. A partition left out goes on from its last ack."""

    def handle(self, batch: Batch) -> None:
        """Take each partition's next records. They are acked only if this returns."""

    def idle(self, lag: Mapping[Partition, int]) -> None:
        """Runs about twice a second between batches, busy or not. `lag` has the unread records, where known."""
