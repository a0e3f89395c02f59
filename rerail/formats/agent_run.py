"""A run in the agent-run format."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any

from rerail.formats.values import Json, amount, first, name, seconds, tables, text, unpacked

TYPES = {"reasoning": "thought", "message": "message", "error": "error", "handoff": "handoff"}
STATUSES = {"completed": "completed", "failed": "failed", "timeout": "failed", "cancelled": "abandoned"}
SHORTEST_CUT = 80  # a shorter text that ends in an ellipsis was written that way


def is_agent_run(document: Json) -> bool:
    return "agent_id" in document and isinstance(document.get("steps"), list)


def agent_run_events(run: Json) -> Iterator[Json]:
    names = {"agent": name(first(run, "agent_name", "agent_id"))}
    yield names | {"type": "run_start", "ts": seconds(run.get("started_at"))}
    yield from (names | event for event in _steps(tables(run["steps"])))
    if status := STATUSES.get(str(run.get("status"))):
        outcome = run.get("outcome")
        status = outcome if outcome in ("failed", "abandoned") else status
        yield names | {"type": "run_end", "status": status, "ts": seconds(run.get("ended_at"))}


def _steps(steps: list[Json]) -> list[Json]:
    """No field pairs a result with its call, so it goes to the oldest call of that tool that has none."""
    events: list[Json] = []
    waiting: dict[str | None, deque[Json]] = defaultdict(deque)
    latest = None
    for step in steps:
        kind, tool = str(step.get("type")), name(step.get("tool_name"))
        event: Json = {"ts": seconds(step.get("started_at")), "duration_ms": amount(step.get("duration_ms"))}
        if kind not in ("tool_call", "tool_result"):
            content = text(first(step, "error", "output_preview", "input_preview"))
            events.append(event | {"type": TYPES.get(kind, kind), "content": content})
            continue
        if kind == "tool_result" and waiting[tool or latest]:
            event = waiting[tool or latest].popleft()
        else:
            event |= {"type": "tool_call", "tool": tool, "args": unpacked(_whole(step.get("input_preview")))}
            events.append(event)
        result = first(step, "output_preview", "error")
        if result is not None:
            event["result"] = _whole(result)
        elif kind == "tool_call":
            waiting[latest := tool].append(event)
        if step.get("error") or isinstance(step.get("success"), bool):
            event["is_error"] = bool(step.get("error")) or not step["success"]
    return events


def _whole(preview: Any) -> Any:
    """A preview that was cut is unknown: two different values may begin alike."""
    cut = isinstance(preview, str) and len(preview) >= SHORTEST_CUT and preview.endswith(("...", "…"))
    return None if cut else preview
