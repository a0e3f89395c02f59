"""A user's rule, such as `validate` before `publish`, is broken."""

from __future__ import annotations

from fnmatch import fnmatchcase

from rerail.detectors.base import Detector, Finding, View
from rerail.detectors.signals.texts import name_key
from rerail.models.settings import Settings, Strongest


class SkippedStep(Detector):
    name = "skipped_step"
    types = frozenset({"tool_call"})
    quiet_steps = 0

    def action(self, settings: Settings) -> Strongest:
        return settings.skipped_step.action if settings.skipped_step.rules else "off"

    def check(self, view: View) -> Finding | None:
        state, step, finding = view.state, view.step, None
        for rule in view.settings.skipped_step.rules:
            key = name_key(f"{rule.require} {rule.before}")
            if fnmatchcase(step.tool or "", rule.before):
                if key in state.rules_unmet:
                    message = f"You called {step.tool} without a successful {rule.require} first. Do that now."
                    finding = Finding(message, [state.step], {"require": rule.require, "before": rule.before})
                elif rule.each_time:
                    state.rules_unmet.append(key)
            if fnmatchcase(step.tool or "", rule.require) and not step.is_error and key in state.rules_unmet:
                state.rules_unmet.remove(key)
        return finding


def rules_to_meet(settings: Settings) -> list[int]:
    """Taken at a run's first step: a rule added later, or a run joined midway, cannot know what was done before."""
    return list({name_key(f"{rule.require} {rule.before}"): None for rule in settings.skipped_step.rules})
