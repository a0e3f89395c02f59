"""Fit thresholds to a user's recorded runs.

Each group of detectors has a dial whose levels run from eager to cautious. A run that one level leaves alone is left
alone by every later one, so only the flagged runs are judged again. Then the combination of levels is chosen that
catches most within the false-alarm target.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rerail.detectors.base import Detector, View
from rerail.detectors.budget import Budget
from rerail.detectors.core import Core
from rerail.detectors.embedding import Embedder
from rerail.detectors.monitor import Monitor
from rerail.detectors.registry import BUILT_IN
from rerail.models.config import Config, merged
from rerail.models.decision import INTERVENTIONS
from rerail.models.settings import Settings, Strongest
from rerail.models.state import RunState
from rerail.models.step import Label, Step
from rerail.models.summary import Baseline

GRACE = 2  # an intervention is in time up to this many steps after the onset
MOST_EAGER = 0.75
LOOPS = ("query_loop", "error_loop", "context_stall")
DIALS = {**dict.fromkeys(LOOPS, 0), "thought_chain": 1, "handoff_loop": 2, "goal_drift": 3, "step_spike": 4}

Changes = dict[str, Any]
Choice = tuple[int, ...]  # a level of each dial


@dataclass
class Recorded:
    run_id: str
    events: list[Step] = field(default_factory=list)
    goal: str | None = None
    status: str | None = None
    label: Label | None = None


@dataclass(frozen=True)
class Figures:
    false_alarms: float
    caught: float  # NaN without stuck runs


def collect(events: Iterable[Step]) -> list[Recorded]:
    runs: dict[str, Recorded] = {}
    for event in events:
        run = runs.get(event.run_id) or runs.setdefault(event.run_id, Recorded(event.run_id))
        run.events.append(event)
        run.goal, run.status, run.label = run.goal or event.goal, event.status or run.status, event.label or run.label
    return list(runs.values())


def levels(settings: Settings) -> list[list[Changes]]:
    """For each dial, the changes that make its levels. The settings as they stand are the level with none."""
    now = settings.sensitivity
    steps = sorted({now, 0.0, *(round(MOST_EAGER - 0.05 * n, 2) for n in range(12))}, reverse=True)
    loops: list[Changes] = [{"sensitivity": value} if value != now else {} for value in steps]
    loops += [
        {"sensitivity": 0.0}
        | {name: {"run_length": min(24, getattr(settings, name).run_length + more)} for name in LOOPS}
        for more in (1, 2, 4, 8)
    ]
    chain, ring, drift = settings.thought_chain, settings.handoff_loop, settings.goal_drift
    thoughts = [{"run_length": min(8, chain.run_length + n), "max_thoughts": chain.max_thoughts * n} for n in (2, 4)]
    return [
        loops,
        [{}, *({"thought_chain": values} for values in thoughts)],
        [{}, *({"handoff_loop": {"run_length": min(8, ring.run_length + more)}} for more in (2, 4))],
        [{}, *({"goal_drift": {"threshold": min(1.0, round(drift.threshold + more, 2))}} for more in (0.1, 0.25))],
        [{}, *({"step_spike": {"factor": min(1e6, settings.step_spike.factor * times)}} for times in (2, 5))],
    ]


class _Watcher(Detector):
    """Notes the first step at which each dial's detectors would intervene, and never does."""

    name = "tuning"

    def __init__(self) -> None:
        self.detectors = [kind() for kind in BUILT_IN if kind.name in DIALS and kind is not Budget]
        self.first: dict[int, int] = {}

    def action(self, settings: Settings) -> Strongest:
        return "alert"

    def check(self, view: View) -> None:
        for detector in self.detectors:
            dial = DIALS[detector.name]
            asked = dial not in self.first and view.kind in detector.types
            if asked and detector.action(view.settings) in INTERVENTIONS and detector.check(view):
                self.first[dial] = view.state.step


