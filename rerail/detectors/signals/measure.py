"""Enter a step in the run's memory, and say whether it was progress."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rerail.detectors.signals import attempts, remarks, texts, words
from rerail.detectors.signals.scorer import Scorer, threshold
from rerail.models.state import RunState, Topic
from rerail.models.step import Step

if TYPE_CHECKING:
    from rerail.detectors.base import View

GOAL_BYTES = 400


def measure(view: View, scorer: Scorer) -> None:
    state, step = view.state, view.step
    growth = None
    if step.input_tokens:
        actor = texts.name_key(step.actor)
        if state.context and step.input_tokens > state.context and actor == state.context_actor:
            growth = step.input_tokens - state.context
        state.context, state.context_actor = step.input_tokens, actor

    if step.type == "tool_call" or step.type == "error":
        _attempt(view, step, scorer, growth)
        if state.remarks:
            state.remarks, state.thoughts = [], 0
    elif step.type == "compaction":
        context_lost(state)
    elif step.role == "user":
        _forgive(state)
        if step.content:
            state.topic = Topic(state.topic.goal, state.topic.goal_words, *_aim(step.content))
    else:
        if task := remarks.task_for(state, step):  # to a team, a task and its report are what a call and its result are
            view.kind = "report"
            _attempt(view, Step(step.run_id, "tool_call", args=task.shown, result=step.content), scorer, growth)
        remarks.observe(state, step)


def _attempt(view: View, step: Step, scorer: Scorer, growth: int | None) -> None:
    view.kin = kin = attempts.observe(view.settings, view.state, step, growth)
    view.suspect = scorer.score(kin) >= threshold(view.settings.sensitivity)
    reading = view.state.reading
    assert reading
    reading.new_tokens, reading.repeat_of = kin.attempt.new_tokens, kin.same[0].step if kin.same else None


def is_progress(view: View) -> bool:
    """Whether the step is a way out of a loop: a user's word, a change, or something new from a new kind of call."""
    if view.kin is None:
        return view.step.role == "user"
    attempt = view.kin.attempt
    if view.kin.ignored:
        return False
    if attempt.changed or (attempt.excused and not attempt.repeat):
        return True
    if attempt.stalled or attempt.repeat:
        return False
    plenty = (attempt.new_tokens or 0) >= view.settings.context_stall.min_new_tokens
    return plenty or not (attempt.failed or view.suspect)


def set_goal(state: RunState, goal: str) -> None:
    state.topic = Topic(*_aim(goal))


def _aim(text: str) -> tuple[str, bytes]:
    return texts.excerpt(text, GOAL_BYTES), words.pack(words.mask_of(text[:3000]))


def context_lost(state: RunState) -> None:
    """After a compaction or restart the agent may read things again, unless that is all it did since the last one."""
    state.read_tokens = state.read_new = 0
    state.context = None
    earlier, latest = [0, 0, *state.compactions][-2:]
    known = {(attempt.key, attempt.exact) for attempt in state.attempts if earlier <= attempt.index < latest}
    since = [(attempt.key, attempt.exact) for attempt in state.attempts if attempt.index >= latest]
    if known and since and all(call in known for call in since) and state.horizon <= latest:
        state.horizon = earlier
        state.compactions = [earlier, state.spent.steps]
    else:
        _forgive(state)
        state.compactions = [latest, state.spent.steps]


def _forgive(state: RunState) -> None:
    state.horizon, state.relapses = state.spent.steps, []
    state.seen, state.remarks, state.thoughts = b"", [], 0
