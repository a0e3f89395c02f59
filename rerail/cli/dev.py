"""`rerail dev`"""

from __future__ import annotations

import logging
from pathlib import Path

import click

from rerail.cli.inputs import settings_option
from rerail.cli.local import announced
from rerail.cli.serve import listen_options
from rerail.cli.sql import archive_option
from rerail.connection import Connection
from rerail.models.config import Config

WELCOME = """\
rerail is ready. Ctrl-C stops it; only the archive outlives it.

  Console        {url}/
  Steps by HTTP  {url}/v1/steps
  OpenTelemetry  {url}/v1/traces
  Kafka          {kafka}
  Archive        {archive}

{agents}
`rerail runs list` and `rerail config show` find this stack from any terminal. Other tools need:

  export RERAIL_KAFKA={kafka} RERAIL_REDIS={redis}
"""


@click.command()
@listen_options
@settings_option
@archive_option
@click.option(
    "--kafka-port", type=click.IntRange(0, 65535), default=9092, help="Taken if it is free; 0 for any.  [9092]"
)
def dev(host: str, port: int, config: Config, archive: Path, kafka_port: int) -> None:
    """Run all of rerail in this process, with nothing to install, to try your own agent."""
    from rerail.server.running import Server
    from rerail.streams.archiver import run_archiver
    from rerail.streams.embedded import Stack
    from rerail.streams.process import start_logging, stop_on_signals

    start_logging(logging.WARNING)
    click.echo("Starting...", err=True)
    embedded = Stack(config if config.values else None, kafka_port=kafka_port, drain=True)
    with embedded as stack, Server(stack.connection, host, port) as server:
        connection = stack.connection
        stack.spawn(lambda stop: run_archiver(connection, archive, stop))
        stop_on_signals(stack.stop)
        agents = "`rerail.Client()` connects as it is."
        if connection.kafka != Connection.kafka:
            agents = f'Connect with `rerail.Client("{connection.kafka}")`.'
        with announced(connection):
            where = {"url": server.url, "kafka": connection.kafka, "redis": connection.redis, "archive": archive}
            click.echo(WELCOME.format(agents=agents, **where))
            while not stack.stop.wait(0.2):
                pass
        click.echo("Archiving and stopping...", err=True)
