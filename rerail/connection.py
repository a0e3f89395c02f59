"""Where Kafka and Redis are and how to sign in, from arguments or `RERAIL_*` variables."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, fields
from typing import Any

from rerail.errors import BadSettings

PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")


@dataclass(frozen=True)
class Connection:
    """Each field has a variable: `kafka_sasl_username` is `RERAIL_KAFKA_SASL_USERNAME`."""

    kafka: str = "127.0.0.1:9092"
    redis: str = field(default="redis://127.0.0.1:6379/0", repr=False)  # rediss:// for TLS
    prefix: str = "rerail"  # of topics, consumer groups and Redis keys
    kafka_security_protocol: str = "PLAINTEXT"
    kafka_sasl_mechanism: str = "PLAIN"
    kafka_sasl_username: str | None = None
    kafka_sasl_password: str | None = field(default=None, repr=False)
    kafka_ssl_ca: str | None = None
    kafka_ssl_cert: str | None = None
    kafka_ssl_key: str | None = None

    def __post_init__(self) -> None:
        for name in ("kafka_security_protocol", "kafka_sasl_mechanism"):
            object.__setattr__(self, name, getattr(self, name).upper())
        if self.kafka_security_protocol not in PROTOCOLS:
            raise BadSettings(f"RERAIL_KAFKA_SECURITY_PROTOCOL must be one of {', '.join(PROTOCOLS)}")

    @classmethod
    def from_env(cls, **given: str | None) -> Connection:
        """Take each field from `given`, else from its variable, else from its default."""
        found = {f.name: given.get(f.name) or os.environ.get(f"RERAIL_{f.name.upper()}") for f in fields(cls)}
        return cls(**{name: value for name, value in found.items() if value})

    @property
    def steps_topic(self) -> str:
        return f"{self.prefix}.steps"

    @property
    def interventions_topic(self) -> str:
        return f"{self.prefix}.interventions"

    @property
    def dead_letters_topic(self) -> str:
        return f"{self.prefix}.dead-letters"

    def client_config(self) -> dict[str, Any]:
        """The confluent-kafka settings that every consumer, producer and admin client shares."""
        sasl = self.kafka_security_protocol.startswith("SASL")
        config = {
            "bootstrap.servers": self.kafka,
            "security.protocol": self.kafka_security_protocol,
            "sasl.mechanism": self.kafka_sasl_mechanism if sasl else None,
            "sasl.username": self.kafka_sasl_username,
            "sasl.password": self.kafka_sasl_password,
            "ssl.ca.location": self.kafka_ssl_ca,
            "ssl.certificate.location": self.kafka_ssl_cert,
            "ssl.key.location": self.kafka_ssl_key,
        }
        return {name: value for name, value in config.items() if value is not None}

    def producer_config(self) -> dict[str, Any]:
        """Keeps a run's events in order, on the partition that Java and aiokafka producers would choose."""
        return {**self.client_config(), "partitioner": "murmur2_random", "enable.idempotence": True}
