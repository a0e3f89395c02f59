"""A server's links to Kafka and Redis. It keeps nothing else, so any server can take any request."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated

from fastapi import Depends, Request

from rerail.connection import Connection
from rerail.server.publisher import Publisher
from rerail.streams.control import Controls
from rerail.streams.store import Database, Feed, LiveSettings, Runs
from rerail.streams.store.keys import FORMAT


class Backend:
    def __init__(self, connection: Connection, closing: Callable[[], bool]) -> None:
        self.connection = connection
        self.closing = closing
        self.database = Database(connection)
        self.runs = Runs(self.database)
        self.settings = LiveSettings(self.database)
        self.feed = Feed(self.database)
        self.publisher = Publisher(connection)
        self.controls = Controls(connection, self.database)
        self.polls = 0

    def key(self, kind: str, name: object) -> str:
        """A Redis key for what servers share. Every such key expires."""
        return f"{self.connection.prefix}:{FORMAT}:server:{kind}:{name}"

    async def close(self) -> None:
        self.publisher.close()
        await self.feed.close()
        self.database.close()


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


Services = Annotated[Backend, Depends(_backend)]
