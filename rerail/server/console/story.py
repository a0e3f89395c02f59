"""One run as an operator reads it: its steps, and each decision with what came of it."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import msgspec
from msgspec.structs import asdict

from rerail.models.decision import Decision
from rerail.models.summary import RunSummary
from rerail.streams.store import Database, Entry, Outcome, Runs
from rerail.streams.store.marks import Mark, Marks

TAIL = 200  # steps searched for the page's cursor; a page that is further behind gets the whole journal again


class Turn(msgspec.Struct, omit_defaults=True):
    """A decision worth a line of its own."""

    decision: Decision
    outcome: Outcome | None
    marks: list[Mark]  # oldest first; the last one counts
    refusals: int = 0  # on a block: the calls that the worker went on to refuse


class Story(msgspec.Struct):
    run: RunSummary
    held: bool  # the agent is really waiting
    turns: list[Turn]
    earlier_turns: int
    steps: list[dict[str, Any]]
    appends: bool  # `steps` follow the cursor that was given
    cursor: str


def tell(database: Database, run: RunSummary, *, turns: int, steps: int = 0, after: str = "") -> Story:
    """The latest `turns` and `steps` (0 is all), or only the steps after a cursor from an earlier story."""
    runs = Runs(database)
    entries = runs.journal(run.run_id, TAIL) if after else []
    known = max((at + 1 for at, entry in enumerate(entries) if _cursor(entry) == after), default=0)
    if not known:
        entries = runs.journal(run.run_id, steps)
    told = _turns(runs.decisions(run.run_id), runs.outcomes(run.run_id), Marks(database).history(run.run_id))
    return Story(
        run=run,
        held=is_held(database, run),
        turns=told[-turns:],
        earlier_turns=max(len(told) - turns, 0),
        steps=[_step(entry) for entry in entries[known:]],
        appends=bool(known),
        cursor=_cursor(entries[-1]) if entries else "",
    )


def is_held(database: Database, run: RunSummary) -> bool:
    """In shadow mode a detector's pause is only pretended, but an operator's is real."""
    return run.phase == "paused" and (not run.shadow or _pause_was_sent(database, run.run_id, run.paused_until))


@lru_cache(10_000)
def _pause_was_sent(database: Database, run_id: str, until: float | None) -> bool:
    pauses = [made for made in Runs(database).decisions(run_id) if "pause" in (made.action, made.would)]
    return bool(pauses) and pauses[-1].action == "pause"


def _turns(decisions: list[Decision], outcomes: dict[str, Outcome], marks: list[Mark]) -> list[Turn]:
    turns: list[Turn] = []
    blocks: dict[str | None, Turn] = {}
    for made in decisions:
        last = turns[-1].decision if turns else None
        if last and (last.action, made.action) == ("pause", "alert") and _cause(last) == _cause(made):
            continue  # the alert that goes with a pause
        if made.action == "block" and made.reply_to and made.evidence.keys() == {"steps"} and made.actor in blocks:
            blocks[made.actor].refusals += 1
            continue
        turns.append(Turn(made, outcomes.get(made.id), [mark for mark in marks if mark.decision_id == made.id]))
        if made.action == "block":
            blocks[made.actor] = turns[-1]
    return turns


def _cause(decision: Decision) -> tuple[object, ...]:
    return decision.ts, decision.step, decision.detector


def _cursor(entry: Entry) -> str:
    return f"{entry.reading.step}:{entry.at}"  # a restarted agent may use a number again


def _step(entry: Entry) -> dict[str, Any]:
    fields = asdict(entry) | asdict(entry.reading) | {"reading": None}
    return {name: value for name, value in fields.items() if value is not None}
