"""A run's decisions for agents that poll."""

from __future__ import annotations

import re
import time
from typing import Any

import redis.asyncio
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from rerail.errors import BadEvent
from rerail.models.decision import Decision, decode_decision
from rerail.streams.store.database import OPTIONS, TIMEOUT_S, Database

START = "0"
PAGE = 1000
MAX_WAITERS = 4000  # each holds a connection to Redis


class Feed:
    """For use on one event loop."""

    def __init__(self, database: Database) -> None:
        self._database = database
        retry = Retry(NoBackoff(), 1, (redis.ConnectionError,))
        self._client = redis.asyncio.Redis.from_url(database.url, retry=retry, max_connections=MAX_WAITERS, **OPTIONS)

    async def read(self, run_id: str, after: str = START, wait_s: float = 0) -> list[tuple[str, Decision]]:
        """The decisions after a cursor, `ok` replies too, each with its cursor. Waits up to `wait_s` for the first."""
        if not re.fullmatch(r"[0-9]{1,18}(-[0-9]{1,18})?", after):
            raise BadEvent("the cursor is not one that rerail gave")
        key = self._database.keys.decisions + run_id
        deadline = time.monotonic() + wait_s
        while True:
            block_ms = round(1000 * min(deadline - time.monotonic(), TIMEOUT_S / 2))
            with self._database.errors():
                found: Any = await self._client.xread({key: after}, PAGE, block_ms if block_ms > 0 else None)
            if found:
                return [(cursor.decode(), decode_decision(fields[b"d"])) for cursor, fields in found[0][1]]
            if block_ms <= 0:
                return []

    async def close(self) -> None:
        await self._client.aclose()
