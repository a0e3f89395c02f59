"""rerail's topics, and how they are made."""

from __future__ import annotations

import logging
import time

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, NewTopic  # type: ignore[attr-defined]

from rerail.connection import Connection
from rerail.errors import BadSettings, Unavailable

PARTITIONS = 12
RETENTION_DAYS = 7
TIMEOUT_S = 10

log = logging.getLogger(__name__)


def create_topics(connection: Connection, partitions: int = PARTITIONS, retention_days: float = RETENTION_DAYS) -> None:
    """Make the topics that are missing, with the broker's default replication. Those that exist are left alone."""
    config = {"retention.ms": str(round(retention_days * 86_400_000)), "message.timestamp.type": "LogAppendTime"}
    wanted = {
        connection.steps_topic: partitions,
        connection.interventions_topic: partitions,
        connection.dead_letters_topic: 1,
    }
    admin = AdminClient({**connection.client_config(), "log_level": 0})
    try:
        existing = admin.list_topics(timeout=TIMEOUT_S).topics
        missing = [NewTopic(name, count, config=config) for name, count in wanted.items() if name not in existing]
        for name, created in (admin.create_topics(missing, request_timeout=TIMEOUT_S) if missing else {}).items():
            error = created.exception()
            if error and error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise BadSettings(f"Kafka would not create {name}: {error.args[0].str()}")
        deadline = time.monotonic() + TIMEOUT_S
        while not wanted.keys() <= admin.list_topics(timeout=TIMEOUT_S).topics.keys() and time.monotonic() < deadline:
            time.sleep(0.05)
    except KafkaException as error:
        raise Unavailable(f"Kafka at {connection.kafka}: {error.args[0].str()}") from None
