"""What the core tells the rest of rerail about a run and its latest step."""

from __future__ import annotations

from typing import Literal

import msgspec

Phase = Literal["running", "hinted", "blocked", "paused", "aborted", "ended"]


class Baseline(msgspec.Struct, frozen=True, array_like=True):
    """The usual length of one kind of agent's runs, in steps."""

    runs: int
    median: float
    high: float  # the 90th percentile


class Spend(msgspec.Struct, array_like=True):
    steps: int = 0
    tokens: int = 0
    cost: float = 0.0


class Reading(msgspec.Struct, array_like=True):
    """The measurements of one step, for plots."""

    step: int
    new_tokens: int | None = None
    repeat_of: int | None = None  # the latest earlier step that made much the same attempt with the same outcome
    progress: bool = False
    drift: float | None = None  # 0 is on topic, 1 is unrelated; only on the steps where it is scored
    carried: float | None = None  # on a handoff: the share of what the sender learned that it passed on


class RunSummary(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A run at a glance. Its text is masked and cut."""

    run_id: str
    phase: Phase  # in shadow mode, the phase that the run would be in
    spent: Spend
    agent: str | None = None
    goal: str | None = None
    status: str | None = None  # from run_end
    shadow: bool = False
    started: float | None = None
    updated: float | None = None
    detector: str | None = None  # behind the latest intervention
    onset: int | None = None  # where the first trouble began
    spent_stuck: Spend | None = None  # since the first intervention
    paused_until: float | None = None
