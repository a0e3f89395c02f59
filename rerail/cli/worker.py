"""`rerail worker`"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from rerail.cli.options import connection_options, metrics_option, settings_option
from rerail.connection import Connection


def _option(name: str, **details: Any) -> Any:
    variable = "RERAIL_" + name.split("/")[0].removeprefix("--").replace("-", "_").upper()
    return click.option(name, envvar=variable, show_envvar=True, show_default=True, **details)


@click.command()
@connection_options
@settings_option
@metrics_option
@_option("--partitions", type=click.IntRange(1, 10_000), default=12, help="For topics that it creates.")
@_option("--retention-days", type=click.IntRange(1, 36_500), default=7, help="For topics that it creates.")
@_option("--keep-hours", type=click.IntRange(1, 100_000), default=24, help="How long Redis keeps a run that has ended.")
@_option("--journal/--no-journal", default=True, help="Keep short, masked previews of steps for the console.")
@_option("--session-timeout", type=click.IntRange(1, 1800), default=10, help="Seconds until a dead worker is replaced.")
def worker(
    connection: Connection,
    settings: Path | None,
    metrics: str | None,
    partitions: int,
    retention_days: int,
    keep_hours: int,
    journal: bool,
    session_timeout: int,
) -> None:
    """Run the detectors on steps from Kafka, and publish decisions. Start as many as you need."""
    from rerail.detectors.embedding import load_embedder
    from rerail.models.config import Config
    from rerail.streams.metrics import serve_metrics
    from rerail.streams.process import start_logging, stop_on_signals
    from rerail.streams.store.changes import Keeping
    from rerail.streams.worker import Options, Worker

    start_logging()
    config = Config.from_file(settings) if settings else None
    options = Options(config, partitions, retention_days, Keeping(journal, keep_hours * 3600), session_timeout)
    running = Worker(connection, load_embedder(), options)
    serve_metrics(metrics)
    running.run(stop_on_signals())
