"""The settings tree. Each description here is the setting's documentation."""

from __future__ import annotations

from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from rerail.models.retention import Retention

YEAR_S = 365 * 86400

Strongest = Literal["off", "alert", "hint", "block", "pause", "abort"]
Action = Annotated[Strongest, Meta(description="the strongest thing that it may do")]
Attempts = Annotated[int, Meta(ge=2, le=24)]
Positive = Annotated[int, Meta(ge=1, le=2**40)]
Natural = Annotated[int, Meta(ge=0, le=2**40)]
Share = Annotated[float, Meta(ge=0, le=1)]
Factor = Annotated[float, Meta(ge=1, le=1e6)]
Seconds = Annotated[float, Meta(gt=0, le=YEAR_S)]


class Group(msgspec.Struct, frozen=True):
    """A table of the tree."""


class QueryLoop(Group, frozen=True):
    """Identical, reworded and cyclic calls that bring nothing new."""

    action: Action = "pause"
    run_length: Annotated[Attempts, Meta(description="similar calls that make a loop")] = 3
    similarity: Annotated[Share, Meta(description="cosine from which one call is a rewording of another")] = 0.85
    require_nothing_new: Annotated[bool, Meta(description="if false, similar calls in a row are enough")] = True


class ContextStall(Group, frozen=True):
    """Several steps in a row add next to nothing, and nothing is being changed."""

    action: Action = "pause"
    run_length: Annotated[Attempts, Meta(description="stalled steps in a row, at the least")] = 3
    min_new_tokens: Annotated[Natural, Meta(description="a step that adds this many is no stall")] = 100


class ErrorLoop(Group, frozen=True):
    """One error, again and again, under varied arguments or tools."""

    action: Action = "pause"
    run_length: Annotated[Attempts, Meta(description="failures that make a loop, at the least")] = 3


class ThoughtChain(Group, frozen=True):
    """Thinking on and on without acting, announcing the same action, or chanting."""

    action: Action = "pause"
    max_thoughts: Annotated[Positive, Meta(description="thoughts in a row that are too many, whatever they say")] = 8
    run_length: Annotated[int, Meta(ge=2, le=8, description="thoughts in a row that say the same")] = 4
    chant_repeats: Annotated[int, Meta(ge=3, description="times that one text may not repeat a phrase")] = 10


class HandoffLoop(Group, frozen=True):
    """Agents pass work or thanks in a ring."""

    action: Action = "pause"
    run_length: Annotated[int, Meta(ge=2, le=8, description="exchanges in a row that add nothing")] = 4


class StepSpike(Group, frozen=True):
    """A run goes far past the usual length for its kind of agent. It speaks once."""

    action: Action = "hint"
    factor: Annotated[Factor, Meta(description="times the median length (and half as many times the p90)")] = 5.0
    min_runs: Annotated[int, Meta(ge=1, le=200, description="finished runs needed for a baseline")] = 20
    min_steps: Annotated[Positive, Meta(description="shorter runs are never too long")] = 20


class Budget(Group, frozen=True):
    """Hard limits per run, reported as `step_spike`: a hint, then `action` after `ladder.pause_after` more steps."""

    action: Action = "pause"
    steps: Annotated[Natural, Meta(description="0 is no limit")] = 0
    tokens: Annotated[Natural, Meta(description="input and output together; 0 is no limit")] = 0
    cost: Annotated[float, Meta(ge=0, le=1e15, description="in the unit of the steps' `cost`; 0 is no limit")] = 0.0


class GoalDrift(Group, frozen=True):
    """Recent work no longer serves the goal or the user's latest message."""

    action: Action = "hint"
    every: Annotated[Positive, Meta(description="steps between scores")] = 5
    threshold: Annotated[Share, Meta(description="drift score, from 0 to 1, that counts as off topic")] = 0.61


class TokenSpike(Group, frozen=True):
    """One step uses far more tokens than the run's average."""

    action: Action = "alert"
    factor: Annotated[Factor, Meta(description="times the average")] = 3.0
    after_step: Annotated[Natural, Meta(description="steps up to this one are never a spike")] = 5
    min_tokens: Annotated[Natural, Meta(description="smaller steps are never a spike")] = 1000


