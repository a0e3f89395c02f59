"""The core with its runs and baselines in memory: what `replay`, `tune` and the in-process client use."""

from __future__ import annotations

from collections import deque

from rerail.detectors.baselines import KEPT_LENGTHS, MAX_KINDS, fit_baseline
from rerail.detectors.core import Core, due_at, lesson
from rerail.detectors.embedding import Embedder
from rerail.models.config import Config
from rerail.models.decision import Decision
from rerail.models.state import RunState
from rerail.models.step import Step
from rerail.models.summary import Baseline

KEPT_ENDED = 10_000  # runs, so that their late and resent events are known


class Monitor:
    def __init__(self, config: Config, embedder: Embedder) -> None:
        self.config = config
        self.core = Core(embedder)
        self.runs: dict[str, RunState] = {}
        self.baselines: dict[str, Baseline] = {}
        self._lengths: dict[str, deque[int]] = {}
        self._ended: deque[str] = deque()

    def feed(self, step: Step, now: float | None = None) -> list[Decision]:
        state = self.runs.get(step.run_id)
        if state is None:
            state = self.runs[step.run_id] = RunState(step.run_id)
        was_open = not state.ended
        decisions = self.core.apply(self.config, state, step, now, self.baselines)
        if was_open and state.ended:
            self._retire(state)
        return decisions

    def tick(self, now: float) -> list[Decision]:
        """Fire the timers that are due."""
        due = [state.run_id for state in self.runs.values() if (due_at(self.config, state) or now + 1) <= now]
        return [made for run_id in due for made in self.feed(Step(run_id, "control", action="tick"), now)]

    def _retire(self, state: RunState) -> None:
        length = lesson(state)
        if length and state.agent and (state.agent in self._lengths or len(self._lengths) < MAX_KINDS):
            lengths = self._lengths.setdefault(state.agent, deque(maxlen=KEPT_LENGTHS))
            lengths.append(length)
            self.baselines[state.agent] = fit_baseline(lengths)
        self._ended.append(state.run_id)
        if len(self._ended) > KEPT_ENDED:
            oldest = self.runs.get(self._ended.popleft())
            if oldest and oldest.ended:
                del self.runs[oldest.run_id]
