"""`rerail export`: the runs that the archive kept whole."""

from __future__ import annotations

import sys
from itertools import chain
from pathlib import Path

import click

from rerail.cli.sql import archive_option


@click.command()
@archive_option
@click.option("--eval", "as_runs", is_flag=True, help="Print an evaluation set: a run a line, with goal and outcome.")
@click.option("--where", metavar="SQL", default="true", help="Choose runs by a condition on the view `runs`.")
def export(archive: Path, as_runs: bool, where: str) -> None:
    """Print the runs that were kept whole, as step events."""
    from rerail.archive.export import event_lines, run_lines

    lines = (run_lines if as_runs else event_lines)(archive, where)
    if first := next(lines, None):
        sys.stdout.buffer.writelines(chain([first], lines))
    else:
        click.echo("Nothing to export: only runs that were kept whole count, and none matches.", err=True)
