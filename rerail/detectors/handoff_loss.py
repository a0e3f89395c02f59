"""Too little of what an agent learned reaches the next one.

What it learned is the distinct words of its results since its last handoff. A handoff is a summary, so one that holds
`ENOUGH_WORDS` of them has carried everything.
"""

from __future__ import annotations

from rerail.detectors.base import Detector, Finding, View
from rerail.detectors.signals import words
from rerail.detectors.signals.texts import name_key

FEW_WORDS = 10
ENOUGH_WORDS = 80
MOST_WORDS = 500  # past this a mask cannot tell words apart
ACTORS = 8


class HandoffLoss(Detector):
    name = "handoff_loss"
    types = frozenset({"tool_call", "handoff"})
    quiet_steps = 0

    def check(self, view: View) -> Finding | None:
        state, step, options = view.state, view.step, view.settings.handoff_loss
        if step.actor is None:
            return None
        actor = name_key(step.actor)
        learned = words.unpack(state.learned.pop(actor, b""))
        if step.type == "tool_call":
            if step.result is not None and not step.is_error and words.count(learned) < MOST_WORDS:
                learned |= words.mask_of(words.ends(words.values_of(step.result), 2000))
            state.learned = dict([*state.learned.items(), (actor, words.pack(learned))][-ACTORS:])
            return None
        if not step.content or words.count(learned) < FEW_WORDS:
            return None
        passed = words.shared(learned, words.mask_of(words.ends(step.content, 4000)))
        carried = round(min(1.0, passed / min(words.count(learned), ENOUGH_WORDS)), 2)
        assert state.reading
        state.reading.carried = carried
        state.lossy = [*state.lossy, state.step][-50:] if carried < options.min_share else []
        if len(state.lossy) < options.run_length:
            return None
        steps, state.lossy = state.lossy, []
        message = f"{len(steps)} handoffs in a row passed on under {options.min_share:.0%} of what was learned."
        return Finding(f"{message} Include your findings when you hand over.", steps, {"carried": carried})
