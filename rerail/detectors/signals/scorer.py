"""A learned score of how much an attempt looks like part of a loop.

It is gradient boosting with two-level trees, monotonic in every signal, flattened into a sum of rules of the form
"if a > x and b > y, add w". `benchmarks/fit_scorer.py` writes them to `scorer.json`, shifted so that 0 is the default
threshold.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from math import inf

import msgspec
import numpy as np

from rerail.detectors.signals.features import Features, features
from rerail.detectors.signals.kinship import Kinship

Rule = tuple[float, str, float, str, float]  # w, a, x, b, y

SPAN = 8.0  # of the threshold, in log odds, from the lowest sensitivity to the highest


class Scorer:
    def __init__(self, bias: float, rules: Sequence[Rule]) -> None:
        self.bias, self.rules = bias, rules
        column = Features._fields.index
        self._weights = np.array([rule[0] for rule in rules])
        self._columns = np.array([[column(rule[at]) for rule in rules] for at in (1, 3)], dtype=np.intp)
        self._bounds = np.array([[rule[at] for rule in rules] for at in (2, 4)])

    def score(self, kin: Kinship) -> float:
        return self.weigh(features(kin)) if is_open(kin) else -inf

    def weigh(self, signals: Sequence[float]) -> float:
        above = np.fromiter(signals, float, len(signals)).take(self._columns) > self._bounds
        return self.bias + float(self._weights.dot(above[0] & above[1]))


def is_open(kin: Kinship) -> bool:
    """Whether the cheap signals leave any question for the scorer."""
    attempt = kin.attempt
    if len(kin.earlier) < 2 or attempt.changed or attempt.excused or attempt.checks or attempt.new_tokens is None:
        return False
    return attempt.stalled or attempt.failed or attempt.repeat or bool(kin.alike and not kin.earlier[0].changed)


def threshold(sensitivity: float) -> float:
    return SPAN * (0.5 - sensitivity) if sensitivity else inf


@cache
def shipped_scorer() -> Scorer:
    raw = files(__package__).joinpath("scorer.json").read_bytes()
    return Scorer(*msgspec.json.decode(raw, type=tuple[float, list[Rule]]))
