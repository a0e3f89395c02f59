"""`rerail replay`: the detectors over files, with no broker."""

from __future__ import annotations

import gc
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rerail.cli.inputs import Recordings, files_argument, settings_option

if TYPE_CHECKING:
    from rerail.models.config import Config


@click.command()
@files_argument
@settings_option
@click.option("--json", "as_json", is_flag=True, help="Print only decisions, a line each.")
@click.option("--archive", type=click.Path(file_okay=False, path_type=Path), help="Also apply the retention policy.")
def replay(files: tuple[Path, ...], config: Config, as_json: bool, archive: Path | None) -> None:
    """Find where recorded runs got stuck.

    FILES hold step events, OTLP JSON, OpenAI chat messages, agent-run or ATIF, gzipped or not; or are archive folders.
    The exit status is 0 whatever is found, and 1 if some input could not be read.
    """
    from rerail.cli.replay_report import Report
    from rerail.detectors.embedding import load_embedder
    from rerail.detectors.monitor import Monitor
    from rerail.models.decision import encode_decision

    if archive and archive.resolve() in [path.resolve() for path in files]:
        raise click.UsageError("--archive must not be a folder that is being replayed")
    monitor = Monitor(config, load_embedder())
    gc.freeze()  # or the collector keeps walking the loaded libraries
    recordings, report = Recordings(files), Report()
    with ExitStack() as stack:
        recorder = None
        if archive:
            from rerail.archive.offline import Recorder

            recorder = stack.enter_context(Recorder(archive, config))
        for step in recordings:
            decisions = monitor.feed(step, step.ts)
            if not as_json:
                report.add(monitor.runs[step.run_id], decisions)
            elif decisions:
                sys.stdout.buffer.writelines(encode_decision(made) + b"\n" for made in decisions)
            if recorder:
                recorder.add(step, decisions)
        if not as_json:
            report.finish()
        if recorder:
            click.echo(recorder.finish(), err=as_json)
    recordings.raise_for_problems()
