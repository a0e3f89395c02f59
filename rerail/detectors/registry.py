"""The detectors, in the order in which they are asked."""

from __future__ import annotations

from rerail.detectors.base import Detector
from rerail.detectors.budget import Budget
from rerail.detectors.context_bloat import ContextBloat
from rerail.detectors.context_stall import ContextStall
from rerail.detectors.error_loop import ErrorLoop
from rerail.detectors.goal_drift import GoalDrift
from rerail.detectors.handoff_loop import HandoffLoop
from rerail.detectors.handoff_loss import HandoffLoss
from rerail.detectors.plugins import installed_detectors
from rerail.detectors.query_loop import QueryLoop
from rerail.detectors.silent_run import SilentRun
from rerail.detectors.skipped_step import SkippedStep
from rerail.detectors.step_spike import StepSpike
from rerail.detectors.thought_chain import ThoughtChain
from rerail.detectors.token_spike import TokenSpike

BUILT_IN: tuple[type[Detector], ...] = (
    ErrorLoop,
    QueryLoop,
    ContextStall,
    HandoffLoop,
    ThoughtChain,
    StepSpike,
    Budget,
    GoalDrift,
    TokenSpike,
    ContextBloat,
    SkippedStep,
    HandoffLoss,
    SilentRun,
)


def all_detectors() -> list[Detector]:
    return [kind() for kind in BUILT_IN] + installed_detectors()
