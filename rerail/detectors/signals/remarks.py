"""Keep the thoughts, messages and handoffs made since the last call."""

from __future__ import annotations

from rerail.detectors.signals import words
from rerail.detectors.signals.texts import excerpt, name_key
from rerail.models.state import Remark, RunState
from rerail.models.step import Step

KEPT = 8
SHOWN_BYTES = 160


def task_for(state: RunState, step: Step) -> Remark | None:
    """The handoff that this message reports on, if it comes straight after one to its sender."""
    if step.type == "message" and step.content and step.actor and state.remarks:
        latest = state.remarks[-1]
        return latest if latest.to == name_key(step.actor) and latest.shown else None
    return None


def observe(state: RunState, step: Step) -> Remark:
    text = step.content or ""
    actor = name_key(step.actor)
    said = words.pack(words.mask_of(words.ends(text, 1000)))
    remark = Remark(state.step, actor, said, excerpt(text, SHOWN_BYTES), step.type != "thought", name_key(step.to))
    if step.type == "handoff":
        state.thoughts = 0
    elif state.thoughts and state.remarks and state.remarks[-1].actor == actor:
        state.thoughts += 1
    else:
        state.thoughts, state.thoughts_from = 1, state.step
    state.remarks.append(remark)
    del state.remarks[:-KEPT]
    return remark
