"""`rerail archiver`"""

from __future__ import annotations

from pathlib import Path

import click

from rerail.cli.options import connection_options, metrics_option
from rerail.cli.sql import archive_option
from rerail.connection import Connection


@click.command()
@connection_options
@archive_option
@metrics_option
@click.option(
    "--session-timeout",
    type=click.IntRange(1, 1800),
    default=10,
    show_default=True,
    envvar="RERAIL_SESSION_TIMEOUT",
    show_envvar=True,
    help="Seconds until a dead archiver is replaced.",
)
def archiver(connection: Connection, archive: Path, metrics: str | None, session_timeout: int) -> None:
    """Keep the runs that matter as Parquet, and a summary of every run.

    The policy is the [archive] table of the live settings. Several archivers may share a folder.
    """
    from rerail.streams.archiver import Archiver
    from rerail.streams.metrics import serve_metrics
    from rerail.streams.process import start_logging, stop_on_signals

    start_logging()
    running = Archiver(connection, archive, session_timeout)
    serve_metrics(metrics)
    running.run(stop_on_signals())
