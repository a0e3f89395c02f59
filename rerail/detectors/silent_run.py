"""An open run sends nothing for too long, with no call in flight and no answer awaited from its user."""

from __future__ import annotations

from rerail.detectors.base import Detector, Finding, View
from rerail.models.settings import Settings
from rerail.models.state import RunState


class SilentRun(Detector):
    name = "silent_run"
    types = frozenset({"control"})  # a tick that came after `silent_at`
    quiet_steps = 1

    def check(self, view: View) -> Finding | None:
        seconds = view.settings.silent_run.after_s
        return Finding(f"The run has sent nothing for {seconds:g} s.", [view.state.step], {"silent_s": seconds})


def silent_at(settings: Settings, state: RunState) -> float | None:
    """When the run will count as silent, if it can."""
    excused = state.in_flight or state.awaits_user or state.off or state.aborted or settings.silent_run.action == "off"
    if excused or state.updated is None or state.spoke.get(SilentRun.name) == state.spent.steps:
        return None
    return state.updated + settings.silent_run.after_s
