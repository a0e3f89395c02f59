"""The connection to Redis, and the one way in which rerail writes to it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import hiredis
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from rerail.connection import Connection
from rerail.errors import BadSettings, Unavailable
from rerail.streams.store.keys import Keys

TIMEOUT_S = 5
OPTIONS: dict[str, Any] = {"protocol": 2, "socket_timeout": TIMEOUT_S, "socket_connect_timeout": TIMEOUT_S}

Word = str | bytes | int | float

# ARGV: what each key must start with ('' if it must be absent), then commands, each after its number of words.
_COMPARE_AND_RUN = b"""
for i, key in ipairs(KEYS) do
  if redis.call('GETRANGE', key, 0, math.max(#ARGV[i] - 1, 0)) ~= ARGV[i] then return i end
end
local at = #KEYS + 1
while at <= #ARGV do
  local last = at + tonumber(ARGV[at])
  redis.call(unpack(ARGV, at + 1, last))
  at = last + 1
end
return 0
"""


class Commands(list[Word]):
    """Writes that are to happen together. A command has at most a few thousand words."""

    def add(self, *words: Word) -> None:
        self.append(len(words))
        self.extend(words)


class Database:
    """Safe to share between threads. Connects on first use; when Redis does not answer, raises `Unavailable`."""

    def __init__(self, connection: Connection) -> None:
        self.keys = Keys(connection.prefix)
        self.url = connection.redis
        try:
            parts = urlsplit(self.url)
            self.address = parts.netloc.rpartition("@")[2] or parts.path
            retry = Retry(NoBackoff(), 1, (redis.ConnectionError,))  # a pooled socket may have died with a restart
            self._client = redis.Redis.from_url(self.url, retry=retry, **OPTIONS)
        except (ValueError, TypeError):
            raise BadSettings(
                "Redis's address must be a URL such as redis://HOST:6379/0, or rediss:// for TLS"
            ) from None

    @contextmanager
    def client(self) -> Iterator[Any]:
        """The redis-py client."""
        with self.errors():
            yield self._client

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except redis.RedisError as error:
            raise Unavailable(f"Redis at {self.address}: {error}") from None

    def ping(self) -> None:
        with self.client() as client:
            client.ping()

    def write(self, expected: Mapping[str, bytes], commands: Commands) -> str | None:
        """Run all the commands if each key starts as expected. Otherwise run none, and return a key that does not."""
        # redis-py would spend longer on preparing this many words than Redis does on running them.
        words: Any = (b"EVAL", _COMPARE_AND_RUN, len(expected), *expected, *expected.values(), *commands)
        with self.client() as client:
            link = client.connection_pool.get_connection()
            try:
                link.send_packed_command([hiredis.pack_command(words)])
                differs: int = link.read_response()
            finally:
                client.connection_pool.release(link)
        return list(expected)[differs - 1] if differs else None

    def close(self) -> None:
        self._client.close()
