"""`rerail serve`"""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any

import click

from rerail.cli.options import connection_options
from rerail.connection import Connection
from rerail.server.options import HOST, PORT


def listen_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add `--host` and `--port`."""
    shown: dict[str, Any] = {"show_default": True, "show_envvar": True}
    host = click.option("--host", default=HOST, envvar="RERAIL_HOST", help="Any but loopback needs a token.", **shown)
    port = click.option(
        "--port", default=PORT, type=click.IntRange(0, 65535), help="0 picks a free one.", show_default=True
    )
    return host(port(command))


@click.command()
@connection_options
@listen_options
def serve(connection: Connection, host: str, port: int) -> None:
    """Serve the HTTP API, the OTLP receiver and the console. Start as many as you need.

    \b
    RERAIL_AGENT_TOKEN     may report steps and read interventions
    RERAIL_OPERATOR_TOKEN  may also control runs and change settings
    RERAIL_WEBHOOK_URL     is told of pauses, aborts and alerts
    RERAIL_PUBLIC_URL      is where people reach this server, if through a proxy
    """
    from rerail.server.running import Server
    from rerail.streams.process import start_logging, stop_on_signals

    start_logging()
    stop = stop_on_signals()
    with Server(connection, host, port) as server:
        logging.getLogger(__name__).info("serving on %s", server.url)
        stop.wait()
