"""`rerail runs`"""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, get_args

import click
import msgspec

from rerail.cli.local import by_option, operator_options
from rerail.connection import Connection
from rerail.errors import RerailError
from rerail.models.summary import Phase, RunSummary
from rerail.text import printable

if TYPE_CHECKING:
    from rerail.streams.store import Entry

CONFIRM_S = 10

note_option = click.option("--note", help="Passed on to the agent, and recorded.")


@click.group()
def runs() -> None:
    """See live runs, and pause, resume or abort them."""


@runs.command("list")
@operator_options
@click.option("--agent", help="Only this kind of agent.")
@click.option("--detector", help="Only runs that this detector last stepped into.")
@click.option("--phase", type=click.Choice(get_args(Phase), case_sensitive=False), help="Only runs in this phase.")
@click.option("--limit", type=click.IntRange(1), default=50, show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object for each run.")
def list_(
    connection: Connection, agent: str | None, detector: str | None, phase: str | None, limit: int, as_json: bool
) -> None:
    """List the open runs, the stuck ones first. `--phase ended` lists those that ended lately."""
    from rerail.streams.store import Database, Runs

    fleet = Runs(Database(connection)).fleet(agent=agent, detector=detector, phase=phase, limit=limit)
    if as_json:
        for run in fleet.runs:
            click.echo(msgspec.json.encode(_plain(run)))
        return
    rows = [
        (run.run_id, run.agent, _phase(run), run.detector, run.spent.steps, _ago(run.updated), (run.goal or "")[:50])
        for run in fleet.runs
    ]
    if rows:
        _table([("RUN", "AGENT", "PHASE", "DETECTOR", "STEPS", "LAST EVENT", "GOAL"), *rows])
    counts = ", ".join(f"{count:,} {name}" for name, count in fleet.counts.items() if count)
    shown = f"Only the first {len(rows):,} are shown. " if fleet.more else "" if rows else "No run to show. "
    click.echo((shown + (f"In all: {counts}." if counts else "")).strip())


@runs.command()
@operator_options
@click.argument("run_id")
@click.option("--steps", type=click.IntRange(1), default=15, show_default=True, help="How many of the latest steps.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def show(connection: Connection, run_id: str, steps: int, as_json: bool) -> None:
    """Show a run's latest steps and its decisions."""
    from rerail.streams.store import Database, Runs

    store = Runs(Database(connection))
    run = store.summary(run_id)
    if run is None:
        raise RerailError(f"there is no run {run_id!r}")
    journal, decisions, outcomes = store.journal(run_id, steps), store.decisions(run_id), store.outcomes(run_id)
    if as_json:
        whole = {"steps": [_plain(entry) for entry in journal], "decisions": decisions, "outcomes": outcomes}
        click.echo(msgspec.json.encode(_plain(run) | whole))
        return
    stuck = run.spent_stuck and f"from step {run.onset}; steps since the first intervention: {run.spent_stuck.steps}"
    facts = {
        "run": run.run_id,
        "agent": run.agent,
        "goal": run.goal,
        "phase": _phase(run),
        "spent": f"{run.spent.steps:,} steps, {run.spent.tokens:,} tokens, cost {run.spent.cost:g}",
        "stuck": stuck,
        "last event": _ago(run.updated),
    }
    _table([(name, value) for name, value in facts.items() if value])
    if journal:
        click.echo()
        _table([("STEP", "NEW", "WHAT"), *((e.reading.step, e.reading.new_tokens, _what(e)) for e in journal)])
    for made in decisions:
        if made.action == "block" and made.evidence.keys() == {"steps"}:
            continue  # it refuses one more try of what is blocked already, which the steps show
        outcome = outcomes.get(made.id)
        notes = [made.detector, made.by and f"by {made.by}", outcome and outcome.applied_at and "applied"]
        notes.append(outcome and {True: "progress followed", False: "no progress", None: None}[outcome.progress])
        action = f"would {made.would}" if made.would else made.action
        click.echo("\n" + printable(f"step {made.step}: {', '.join([action, *map(str, filter(None, notes))])}"))
        click.echo(printable(f"  {made.message}"))


@runs.command()
@operator_options
@by_option
@note_option
@click.argument("run_id")
@click.option("--seconds", type=click.FloatRange(0, 365 * 86400, min_open=True), help="[ladder.pause_ttl_s]")
def pause(connection: Connection, run_id: str, by: str, note: str | None, seconds: float | None) -> None:
    """Hold a run's agent until it is resumed, or the pause times out."""
    _act(connection, run_id, "pause", by, note, seconds)


@runs.command()
@operator_options
@by_option
@note_option
@click.argument("run_id")
def resume(connection: Connection, run_id: str, by: str, note: str | None) -> None:
    """Let a paused run go on."""
    _act(connection, run_id, "resume", by, note)


@runs.command()
@operator_options
@by_option
@note_option
@click.argument("run_id")
def abort(connection: Connection, run_id: str, by: str, note: str | None) -> None:
    """Stop a run for good."""
    _act(connection, run_id, "abort", by, note)


def _act(
    connection: Connection,
    run_id: str,
    action: Literal["pause", "resume", "abort"],
    by: str,
    note: str | None,
    seconds: float | None = None,
) -> None:
    """Send the act, and wait for the decision that a worker makes of it."""
    from rerail.streams.control import Controls
    from rerail.streams.store import Database, Runs

    database = Database(connection)
    store = Runs(database)
    run = store.summary(run_id)
    if action == "resume" and run and run.phase != "paused":
        raise RerailError(f"run {run_id!r} is not paused: it is {run.phase}")
    earlier = {made.id for made in store.decisions(run_id)}
    Controls(connection, database).send(run_id, action, by, note, seconds)
    deadline = time.monotonic() + CONFIRM_S
    while not any(made.by == by and made.id not in earlier for made in store.decisions(run_id)):
        if time.monotonic() > deadline:
            click.echo(f"Kafka has the {action}, but no worker has acted on it yet.")
            return
        time.sleep(0.05)
    click.echo(printable(f"{run_id}: {action} sent to the agent."))


def _plain(record: msgspec.Struct) -> dict[str, Any]:
    """With names for the fields that are stored by position."""
    fields = msgspec.structs.asdict(record).items()
    return {name: _plain(v) if isinstance(v, msgspec.Struct) else v for name, v in fields if v is not None}


def _phase(run: RunSummary) -> str:
    left = f"{max(run.paused_until - time.time(), 0):,.0f} s left" if run.paused_until else None
    details = ", ".join(filter(None, [run.status, left, "shadow" * run.shadow]))
    return f"{run.phase} ({details})" if details else run.phase


def _ago(at: float | None) -> str:
    seconds = max(time.time() - (at or 0), 0)
    unit, size = ("h", 3600) if seconds >= 7200 else ("min", 60) if seconds >= 120 else ("s", 1)
    return f"{seconds // size:.0f} {unit} ago" if at else ""


def _what(entry: Entry) -> str:
    outcome = (
        "refused" if entry.blocked_by else entry.result and f"{'failed:' if entry.is_error else '->'} {entry.result}"
    )
    parts = [
        entry.actor and f"[{entry.actor}]",
        entry.tool or entry.type,
        entry.args and entry.args[:60],
        entry.content,
    ]
    return " ".join(filter(None, [*parts, outcome]))[:130]


def _table(rows: Sequence[Sequence[object]]) -> None:
    """Never wrapped or cut, so that a run id can be copied."""
    cells = [["" if value is None else printable(str(value)) for value in row] for row in rows]
    widths = [min(max(map(len, column)), 40) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
