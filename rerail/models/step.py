"""The step event: what an agent publishes on `rerail.steps`."""

from __future__ import annotations

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from rerail.errors import BadEvent

MAX_EVENT_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 100
MAX_NAME = 512
LATEST_TS = 1e11  # the year 5138: a larger number is in ms, µs or ns, or is noise

STEP_TYPES = frozenset({"thought", "tool_call", "message", "error", "handoff", "compaction"})

EventType = Literal[
    "run_start",
    "thought",
    "tool_call",
    "message",
    "error",
    "handoff",
    "compaction",
    "run_end",
    "tool_start",
    "ack",
    "control",
]
Effect = Literal["read", "mutate", "decide"]
Status = Literal["completed", "failed", "abandoned"]
Control = Literal["pause", "resume", "abort", "tick"]
Name = Annotated[str, Meta(max_length=MAX_NAME)]
Count = Annotated[int, Meta(ge=0, le=2**40)]
Amount = Annotated[float, Meta(ge=0, le=1e15)]


class Label(msgspec.Struct, omit_defaults=True):
    """What somebody judged a recorded run to be, for `rerail tune`."""

    verdict: Literal["healthy", "stuck", "unclear"]
    onset: Count | None = None


class Step(msgspec.Struct, omit_defaults=True, gc=False):
    """One event of a run. `None` means unknown: two unknown values are never the same."""

    run_id: Annotated[str, Meta(min_length=1, max_length=MAX_NAME)]
    type: EventType
    step: Count | None = None
    event_id: Name | int | None = None
    agent: Name | None = None
    actor: Name | None = None
    ts: float | None = None
    turn: Count | Name | None = None
    parent_step: Count | None = None

    goal: str | None = None
    off: bool | None = None  # on run_start: judge nothing in this run
    status: Status | None = None
    label: Label | None = None  # on run_end

    content: str | None = None  # on control: the operator's note
    role: Name | None = None
    to: Name | None = None

    tool: Name | None = None
    call_id: Name | int | None = None  # the producer's own, kept for the archive
    args: Any = None
    result: Any = None
    is_error: bool | None = None
    effect: Effect | None = None

    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cost: Amount | None = None
    duration_ms: Amount | None = None

    reply: bool | None = None
    blocked_by: Name | None = None
    decision_id: Name | None = None  # on ack: the decision that was applied

    action: Control | None = None  # on control; workers send `tick` so that timers fire in log order
    by: Name | None = None  # on control: who acted
    ttl_s: Amount | None = None  # on a control pause


# These mean something on one type of event only. On any other they are unknown fields, whatever they hold.
_BOUND_TO = {
    "off": "run_start",
    "label": "run_end",
    "decision_id": "ack",
    "action": "control",
    "by": "control",
    "ttl_s": "control",
}
_CONTAINERS = (dict, list)
_decoder = msgspec.json.Decoder(Step, strict=False)
encode_step = msgspec.json.Encoder().encode


def decode_step(raw: bytes) -> Step:
    """Read one JSON event, or raise `BadEvent` with the reason."""
    if len(raw) > MAX_EVENT_BYTES:
        raise BadEvent(f"the event has {len(raw):,} bytes; the limit is {MAX_EVENT_BYTES:,}")
    try:
        step = _decode(raw)
    except RecursionError:
        raise _too_deep() from None
    except UnicodeDecodeError as error:
        raise BadEvent(f"the event is not UTF-8: {error.reason}") from None
    except msgspec.DecodeError as error:
        raise BadEvent(str(error)[:300]) from None
    nested = type(step.args) in _CONTAINERS or type(step.result) in _CONTAINERS
    if nested and raw.count(b"{") + raw.count(b"[") > MAX_DEPTH:
        _check_depth([step.args, step.result])
    if step.ts is not None and not 0 <= step.ts < LATEST_TS:
        step.ts = next((step.ts / unit for unit in (1e3, 1e6, 1e9) if 0 <= step.ts / unit < LATEST_TS), None)
    if step.type == "control" and step.action is None:
        raise BadEvent("a control event needs an `action`: pause, resume or abort")
    return step


def _decode(raw: bytes) -> Step:
    try:
        return _decoder.decode(raw)
    except msgspec.ValidationError:
        event = msgspec.json.decode(raw)
        if not isinstance(event, dict):
            raise
        kind = event.get("type")
        known = {name: value for name, value in event.items() if _BOUND_TO.get(name, kind) == kind}
        return msgspec.convert(known, Step, strict=False)


def _check_depth(level: list[Any]) -> None:
    for _ in range(MAX_DEPTH + 1):
        nested = [value for value in level if isinstance(value, dict | list)]
        if not nested:
            return
        level = [child for value in nested for child in (value.values() if isinstance(value, dict) else value)]
    raise _too_deep()


def _too_deep() -> BadEvent:
    return BadEvent(f"the event is nested more than {MAX_DEPTH} levels deep")
