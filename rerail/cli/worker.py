"""`rerail worker`"""

from __future__ import annotations

import gc
from collections.abc import Callable
from typing import Any

import click

from rerail.cli.inputs import settings_option
from rerail.cli.options import connection_options, metrics_option
from rerail.connection import Connection
from rerail.models.config import Config


def _option(name: str, **details: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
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
    config: Config,
    metrics: str | None,
    partitions: int,
    retention_days: int,
    keep_hours: int,
    journal: bool,
    session_timeout: int,
) -> None:
    """Run the detectors on steps from Kafka, and publish decisions. Start as many as you need.

    A --settings file becomes the live settings, unless it is unchanged since it last did: a restart does not undo
    `rerail config set`.
    """
    from rerail.detectors.embedding import load_embedder
    from rerail.streams.metrics import serve_metrics
    from rerail.streams.process import start_logging, stop_on_signals
    from rerail.streams.store.changes import Keeping
    from rerail.streams.worker import Options, Worker

    start_logging()
    given = click.get_current_context().get_parameter_source("config") != click.core.ParameterSource.DEFAULT
    keeping = Keeping(journal, keep_hours * 3600)
    options = Options(config if given else None, partitions, retention_days, keeping, session_timeout)
    running = Worker(connection, load_embedder(), options)
    serve_metrics(metrics)
    gc.freeze()  # or each full collection would walk all that was imported, and hold up a batch
    gc.set_threshold(50_000)
    running.run(stop_on_signals())
