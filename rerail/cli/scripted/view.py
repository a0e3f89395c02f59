"""What the demo shows: a live board, a line for each decision, and the totals."""

from __future__ import annotations

from collections.abc import Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from rerail.cli.scripted.play import STEP_LIMIT, Progress
from rerail.client.run import PREFIX
from rerail.models.decision import Decision

STYLES = {"hint": "yellow", "block": "red", "pause": "magenta", "abort": "red", "resume": "green", "unblock": "green"}
MARKS = {"hint": "!", "block": "x", "pause": "P"}
STATES = {"hint": "hinted", "block": "blocked", "pause": "paused", "resume": "resumed", "abort": "aborted"}
NAME_WIDTH = 10
STRIP_WIDTH = 24


def decision_line(decision: Decision) -> RenderableType:
    line = Table.grid(padding=(0, 1))
    line.add_column(width=NAME_WIDTH, style="bold")
    line.add_column(width=7, style=f"bold {STYLES.get(decision.action, '')}")
    line.add_column()
    source = Text(f"{decision.detector or 'operator'} at step {decision.step}", "cyan")
    line.add_row(decision.agent, decision.action, Group(source, Text(decision.message.removeprefix(PREFIX))))
    return line


def board(agents: Sequence[Progress]) -> RenderableType:
    table = Table.grid(padding=(0, 1), expand=True)
    table.add_column(width=NAME_WIDTH, style="bold")
    table.add_column(width=7)
    table.add_column(width=STRIP_WIDTH, no_wrap=True)
    table.add_column(ratio=1, no_wrap=True, style="dim")
    for progress in agents:
        latest = next((d.action for d in reversed(progress.decisions) if d.action in STATES), "")
        state = Text("done", "green") if progress.done else Text(STATES.get(latest, "running"), STYLES.get(latest, ""))
        table.add_row(progress.agent.name, state, _strip(progress), Text(progress.doing))
    legend = Text.assemble(("• step  ", "dim"), *((f"{mark} {name}  ", STYLES[name]) for name, mark in MARKS.items()))
    return Group("", table, legend)


def _strip(progress: Progress) -> Text:
    marks = list(progress.marks)
    for decision in progress.decisions:
        if decision.action in ("hint", "pause") and decision.step < len(marks):
            marks[decision.step] = decision.action
    return Text.assemble(*((MARKS.get(mark, "•"), STYLES.get(mark, "blue")) for mark in marks[-STRIP_WIDTH:]))


def totals(guarded: Sequence[Progress], unguarded: Sequence[Progress]) -> RenderableType:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for heading in ("agent", "caught by", "rerail did"):
        table.add_column(heading)
    for heading in ("steps\nwithout", "\nwith", "tokens\nwithout", "\nwith"):
        table.add_column(heading, justify="right")
    for on, off in zip(guarded, unguarded, strict=True):
        acts = [decision for decision in on.decisions if decision.action in MARKS]
        did = Text(", ").join(Text(action, STYLES[action]) for action in dict.fromkeys(d.action for d in acts))
        caught = Text(acts[0].detector or "", "cyan") if acts else Text("(healthy)", "dim")
        table.add_row(Text(on.agent.name, "bold"), caught, did or Text("nothing", "dim"), *_figures([on], [off]))
    table.add_row("all", "", "", *_figures(guarded, unguarded), style="bold")
    note = (
        "The agents are scripted, so these figures show the mechanism, not real savings. "
        f"Without rerail, a stuck script is cut off at {STEP_LIMIT} steps."
    )
    return Group("", table, "", Text(note, "dim"))


def _figures(guarded: Sequence[Progress], unguarded: Sequence[Progress]) -> list[str]:
    steps = [sum(len(progress.marks) for progress in side) for side in (unguarded, guarded)]
    tokens = [sum(progress.tokens for progress in side) for side in (unguarded, guarded)]
    return [f"{figure:,}" for figure in (*steps, *tokens)]
