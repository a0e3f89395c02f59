"""What the commands that talk to Kafka and Redis have in common."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import click

from rerail.connection import Connection

metrics_option = click.option(
    "--metrics",
    metavar="[HOST:]PORT",
    envvar="RERAIL_METRICS",
    show_envvar=True,
    help="Serve Prometheus /metrics here; on loopback unless a host is given.",
)


def connection_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add `--kafka` and `--redis`, and pass the command a `connection`."""

    @click.option("--kafka", metavar="HOST:PORT", help=f"Kafka's address.  [RERAIL_KAFKA, or {Connection.kafka}]")
    @click.option("--redis", metavar="URL", help=f"Redis's address.  [RERAIL_REDIS, or {Connection.redis}]")
    @functools.wraps(command)
    def connected(*args: Any, kafka: str | None, redis: str | None, **kwargs: Any) -> Any:
        return command(*args, connection=Connection.from_env(kafka=kafka, redis=redis), **kwargs)

    return connected
