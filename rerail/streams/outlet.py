"""Publishing that waits for the broker's word."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException, Producer

from rerail.connection import Connection
from rerail.errors import Unavailable

TIMEOUT_S = 5

log = logging.getLogger(__name__)


class Letter(NamedTuple):
    topic: str
    key: str | None
    value: bytes
    partition: int = -1  # by default the key decides


class Outlet:
    """For one thread at a time."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._producer: Producer | None = None

    def open(self, *topics: str) -> None:
        """Connect ahead of the first letter, which would otherwise wait for that."""
        try:
            for topic in topics:
                self._open().list_topics(topic, timeout=TIMEOUT_S)
        except KafkaException as error:
            raise self._failed(error.args[0].str()) from None

    def send(self, letters: Sequence[Letter]) -> None:
        """Return once Kafka has them all. After `Unavailable` it may have any of them."""
        errors: list[KafkaError] = []

        def delivered(error: KafkaError | None, _: object) -> None:
            if error:
                errors.append(error)

        producer = self._open()
        for topic, key, value, partition in letters:
            try:
                producer.produce(topic, value, key, partition, on_delivery=delivered)
            except KafkaException as error:
                errors.append(error.args[0])
        if producer.flush(TIMEOUT_S):
            raise self._failed("no answer")
        for problem in errors:
            if problem.code() != KafkaError.MSG_SIZE_TOO_LARGE:
                raise self._failed(problem.str())
            log.error("a message was too large for Kafka, and is dropped")  # no retry could help it

    def _open(self) -> Producer:
        if self._producer is None:
            tuning = {"linger.ms": 1, "socket.nagle.disable": True, "log_level": 0}
            self._producer = Producer({**self._connection.producer_config(), **tuning})
        return self._producer

    def _failed(self, cause: str) -> Unavailable:
        """The next try gets a new producer, so that nothing left in this one's queue arrives late."""
        if self._producer is not None:
            self._producer.purge()
            self._producer.flush(0)
            self._producer = None
        return Unavailable(f"Kafka at {self._connection.kafka}: {cause}")
