"""`rerail tune`: fit thresholds to the user's own recorded runs."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rerail.cli.inputs import Recordings, files_argument, settings_option
from rerail.cli.options import connection_options
from rerail.connection import Connection

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from rerail.detectors.tuning import Choice, Recorded, Trial
    from rerail.models.config import Config

MIN_HEALTHY = 15


def _rate(_context: click.Context, _option: click.Parameter, text: str) -> float:
    try:
        rate = float(text.strip().removesuffix("%")) / (100 if "%" in text else 1)
    except ValueError:
        rate = math.nan
    if not 0 <= rate < (1 if "%" in text else 0.2):
        raise click.BadParameter(f"{text!r} is not clearly a rate; write it as 1% or 0.01")
    return rate


@click.command()
@files_argument
@settings_option
@click.option("--false-alarms", "target", default="1%", show_default=True, callback=_rate, help="Of healthy runs.")
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    default="rerail.tuned.toml",
    show_default=True,
    help="Where to write the settings.",
)
@click.option("--marks", is_flag=True, help="Also take the findings marked right or wrong in the console as labels.")
@connection_options
def tune(
    files: tuple[Path, ...], config: Config, target: float, output: Path, marks: bool, connection: Connection
) -> None:
    """Fit thresholds to your own recorded runs.

    Runs are healthy or stuck by their labels; where no run is labelled, the completed ones count as healthy. A third
    of them is kept out of the fit, to check it on.
    """
    import tomli_w

    from rerail.detectors.embedding import load_embedder
    from rerail.detectors.tuning import Trial, collect

    if not output.parent.is_dir() or output.resolve() in [path.resolve() for path in files]:
        raise click.BadParameter("it must be in a folder that exists, and not be one of FILES", param_hint="--output")
    recordings = Recordings(files)
    runs = collect(recordings)
    click.echo(_label(runs, connection if marks else None))
    trial = Trial(config, runs, load_embedder())
    held = trial.held_out()
    choice = trial.best(target, ~held)

    _plot(trial, choice, ~held)
    _compare(trial, choice, held, target)
    changes = trial.changes(choice)
    click.echo("\n" + ("\n".join(_lines(changes)) or "The settings need no change."))
    try:
        output.write_text(tomli_w.dumps(config.with_values(changes).values), encoding="utf-8")
    except OSError as error:
        raise click.FileError(str(output), error.strerror) from None
    advice = " Try it with `rerail replay --settings`; apply it with `rerail config set --file`." if changes else ""
    click.echo(f"Wrote {output}.{advice}")
    recordings.raise_for_problems()


def _label(runs: list[Recorded], connection: Connection | None) -> str:
    from rerail.models.step import Label

    source = "by their labels"
    if not any(run.label for run in runs):
        source = "taking completed runs as healthy (a loop that a run recovered from then counts as a false alarm)"
        for run in runs:
            run.label = Label("healthy") if run.status == "completed" else None
    if connection:
        from rerail.streams.store import Database
        from rerail.streams.store.marks import Marks

        marked: dict[str, Label] = {}
        for mark in sorted(Marks(Database(connection)).all(), key=lambda mark: (mark.right, -mark.step)):
            marked[mark.run_id] = Label("stuck", mark.step) if mark.right else Label("healthy")
        for run in runs:
            run.label = marked.get(run.run_id, run.label)
        source += f", with {sum(run.run_id in marked for run in runs):,} marked in the console"
    verdicts = [run.label.verdict for run in runs if run.label]
    if verdicts.count("healthy") < MIN_HEALTHY:
        raise click.ClickException(
            f"tuning needs at least {MIN_HEALTHY} healthy runs; found {verdicts.count('healthy')} in {len(runs):,}. "
            'A run is healthy if its run_end has "label": {"verdict": "healthy"} or, where no run is labelled, '
            '"status": "completed"'
        )
    return f"{len(runs):,} runs: {verdicts.count('healthy'):,} healthy and {verdicts.count('stuck'):,} stuck, {source}."


def _plot(trial: Trial, choice: Choice, among: NDArray[np.bool_]) -> None:
    import plotext

    points = [trial.figures((level, *choice[1:]), among) for level in range(len(trial.levels[0]))]
    x = [100 * point.false_alarms for point in points]
    labelled = not math.isnan(points[0].caught)
    y = [100 * point.caught for point in points] if labelled else list(range(len(points), 0, -1))
    figure = plotext.figure
    figure.clear()
    figure.plot_size(72, 18)
    figure.title("% of stuck runs caught in time" if labelled else "how eager the setting is, from 1")
    figure.label("% false alarms in the runs fitted to (o now, * tuned)")
    figure.draw(figure.signal(x, y).lines())
    for level, marker in ((trial.current[0], "o"), (choice[0], "*")):
        figure.draw(figure.signal([x[level]], [y[level]], marker=marker))
    click.echo("\n" + figure.build().string(True))


def _compare(trial: Trial, choice: Choice, held: NDArray[np.bool_], target: float) -> None:
    click.echo(f"{'':42}{'false alarms':>18}{'caught in time':>20}")
    for name, among in (("fitted to", ~held), ("held out", held)):
        before, after = trial.figures(trial.current, among), trial.figures(choice, among)
        caught = "" if math.isnan(after.caught) else f"{before.caught:.1%} -> {after.caught:.1%}"
        runs = f"{name} ({(among & ~trial.stuck).sum():,} healthy, {(among & trial.stuck).sum():,} stuck)"
        click.echo(f"{runs:42}{f'{before.false_alarms:.1%} -> {after.false_alarms:.1%}':>18}{caught:>20}".rstrip())
    if trial.figures(choice, ~held).false_alarms > target:
        click.echo("No setting meets the target. See what is flagged with `rerail replay`, and exempt those tools.")
    elif target and (held & ~trial.stuck).sum() < 1 / target:
        click.echo(f"Too few healthy runs to confirm {target:.1%}: that takes about {math.ceil(3 / target):,}.")


def _lines(changes: dict[str, Any], path: str = "") -> list[str]:
    return [
        line
        for name, value in changes.items()
        for line in (_lines(value, f"{path}{name}.") if isinstance(value, dict) else [f"{path}{name} = {value}"])
    ]
