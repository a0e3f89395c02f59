"""Keep the thoughts, messages and handoffs made since the last call."""

from __future__ import annotations

from rerail.detectors.signals import words
from rerail.detectors.signals.attempts import excerpt, name_key
from rerail.models.state import Remark, RunState
from rerail.models.step import Step

KEPT = 10
SHOWN_BYTES = 160


def observe(state: RunState, step: Step) -> Remark:
    text = step.content or ""
    actor = name_key(step.actor)
    said = words.pack(words.mask_of(words.ends(text, 1000)))
    remark = Remark(state.step, actor, said, excerpt(text, SHOWN_BYTES), aloud=step.type != "thought")
    if step.type == "handoff":
        state.thoughts = 0
    elif state.thoughts and state.remarks and state.remarks[-1].actor == actor:
        state.thoughts += 1
    else:
        state.thoughts, state.thoughts_from = 1, state.step
    state.remarks.append(remark)
    del state.remarks[:-KEPT]
    return remark
