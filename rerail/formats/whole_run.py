"""A whole run in one object, as `rerail export --eval` writes it: `run_id`, `goal`, `success`, `label` and `steps`."""

from __future__ import annotations

from collections.abc import Iterator

from rerail.formats.values import Json, tables


def is_whole_run(value: Json) -> bool:
    return "run_id" in value and any("type" in step for step in tables(value.get("steps")))


def whole_run_events(run: Json) -> Iterator[Json]:
    agent, success = {"agent": run.get("agent")}, run.get("success")
    yield agent | {"type": "run_start", "goal": run.get("goal")}
    for number, step in enumerate(tables(run["steps"])):
        yield agent | {"step": number} | step
    status = None if not isinstance(success, bool) else "completed" if success else "failed"
    yield agent | {"type": "run_end", "status": status, "label": run.get("label")}
