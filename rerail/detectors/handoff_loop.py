"""Agents pass work or thanks in a ring: each has spoken before, no call was made since, and nothing is added.

Or one keeps handing another the same task, and the learned scorer finds that the reports bring nothing.
"""

from __future__ import annotations

from rerail.detectors.base import Detector, Finding, View
from rerail.detectors.signals import words
from rerail.detectors.signals.own_words import is_courtesy
from rerail.models.state import Remark

BRIEF_WORDS = 12
SAME_MEANING = 0.45  # embedding cosine


class HandoffLoop(Detector):
    name = "handoff_loop"
    types = frozenset({"handoff", "message", "report"})
    climbs = True
    of_team = True

    def check(self, view: View) -> Finding | None:
        if view.step.role == "user" or view.step.content is None:
            return None
        if view.kin and len(view.kin.alike) >= 2 and (view.suspect or view.kin.stale_in_a_row(3)):
            tasks = [attempt.step for _, attempt in reversed(view.kin.alike)] + [view.state.step]
            message = f"Much the same task was handed over {len(tasks)} times to no gain. Change the plan, or finish."
            return Finding(message, tasks, {"kind": "same task", "handoffs": len(tasks)})
        talk = [remark for remark in view.state.remarks if remark.aloud]
        latest, before = talk[-1], talk[:-1]
        if all(remark.actor == latest.actor and not remark.to for remark in talk):
            return None  # one voice is no ring
        latest.echo = bool(before) and _adds_nothing(view, latest, before)
        if all((remark.actor, remark.to) != (latest.actor, latest.to) for remark in before):
            return None
        run_length = view.settings.handoff_loop.run_length
        if len(talk) < run_length or not all(remark.echo for remark in talk[-run_length:]):
            return None
        agents = len({remark.actor for remark in talk})
        message = (
            f"The last {run_length} exchanges between agents added nothing. "
            "Do the work yourself, or finish and say what is missing."
        )
        steps = [remark.step for remark in talk[-run_length - agents :]]
        return Finding(message, steps, {"kind": "ring", "agents": agents, "exchanges": run_length})


def _adds_nothing(view: View, latest: Remark, before: list[Remark]) -> bool:
    said = words.unpack(latest.words)
    if not said or is_courtesy(view.step.content or ""):
        return True
    masks = [words.unpack(remark.words) for remark in before]
    if any(words.count(said) - words.shared(said, mask) < max(0.5, 0.05 * words.count(said)) for mask in masks):
        return True
    if words.count(said) > BRIEF_WORDS or any(map(str.isdigit, latest.shown)):
        return False
    return any(view.embedder.cosine(latest.shown, other.shown) >= SAME_MEANING for other in before[::-1] if other.shown)
