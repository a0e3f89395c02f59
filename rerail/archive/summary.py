"""The summary that every run gets, and how events add up to it."""

from __future__ import annotations

from typing import Literal

import msgspec

from rerail.models.decision import INTERVENTIONS, Decision
from rerail.models.step import STEP_TYPES, Step

MAX_GOAL = 1000
MAX_TOOLS = 100_000

Reason = Literal["failed", "flagged", "abandoned", "unjudged", "keep_all", "cost", "latency", "sample"]


class Summary(msgspec.Struct):
    """A row of `runs`. If a run goes on after it was archived, its summary is taken up again as the next revision."""

    run_id: str
    agent: str | None = None
    goal: str | None = None
    status: str | None = None
    failed: bool = False  # at any of its ends: a run may be started again
    kept: Reason | None = None
    whole: bool = False
    weight: float = 0.0
    capped: str | None = None
    started: float | None = None
    ended: float | None = None
    steps: int = 0
    tools: list[str | None] = []
    errors: int = 0
    mutations: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    model_ms: float | None = None
    tool_ms: float | None = None
    decisions: int = 0
    findings: int = 0
    detectors: list[str] = []
    onset: int | None = None
    stuck_at: int | None = None  # the step that drew the first intervention
    stuck_steps: int | None = None
    stuck_tokens: int | None = None
    stuck_cost: float | None = None
    archived: float = 0.0
    events: int = 0
    revision: int = 0
    marks: list[int] = []  # digests of the stretches of input that are in the archive already

    @property
    def tokens(self) -> int:
        return (self.input_tokens or 0) + (self.output_tokens or 0)

    @property
    def latency_ms(self) -> float:
        elapsed = (self.ended or 0) - (self.started or 0)
        return max(elapsed * 1000, (self.model_ms or 0) + (self.tool_ms or 0))

    def add_decision(self, decision: Decision) -> None:
        """Decisions come before steps, so that the steps spent while stuck can be told from the others."""
        intervenes = (decision.would or decision.action) in INTERVENTIONS
        self.decisions += 1
        self.findings += intervenes or decision.action == "alert"
        if decision.detector and decision.detector not in self.detectors:
            self.detectors.append(decision.detector)
        if intervenes and decision.detector and self.stuck_at is None:
            self.onset, self.stuck_at = decision.onset, decision.step

    def add_event(self, event: Step) -> None:
        if event.type == "run_end":
            self.status, self.failed = event.status, self.failed or event.status == "failed"
        elif event.type == "run_start" or self.events == 0:
            self.status = "abandoned"  # until a run_end says otherwise
        self.events += 1
        self.agent = self.agent or event.agent
        if event.goal and not self.goal:
            self.goal = event.goal[:MAX_GOAL]
        if event.ts is not None:
            self.started = event.ts if self.started is None else min(self.started, event.ts)
            self.ended = max(self.ended or 0.0, event.ts)
        if event.type in STEP_TYPES:
            self._add_step(event)

    def _add_step(self, step: Step) -> None:
        self.steps += 1
        self.errors += bool(step.is_error) or step.type == "error"
        self.mutations += step.effect == "mutate" and step.blocked_by is None
        if step.type == "tool_call" and len(self.tools) < MAX_TOOLS:
            self.tools.append(step.tool)
        if step.input_tokens is not None:
            self.input_tokens = (self.input_tokens or 0) + step.input_tokens
        if step.output_tokens is not None:
            self.output_tokens = (self.output_tokens or 0) + step.output_tokens
        if step.cost is not None:
            self.cost = (self.cost or 0) + step.cost
        if step.duration_ms is not None and step.type == "tool_call":
            self.tool_ms = (self.tool_ms or 0) + step.duration_ms
        elif step.duration_ms is not None:
            self.model_ms = (self.model_ms or 0) + step.duration_ms
        if self.stuck_steps is not None:
            self.stuck_steps += 1
            self.stuck_tokens = (self.stuck_tokens or 0) + (step.input_tokens or 0) + (step.output_tokens or 0)
            self.stuck_cost = (self.stuck_cost or 0) + (step.cost or 0)
        elif self.stuck_at is not None and (step.step or 0) >= self.stuck_at:
            self.stuck_steps, self.stuck_tokens, self.stuck_cost = 0, 0, 0.0
