"""The context is large, and most of the tool output in it was there already."""

from __future__ import annotations

from rerail.detectors.base import Detector, Finding, View


class ContextBloat(Detector):
    name = "context_bloat"
    quiet_steps = 100

    def check(self, view: View) -> Finding | None:
        state, options = view.state, view.settings.context_bloat
        size = state.context or state.read_tokens
        if size <= options.max_tokens or state.read_tokens < size / 10:
            return None
        repeated = 1 - state.read_new / state.read_tokens
        if repeated <= options.repeated:
            return None
        message = f"The context has about {size:,} tokens, and {repeated:.0%} of its tool output repeats. Compact it."
        return Finding(message, [state.step], {"tokens": size, "repeated": round(repeated, 2)})
