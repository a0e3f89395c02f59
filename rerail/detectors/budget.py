"""A run passes a limit that the user set. It is told to finish, and stopped if it goes on."""

from __future__ import annotations

from rerail.detectors.base import Detector, Finding, View
from rerail.models.settings import Settings, Strongest


class Budget(Detector):
    name = "step_spike"
    quiet_steps = 0

    def action(self, settings: Settings) -> Strongest:
        budget = settings.budget
        return budget.action if budget.steps or budget.tokens or budget.cost else "off"

    def check(self, view: View) -> Finding | None:
        state, budget = view.state, view.settings.budget
        for unit in ("steps", "tokens", "cost"):
            limit, spent = getattr(budget, unit) * (state.budgets_spent + 1), getattr(state.spent, unit)
            if 0 < limit < spent:
                break
        else:
            state.over_budget = 0
            return None
        state.over_budget += 1
        message = f"This run is over its budget ({unit}: {spent:,.10g} of {limit:,.10g})."
        values = {"budget": unit, "spent": spent, "limit": limit}
        if state.over_budget == 1:
            return Finding(f"{message} Finish now with what you have.", [state.step], values, action="hint")
        if state.over_budget > view.settings.ladder.pause_after + 1 and budget.action in ("pause", "abort"):
            state.over_budget = 0
            state.budgets_spent += 1  # a run that is resumed gets the same budget again
            return Finding(message, [state.step], values)
        return None