class ContextBloat(Group, frozen=True):
    """The context is large and mostly repeated material."""

    action: Action = "alert"
    max_tokens: Annotated[Positive, Meta(description="context size from which to look")] = 100_000
    repeated: Annotated[Share, Meta(description="share of tool output since the last compaction seen before")] = 0.5


class Rule(Group, frozen=True):
    """`require` must have succeeded before `before` is called."""

    require: str
    before: str
    each_time: bool = False


class SkippedStep(Group, frozen=True):
    """A rule about the order of tools is broken."""

    action: Action = "alert"
    rules: Annotated[tuple[Rule, ...], Meta(description="`{require, before, each_time}` tables of tool names")] = ()


class HandoffLoss(Group, frozen=True):
    """Too little of what an agent learned reaches the next one."""

    action: Action = "alert"
    min_share: Annotated[Share, Meta(description="a handoff that carries less is lossy")] = 0.3
    run_length: Annotated[Positive, Meta(description="lossy handoffs in a row")] = 3


class SilentRun(Group, frozen=True):
    """An open run sends nothing, with no call in flight and no question put to its user."""

    action: Action = "alert"
    after_s: Annotated[Seconds, Meta(description="seconds of silence")] = 600.0


class LadderSettings(Group, frozen=True):
    """How a loop escalates: hint, block, pause."""

    block_after: Annotated[Positive, Meta(description="stuck steps after the hint that bring the block")] = 2
    pause_after: Annotated[Natural, Meta(description="pause when stuck for more steps than this after that")] = 5
    block_ttl_s: Annotated[Seconds, Meta(description="seconds for which a block holds")] = 900.0
    pause_ttl_s: Annotated[Seconds, Meta(description="seconds that a pause waits for a person")] = 300.0
    on_timeout: Annotated[Literal["resume", "abort"], Meta(description="how an unanswered pause ends")] = "resume"


class Tools(Group, frozen=True):
    """Lists of tool names or glob patterns."""

    exempt: Annotated[tuple[str, ...], Meta(description="never part of a loop or stall, never blocked")] = ()
    polling: Annotated[tuple[str, ...], Meta(description="may return the same answer any number of times")] = ()
    mutating: Annotated[tuple[str, ...], Meta(description='as if their calls had `effect: "mutate"`')] = ()

    def exempts(self, tool: str | None) -> bool:
        return _listed(tool, self.exempt)

    def polls(self, tool: str | None) -> bool:
        return _listed(tool, self.polling)

    def mutates(self, tool: str | None) -> bool:
        return _listed(tool, self.mutating)


class Settings(Group, frozen=True):
    """Everything that can be tuned. `[agents.NAME]` overrides any of it for one kind of agent."""

    shadow: Annotated[bool, Meta(description="record everything and send nothing to agents")] = False
    sensitivity: Annotated[Share, Meta(description="higher catches more and errs more; 0 is certain cases only")] = 0.5
    wait_s: Annotated[Seconds, Meta(description="a repeat after a gap this long is waiting, not looping")] = 30.0
    idle_after_s: Annotated[Seconds, Meta(description="a run silent for this long ends as abandoned")] = 3600.0
    off_runs: Annotated[tuple[str, ...], Meta(description="ids of runs that are not judged")] = ()
    ladder: LadderSettings = LadderSettings()
    tools: Tools = Tools()
    budget: Budget = Budget()
    query_loop: QueryLoop = QueryLoop()
    context_stall: ContextStall = ContextStall()
    error_loop: ErrorLoop = ErrorLoop()
    thought_chain: ThoughtChain = ThoughtChain()
    handoff_loop: HandoffLoop = HandoffLoop()
    step_spike: StepSpike = StepSpike()
    goal_drift: GoalDrift = GoalDrift()
    token_spike: TokenSpike = TokenSpike()
    context_bloat: ContextBloat = ContextBloat()
    skipped_step: SkippedStep = SkippedStep()
    handoff_loss: HandoffLoss = HandoffLoss()
    silent_run: SilentRun = SilentRun()
    archive: Retention = Retention()
    plugins: Annotated[dict[str, Plugin], Meta(description="a table for each detector of your own")] = {}


class Plugin(Group, frozen=True):
    """A detector of your own."""

    action: Action = "alert"
    options: dict[str, Any] = {}


def _listed(tool: str | None, patterns: tuple[str, ...]) -> bool:
    return bool(patterns) and tool is not None and any(fnmatchcase(tool, pattern) for pattern in patterns)
