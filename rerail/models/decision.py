"""The decision: what rerail publishes on `rerail.interventions`."""

from __future__ import annotations

from typing import Any, Literal

import msgspec

INTERVENTIONS = frozenset({"hint", "block", "pause", "abort"})


class Call(msgspec.Struct, omit_defaults=True):
    """A call to refuse. Without `args` it matches nothing by itself: the client asks, and the worker decides."""

    tool: str
    args: Any = None


class Decision(msgspec.Struct, kw_only=True, omit_defaults=True):
    """What an agent should do, or a person should know. Consumers ignore unknown fields and actions."""

    v: int
    id: str
    run_id: str
    action: str  # hint, block, unblock, pause, resume, abort, ok, alert
    step: int
    onset: int | None = None
    detector: str | None = None  # absent on `ok` and on an operator's act
    message: str = ""
    evidence: dict[str, Any] = {}
    would: str | None = None  # in shadow mode, the action withheld
    calls: list[Call] = []
    ttl_s: float | None = None
    on_timeout: Literal["unblock", "resume", "abort"] | None = None
    agent: str | None = None
    actor: str | None = None  # the sub-agent meant; pause, resume and abort always hold for the whole run
    reply_to: str | int | None = None  # the `event_id` of the event that asked for a reply
    by: str | None = None  # the operator who acted
    standing: list[Decision] = []  # on the `ok` that answers a run_start: the decisions that still bind the run
    ts: float | None = None
    settings_version: int | None = None


encode_decision = msgspec.json.Encoder().encode
decode_decision = msgspec.json.Decoder(Decision).decode
