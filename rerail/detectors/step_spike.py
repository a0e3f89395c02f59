"""A run goes far past the usual length for its kind of agent. Length alone is weak evidence, so it speaks once."""

from __future__ import annotations

import sys

from rerail.detectors.base import Detector, Finding, View


class StepSpike(Detector):
    name = "step_spike"
    quiet_steps = sys.maxsize

    def check(self, view: View) -> Finding | None:
        state, options = view.state, view.settings.step_spike
        usual, steps = state.baseline, state.spent.steps
        if usual is None or steps < options.min_steps or usual.runs < options.min_runs:
            return None
        if steps <= options.factor * max(usual.median, usual.high / 2):
            return None
        message = (
            f"This run has taken {steps} steps, where {usual.median:g} is usual. "
            "Check that your approach is working; if it is not, change it or report what you have."
        )
        values = {"length": steps, "median": usual.median, "p90": usual.high, "runs": usual.runs}
        return Finding(message, [state.step], values)
