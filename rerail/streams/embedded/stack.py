"""The embedded parts, started and stopped together."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import Self

from rerail.connection import Connection
from rerail.detectors.embedding import Embedder, load_embedder
from rerail.models.config import Config
from rerail.streams.embedded.broker import Broker
from rerail.streams.embedded.memory import Memory
from rerail.streams.handler import LastCall
from rerail.streams.worker import Options, Worker


class Stack:
    """`with Stack() as stack:` gives a working rerail at `stack.connection`, which other processes can use too."""

    connection: Connection

    def __init__(
        self,
        config: Config | None = None,
        embedder: Embedder | None = None,
        kafka_port: int | None = None,
        drain: bool = False,
    ) -> None:
        """With `drain`, leaving waits for the parts to read what the broker still holds."""
        self.stop = LastCall() if drain else threading.Event()  # set on leaving, and if a part fails
        self._config = config
        self._embedder = embedder
        self._kafka_port = kafka_port
        self._failure: Exception | None = None
        self._parts = ExitStack()

    def __enter__(self) -> Self:
        embedder = self._embedder or load_embedder()
        names = Connection()
        with self._parts as parts:
            broker = Broker([names.steps_topic, names.interventions_topic, names.dead_letters_topic])
            parts.callback(broker.close)
            if self._kafka_port:
                broker.answer_at(self._kafka_port)
            memory = Memory()
            parts.callback(memory.close)
            self.connection = Connection(kafka=broker.address, redis=memory.url)
            worker = Worker(self.connection, embedder, Options(self._config, embedded=True))
            self.spawn(worker.run)
            while not worker.ready.wait(0.05):
                self._check()
            self._parts = parts.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._parts.close()
        self._check()

    def spawn(self, part: Callable[[threading.Event], object]) -> None:
        """Run `part(stop)` in a thread for as long as the stack is up. If it fails, leaving the stack raises that."""

        def run() -> None:
            try:
                part(self.stop)
            except Exception as error:
                self._failure = error
                self.stop.set()

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        self._parts.callback(thread.join)
        self._parts.callback(self.stop.set)

    def _check(self) -> None:
        if self._failure:
            raise self._failure
