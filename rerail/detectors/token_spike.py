"""One step uses several times the tokens of the run's average step."""

from __future__ import annotations

from rerail.detectors.base import Detector, Finding, View


class TokenSpike(Detector):
    name = "token_spike"

    def check(self, view: View) -> Finding | None:
        state, options = view.state, view.settings.token_spike
        used = (view.step.input_tokens or 0) + (view.step.output_tokens or 0)
        if not used or used < options.min_tokens or state.spent.steps - 1 <= options.after_step or state.metered < 3:
            return None
        average = (state.spent.tokens - used) / (state.metered - 1)
        if used <= options.factor * average:
            return None
        message = f"This step used {used:,} tokens, {used / average:.1f} times the run's average. Ask for less at once."
        return Finding(message, [state.step], {"tokens": used, "average": round(average)})
