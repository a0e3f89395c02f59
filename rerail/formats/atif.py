"""A trajectory in the Agent Trajectory Interchange Format (ATIF) v1."""

from __future__ import annotations

from collections.abc import Iterator

from rerail.formats.messages import plain
from rerail.formats.values import Json, amount, count, name, seconds, table, tables, text


def is_atif(document: Json) -> bool:
    return str(document.get("schema_version")).startswith("ATIF-v1")


def atif_events(trajectory: Json) -> Iterator[Json]:
    agent = {"agent": name(table(trajectory.get("agent")).get("name"))}
    steps = tables(trajectory.get("steps"))
    opening = next((step for step in steps if step.get("source") == "user"), {})
    yield agent | {"type": "run_start", "goal": text(plain(opening.get("message")))}
    for turn, step in enumerate(steps):
        if step is opening or step.get("is_copied_context"):
            continue
        metrics = table(step.get("metrics"))
        usage = {
            "input_tokens": count(metrics.get("prompt_tokens")),
            "output_tokens": count(metrics.get("completion_tokens")),
            "cost": amount(metrics.get("cost_usd")),
        }
        for event in _events(step):
            yield agent | event | usage | {"turn": turn, "ts": seconds(step.get("timestamp"))}
            usage = {}
    yield agent | {"type": "run_end"}


def _events(step: Json) -> Iterator[Json]:
    message = text(plain(step.get("message")))
    if step.get("source") == "user":
        yield {"type": "message", "role": "user", "content": message}
    if step.get("source") != "agent":
        return
    calls = tables(step.get("tool_calls"))
    results = tables(table(step.get("observation")).get("results"))
    if thought := "\n".join(filter(None, [text(step.get("reasoning_content")), message if calls else None])):
        yield {"type": "thought", "content": thought}
    by_id = {name(result.get("source_call_id")): result for result in results}
    for call in calls:
        call_id = name(call.get("tool_call_id"))
        # A result that names no call covers the whole turn; it goes to the last call, so that it counts once.
        result = by_id.get(call_id) or (by_id.get(None, {}) if call is calls[-1] else {})
        yield {
            "type": "tool_call",
            "tool": name(call.get("function_name")),
            "call_id": call_id,
            "args": call.get("arguments"),
            "result": plain(result.get("content")),
        }
    if message and not calls:
        yield {"type": "message", "role": "assistant", "content": message}
