"""The decisions that still bind a run, kept so that an agent that restarts can be told what it missed."""

from __future__ import annotations

import msgspec

from rerail.models.decision import Call, Decision, decode_decision, encode_decision
from rerail.models.state import RunState, Standing

MAX_BYTES = 2000
MAX_BLOCK_BYTES = 1000


def enter(state: RunState, made: Decision) -> None:
    if made.action == "unblock":
        drop(state, "block", made.actor)
        return
    if made.action in ("pause", "resume", "abort"):
        state.standing = [held for held in state.standing if held.action not in ("pause", "resume")]
    elif made.action not in ("hint", "block"):
        return
    brief = msgspec.structs.replace(made, evidence={})
    if made.calls and len(encode_decision(brief)) > MAX_BLOCK_BYTES:  # without `args`, the client asks the worker
        brief.calls = [Call(tool) for tool in dict.fromkeys(call.tool for call in made.calls)]
    state.standing.append(Standing(made.id, made.action, made.actor, encode_decision(brief)))
    while sum(len(held.decision) for held in state.standing) > MAX_BYTES:
        spare = [held for held in state.standing if held.action not in ("pause", "abort")]
        if not spare:
            break
        state.standing.remove(spare[0])


def acknowledge(state: RunState, decision_id: str | None) -> None:
    """Words need saying once; a block, pause or abort holds whether or not it was applied before."""
    state.standing = [s for s in state.standing if s.id != decision_id or s.action not in ("hint", "resume")]


def drop(state: RunState, action: str, actor: str | None) -> None:
    state.standing = [held for held in state.standing if (held.action, held.actor) != (action, actor)]


def in_force(state: RunState, now: float | None) -> list[Decision]:
    held = [decode_decision(held.decision) for held in state.standing]
    return [made for made in held if now is None or made.ts is None or not made.ttl_s or made.ts + made.ttl_s > now]
