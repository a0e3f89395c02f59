"""A run's bookkeeping: which events are new, when it begins and ends, and what it has spent."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

from xxhash import xxh3_64_digest

from rerail.detectors.signals import measure
from rerail.detectors.signals.texts import name_key
from rerail.detectors.silent_run import silent_at
from rerail.detectors.skipped_step import rules_to_meet
from rerail.models.config import Config
from rerail.models.settings import Settings
from rerail.models.state import RunState, Topic
from rerail.models.step import Step
from rerail.models.summary import Baseline, Phase, Reading, RunSummary, Spend

KEPT_IDS = 1000
ID_BYTES = 5  # ids are searched at every offset; five bytes make a chance match rarer than one in 10^8
MAX_IN_FLIGHT = 64


def admit(state: RunState, step: Step, now: float | None, baselines: Mapping[str, Baseline]) -> bool:
    """Note the event's arrival, unless its id was seen before."""
    if step.action == "tick" and step.type == "control":
        return state.events > 0
    state.events += 1
    if step.event_id is None:
        state.cause = str(state.events)
    else:
        digest = xxh3_64_digest(str(step.event_id).encode(errors="replace"))
        if digest[:ID_BYTES] in state.event_ids:
            state.events -= 1
            return False
        state.event_ids = state.event_ids[ID_BYTES - KEPT_IDS * ID_BYTES :] + digest[:ID_BYTES]
        state.cause = digest.hex()
    if state.agent is None and step.agent:
        state.agent, state.baseline = step.agent, baselines.get(step.agent)
    if now is not None:
        state.updated = now
        if state.started is None:
            state.started = now
    if state.ended == "idle" and step.type != "control":
        state.ended = state.status = None
    return True


def begin(settings: Settings, state: RunState, step: Step) -> None:
    """A second start is a restart: the agent has lost its context, and may have to look again."""
    if state.ended and state.began:
        state.ended = state.status = state.detector = state.onset = state.spent_before = None
        state.aborted = state.looped = False
        state.spent, state.spoke, state.started = Spend(), {}, state.updated
        state.metered = state.over_budget = state.budgets_spent = state.horizon = state.waited = 0
        state.attempts, state.relapses, state.compactions = [], [], []
    if not state.spent.steps:
        state.whole, state.rules_unmet = True, rules_to_meet(settings)
    elif state.began:
        measure.context_lost(state)
        state.in_flight.clear()
    state.began, state.off = True, bool(step.off)
    if step.goal:
        measure.set_goal(state, step.goal)


def end(state: RunState, status: str | None, how: Literal["run_end", "idle"]) -> None:
    """Keep only what a summary needs, and the ids by which resent events are known."""
    if state.ended:
        return
    state.ended, state.status, state.pause, state.topic = how, status, None, Topic(state.topic.goal)
    state.seen = state.last_thought = b""
    state.attempts, state.remarks, state.blocks, state.in_flight, state.compactions = [], [], [], [], []
    state.ladders, state.learned, state.plugins, state.lossy, state.standing = {}, {}, {}, [], []
    state.thoughts = state.read_tokens = state.read_new = 0
    state.context = state.clock = None


def call_began(state: RunState, step: Step) -> None:
    state.in_flight.append(name_key(step.tool))
    del state.in_flight[:-MAX_IN_FLIGHT]


def count(settings: Settings, state: RunState, step: Step, now: float | None) -> None:
    spent = state.spent
    if state.events == 1 and step.step == 0:
        state.whole, state.rules_unmet = True, rules_to_meet(settings)
    state.step = spent.steps if step.step is None else step.step
    state.reading = Reading(state.step)
    spent.steps += 1
    if step.input_tokens or step.output_tokens:
        spent.tokens = min(2**62, spent.tokens + (step.input_tokens or 0) + (step.output_tokens or 0))
        state.metered += 1
    if step.cost:
        spent.cost += step.cost
    if state.in_flight and (call := name_key(step.tool)) in state.in_flight:
        state.in_flight.remove(call)
    state.awaits_user = step.type == "message" and step.role != "user"
    clock = now if step.ts is None else step.ts
    if clock is not None:
        gap = 0.0 if state.clock is None else max(0.0, clock - state.clock)
        state.gap, state.clock = max(gap, state.gap) if state.remarks else gap, clock


def due_at(config: Config, state: RunState) -> float | None:
    """The log time from which a `tick` would fire one of the run's timers."""
    if state.ended or state.updated is None:
        return None
    if state.pause:
        return state.pause.until
    settings = config.for_agent(state.agent)
    idle = state.updated + settings.idle_after_s
    return min(idle, silent_at(settings, state) or idle)


def lesson(state: RunState) -> int | None:
    """The length to learn a baseline from, if the run was seen whole and came to an end of its own without looping."""
    usual = state.ended == "run_end" and state.whole and not (state.looped or state.aborted)
    return state.spent.steps if usual and state.agent and state.spent.steps and state.status != "abandoned" else None


def summarize(state: RunState) -> RunSummary:
    spent, before = state.spent, state.spent_before
    return RunSummary(
        run_id=state.run_id,
        phase=_phase(state),
        spent=Spend(spent.steps, spent.tokens, spent.cost),
        agent=state.agent,
        goal=state.topic.goal or None,
        status=state.status,
        shadow=state.shadow,
        started=state.started,
        updated=state.updated,
        detector=state.detector,
        onset=state.onset,
        spent_stuck=before
        and Spend(spent.steps - before.steps, spent.tokens - before.tokens, spent.cost - before.cost),
        paused_until=state.pause.until if state.pause else None,
    )


def _phase(state: RunState) -> Phase:
    if state.aborted:
        return "aborted"
    if state.ended:
        return "ended"
    return "paused" if state.pause else "blocked" if state.blocks else "hinted" if state.ladders else "running"
