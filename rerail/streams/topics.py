"""rerail's topics, and how they are made."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka import admin as kafka_admin

from rerail.connection import Connection
from rerail.errors import BadSettings, Unavailable

PARTITIONS = 12
RETENTION_DAYS = 7
TIMEOUT_S = 4
_TIMESTAMPS = "message.timestamp.type"

log = logging.getLogger(__name__)
admin: Any = kafka_admin


def worker_group(connection: Connection) -> str:
    """It commits an event's offset only once the event's decisions are delivered."""
    return f"{connection.prefix}.worker"


def create_topics(connection: Connection, partitions: int = PARTITIONS, retention_days: float = RETENTION_DAYS) -> None:
    Topics(connection).create(partitions, retention_days)


class Topics:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._trouble = ""
        try:
            self._admin = admin.AdminClient({**connection.client_config(), "log_level": 0, "error_cb": self._note})
        except KafkaException as error:
            raise BadSettings(f"Kafka's settings: {error.args[0].str()}") from None

    def create(self, partitions: int = PARTITIONS, retention_days: float = RETENTION_DAYS) -> None:
        """Make the topics that are missing, with the broker's default replication."""
        connection = self._connection
        config = {"retention.ms": str(round(retention_days * 86_400_000)), _TIMESTAMPS: "LogAppendTime"}
        wanted = {
            connection.steps_topic: partitions,
            connection.interventions_topic: partitions,
            connection.dead_letters_topic: 1,
        }
        with self._errors():
            for name in wanted.keys() - self._existing():
                topic = admin.NewTopic(name, wanted[name], config=config)
                error = self._admin.create_topics([topic], request_timeout=TIMEOUT_S)[name].exception()
                if not error:
                    log.info("created %s: %d partitions, kept for %g days", name, wanted[name], retention_days)
                elif error.args[0].code() in (KafkaError._TIMED_OUT, KafkaError.REQUEST_TIMED_OUT):
                    raise error
                elif error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise BadSettings(f"Kafka would not create {name}: {error.args[0].str()}")
            deadline = time.monotonic() + TIMEOUT_S
            while not wanted.keys() <= self._existing() and time.monotonic() < deadline:
                time.sleep(0.05)

    def use_broker_time(self) -> None:
        """For a steps topic that a client's first event created. A choice made for the topic itself is respected."""
        name = self._connection.steps_topic
        try:
            resource = admin.ConfigResource("topic", name)
            found = self._admin.describe_configs([resource], request_timeout=TIMEOUT_S)[resource].result()[_TIMESTAMPS]
            if found.value == "LogAppendTime":
                return
            if found.source != admin.ConfigSource.DYNAMIC_TOPIC_CONFIG.value:
                change = admin.ConfigEntry(
                    _TIMESTAMPS, "LogAppendTime", incremental_operation=admin.AlterConfigOpType.SET
                )
                resource.add_incremental_config(change)
                self._admin.incremental_alter_configs([resource], request_timeout=TIMEOUT_S)[resource].result()
                return
        except (KafkaException, KeyError) as error:
            log.debug("cannot read or set %s: %r", _TIMESTAMPS, error)
        log.warning("timers follow the producers' clocks unless %s has %s=LogAppendTime", name, _TIMESTAMPS)

    def describe_steps(self) -> Future[Any]:
        """Its result's `topic_id` changes when the topic is deleted and made again."""
        name = self._connection.steps_topic
        answer: Future[Any] = self._admin.describe_topics(TopicCollection([name]), request_timeout=TIMEOUT_S)[name]
        return answer

    def steps_id(self) -> str:
        with self._errors():
            return str(self.describe_steps().result().topic_id)

    def _existing(self) -> set[str]:
        return set(self._admin.list_topics(timeout=TIMEOUT_S).topics)

    def _note(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._trouble = error.str()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            self._admin.poll(0)  # the real cause, such as a wrong password, comes to `_note`
            cause, self._trouble = self._trouble or error.args[0].str(), ""
            raise Unavailable(f"Kafka at {self._connection.kafka}: {cause}") from None
