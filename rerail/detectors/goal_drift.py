"""Recent work no longer serves the goal, or the user's latest message.

Every few steps, the words of those steps are compared with the goal's and with the trail of earlier work that was on
topic, since good work soon leaves a goal's own words behind. Only when two stretches in a row share little with either
is the embedding model asked. It sees topics, so it cannot see a wrong fact in on-topic work.
"""

from __future__ import annotations

from rerail.detectors.base import Detector, Finding, View
from rerail.detectors.signals import words
from rerail.detectors.signals.texts import excerpt, shown_text
from rerail.detectors.signals.words import count, pack, shared, unpack
from rerail.models.state import Stretch, Topic

FEW_WORDS = 12  # a stretch with fewer says nothing about its topic
SHORTEST_GOAL = 16  # characters; "do the job" gives nothing to drift from
CLEAR_GOAL_WORDS = 5
KEPT_TEXTS = 5
DOUBT = 0.25  # how far below the threshold the words alone must score to settle it
LEAST_RELEVANCE = 0.27  # about what the model finds between unrelated tasks of one agent
MAX_FINDINGS = 2  # for one goal or message


class GoalDrift(Detector):
    name = "goal_drift"
    types = frozenset({"thought", "tool_call", "message", "handoff", "report", "error"})
    quiet_steps = 0

    def check(self, view: View) -> Finding | None:
        state, options = view.state, view.settings.goal_drift
        topic = state.topic
        if view.step.role == "user" or len(topic.goal) + len(topic.request) < SHORTEST_GOAL:
            return None
        stretch = _extend(topic, view)
        if stretch.steps < options.every:
            return None
        topic.stretch, said = None, unpack(stretch.words)
        if count(said) < FEW_WORDS:
            return None
        stretch.overlap = _overlap(topic, said, stretch.departures <= (not topic.trail) and not topic.doubtful)
        drift, before = max(0.0, 1 - stretch.overlap), topic.doubtful
        assert state.reading
        state.reading.drift = round(drift, 2)
        if drift < options.threshold - DOUBT:
            _follow(topic, stretch)
            return None
        topic.doubtful = stretch
        if before is None or topic.findings >= MAX_FINDINGS:
            return None
        drift = _score(view, topic, before, stretch)
        state.reading.drift = round(drift, 2)
        if drift < options.threshold:
            _follow(topic, stretch)
            return None
        topic.findings, topic.doubtful = topic.findings + 1, None
        aim = f'the request "{topic.request[:160]}"' if topic.request else f'the goal "{topic.goal[:160]}"'
        message = f"Your recent steps seem unrelated to {aim}. If they do not serve it, go back to it."
        return Finding(message, [before.first, stretch.first, state.step], {"drift": round(drift, 2)})


def _extend(topic: Topic, view: View) -> Stretch:
    state = view.state
    stretch = topic.stretch = topic.stretch or Stretch(state.step)
    stretch.steps += 1
    if view.kin:
        attempt = view.kin.attempt
        said = unpack(attempt.words) | unpack(attempt.gist) | unpack(state.last_thought)
        stretch.departures += not (view.kin.items or attempt.repeat or attempt.excused)
    else:
        said = unpack(state.remarks[-1].words)
        stretch.departures += 1
    stretch.words = pack(unpack(stretch.words) | said)
    # Only the run's first stretch, and one that follows a doubtful one, are ever embedded.
    if (topic.doubtful or not topic.trail) and view.settings.goal_drift.every - stretch.steps < KEPT_TEXTS:
        if view.kin:
            text = f"{excerpt(view.step.content, 70) if view.step.content else ''} {shown_text(view.kin.attempt)[:50]}"
        else:
            text = state.remarks[-1].shown[:90]
        stretch.text = f"{stretch.text} {text}"[-600:]
    return stretch


def _overlap(topic: Topic, said: int, routine: bool) -> float:
    """The share of the goal's words that are in use, plus the share of the words in use that the run knows."""
    aim = unpack(topic.goal_words) | unpack(topic.request_words)
    of_goal = shared(said, aim) / max(1.0, min(count(said), count(aim)))
    if not topic.trail:
        vague = count(aim) < CLEAR_GOAL_WORDS or not topic.goal.isascii() or topic.request
        return 1.0 if vague or routine or of_goal > 0.03 else of_goal
    known = aim
    for earlier in topic.trail:
        known |= unpack(earlier)
    overlap = of_goal + shared(said, known) / count(said)
    return max(overlap, 0.7) if routine else overlap  # the next items of a batch, whatever they are about


def _score(view: View, topic: Topic, before: Stretch, latest: Stretch) -> float:
    overlap = (before.overlap + latest.overlap) / 2
    if (most := 1 - (overlap + LEAST_RELEVANCE) / 2) < view.settings.goal_drift.threshold:
        return min(most, max(0.0, 1 - overlap))
    text = words.cut(latest.text, 450)
    to_aim = max(view.embedder.cosine(text, aim) for aim in (topic.goal, topic.request) if aim)
    to_trail = view.embedder.cosine(text, topic.anchor) if topic.anchor else to_aim
    return min(1.0, max(0.0, 1 - (overlap + to_aim + to_trail / 2) / 2))


def _follow(topic: Topic, stretch: Stretch) -> None:
    """The trail keeps the first stretch that was on topic, and the last two."""
    topic.trail = [*topic.trail[:1], *topic.trail[1:][-1:], stretch.words]
    topic.anchor, topic.doubtful = topic.anchor or words.cut(stretch.text, 300), None