class Trial:
    """Where each level of each dial first intervenes in each run that is `healthy` or `stuck`."""

    def __init__(self, config: Config, runs: Sequence[Recorded], embedder: Embedder) -> None:
        self.config, self.levels = config, levels(config.settings)
        self.runs = [run for run in runs if run.label and run.label.verdict in ("healthy", "stuck")]
        labels = [run.label for run in self.runs if run.label]
        self.stuck = np.array([label.verdict == "stuck" for label in labels], dtype=bool)
        self._latest = np.array([2**62 if label.onset is None else label.onset + GRACE for label in labels])
        self._first = [np.full((len(dial), len(self.runs)), np.inf) for dial in self.levels]
        self.current: Choice = tuple(dial.index({}) for dial in self.levels)

        baselines, watcher = dict(_baselines(config, runs, embedder)), _Watcher()
        core, flagged = Core(embedder, [watcher]), list(range(len(self.runs)))
        for level in range(len(self.levels[0])):
            choice = tuple(min(level, len(dial) - 1) for dial in self.levels)
            tried = config.with_values(self.changes(choice))
            again, flagged = flagged, []
            for at in again:
                run, watcher.first = self.runs[at], {}
                state = RunState(run.run_id)
                for event in run.events:
                    core.apply(tried, state, event, event.ts, baselines[run.run_id])
                for dial, step in watcher.first.items():
                    self._first[dial][choice[dial], at] = step
                if any(choice[dial] < len(self.levels[dial]) - 1 for dial in watcher.first):
                    flagged.append(at)

    def changes(self, choice: Choice) -> Changes:
        result: Changes = {}
        for dial, level in zip(self.levels, choice, strict=True):
            result = merged(result, dial[level])
        return result

    def figures(self, choice: Choice, among: NDArray[np.bool_]) -> Figures:
        first = np.min([dial[level] for dial, level in zip(self._first, choice, strict=True)], axis=0)
        return Figures(
            _share(np.isfinite(first)[among & ~self.stuck]), _share((first <= self._latest)[among & self.stuck])
        )

    def best(self, target: float, among: NDArray[np.bool_]) -> Choice:
        """A setting more eager than today's must meet the target with one false alarm to spare, and catch more."""
        spare = 1 / max(1, int((among & ~self.stuck).sum()))

        def rank(choice: Choice) -> tuple[float, float, int]:
            found = self.figures(choice, among)
            excess = found.false_alarms + spare * (choice[0] < self.current[0]) - target
            moved = sum(abs(level - now) for level, now in zip(choice, self.current, strict=True))
            if choice[0] < self.current[0] and excess > 1e-9:
                return math.inf, 0, 0
            return max(0.0, round(excess, 9)), 0.0 if math.isnan(found.caught) else -found.caught, moved

        return min(itertools.product(*(range(len(dial)) for dial in self.levels)), key=rank)

    def held_out(self) -> NDArray[np.bool_]:
        """A third of the runs, with its share of the stuck ones. Runs with one goal stay together if they can."""
        from sklearn.model_selection import StratifiedGroupKFold

        groups = [run.goal or run.run_id for run in self.runs]
        if len(set(groups)) < len(groups) / 10 + 3:
            groups = [run.run_id for run in self.runs]
        kinds = self.stuck if self.stuck.sum() >= 3 else np.zeros(len(groups))
        _, held = next(StratifiedGroupKFold(3, shuffle=True, random_state=0).split(groups, kinds, groups))
        return np.isin(np.arange(len(groups)), held)


def _baselines(
    config: Config, runs: Sequence[Recorded], embedder: Embedder
) -> Iterator[tuple[str, Mapping[str, Baseline]]]:
    """The baseline that each run starts with, as the runs before it teach."""
    monitor = Monitor(config, embedder)
    for run in runs:
        for event in run.events:
            monitor.feed(event, event.ts)
        state = monitor.runs[run.run_id]
        yield run.run_id, {state.agent: state.baseline} if state.agent and state.baseline else {}


def _share(hits: NDArray[np.bool_]) -> float:
    return float(hits.mean()) if len(hits) else math.nan
