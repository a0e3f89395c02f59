"""The columns of the archive's three tables. Changing them means a new `folder.VERSION`, and a reader for the old."""

from __future__ import annotations

from typing import Any, Literal

import msgspec

from rerail.models.decision import Decision
from rerail.models.step import Step

Table = Literal["runs", "events", "decisions"]
Row = tuple[Any, ...]

_NAME, _INT, _FLOAT, _BOOL = "VARCHAR", "BIGINT", "DOUBLE", "BOOLEAN"
_TEXT = "TEXT"  # may be long: a repeated value is held, and stored, once

COLUMNS: dict[Table, dict[str, str]] = {
    "runs": {  # the fields of Summary, in order
        **dict.fromkeys(("run_id", "agent", "goal", "status"), _NAME),
        "failed": _BOOL,
        "kept": _NAME,
        "whole": _BOOL,
        "weight": _FLOAT,
        "capped": _NAME,
        **dict.fromkeys(("started", "ended"), _FLOAT),
        "steps": _INT,
        "tools": "VARCHAR[]",
        **dict.fromkeys(("errors", "mutations", "input_tokens", "output_tokens"), _INT),
        **dict.fromkeys(("cost", "model_ms", "tool_ms"), _FLOAT),
        **dict.fromkeys(("decisions", "findings"), _INT),
        "detectors": "VARCHAR[]",
        **dict.fromkeys(("onset", "stuck_at", "stuck_steps", "stuck_tokens"), _INT),
        **dict.fromkeys(("stuck_cost", "archived"), _FLOAT),
        **dict.fromkeys(("events", "revision"), _INT),
        "marks": "UBIGINT[]",
    },
    "events": {
        **dict.fromkeys(("run_id", "agent", "type", "actor", "tool", "effect", "role"), _NAME),
        **dict.fromkeys(("step", "parent_step", "input_tokens", "output_tokens"), _INT),
        **dict.fromkeys(("ts", "cost", "duration_ms"), _FLOAT),
        "is_error": _BOOL,
        **dict.fromkeys(("content", "args", "result", "extra"), _TEXT),
        "seq": _INT,
        "class": _NAME,
        "archived": _FLOAT,
    },
    "decisions": {
        **dict.fromkeys(("run_id", "agent", "id", "action", "would", "detector", "actor"), _NAME),
        **dict.fromkeys(("step", "onset", "settings_version"), _INT),
        "ts": _FLOAT,
        **dict.fromkeys(("message", "evidence", "extra"), _TEXT),
        "archived": _FLOAT,
    },
}
EVENT_FIELDS = [name for name in COLUMNS["events"] if name in Step.__struct_fields__]
_DECISION_FIELDS = [name for name in COLUMNS["decisions"] if name in Decision.__struct_fields__]
_EVENT_EXTRAS = [name for name in Step.__struct_fields__ if name not in EVENT_FIELDS]
_DECISION_EXTRAS = [name for name in Decision.__struct_fields__ if name not in (*_DECISION_FIELDS, "v")]


def event_row(event: Step, agent: str | None, seq: int, lifetime: str, archived: float) -> Row:
    """`agent` is the run's. Fields that have no column, those of later releases too, go into `extra` as JSON."""
    extra = {name: value for name in _EVENT_EXTRAS if (value := getattr(event, name)) is not None}
    if event.agent not in (None, agent):
        extra["agent"] = event.agent
    plain = [getattr(event, name) for name in EVENT_FIELDS[2:-2]]
    json = _json(event.args), _json(event.result), _json(extra or None)
    return event.run_id, agent, *plain, *json, seq, lifetime, archived


def event_of(row: Row) -> Step:
    """The event back, from the columns `EVENT_FIELDS` and `extra`."""
    *plain, args, result, extra = row
    values = [*plain, args and msgspec.json.decode(args), result and msgspec.json.decode(result)]
    return msgspec.convert(dict(zip(EVENT_FIELDS, values, strict=True)) | msgspec.json.decode(extra or "{}"), Step)


def decision_row(decision: Decision, agent: str | None, archived: float) -> Row:
    extra = {name: value for name in _DECISION_EXTRAS if (value := getattr(decision, name)) not in (None, [])}
    plain = [getattr(decision, name) for name in _DECISION_FIELDS[2:-1]]
    return decision.run_id, agent, *plain, _json(decision.evidence), _json(extra or None), archived


def _json(value: Any) -> str | None:
    return None if value is None else msgspec.json.encode(value).decode()
