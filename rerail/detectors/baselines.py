"""The usual length of each kind of agent's runs."""

from __future__ import annotations

from collections.abc import Iterable

from rerail.models.summary import Baseline

KEPT_LENGTHS = 200  # the latest finished runs of a kind
MAX_KINDS = 10_000


def fit_baseline(lengths: Iterable[int]) -> Baseline:
    """Quantiles, so that a few runaway runs do not move it.

    >>> fit_baseline([8, 9, 10, 11, 12] * 4 + [5000])
    Baseline(runs=21, median=10, high=12)
    """
    ordered = sorted(lengths) or [0]
    return Baseline(len(ordered), ordered[len(ordered) // 2], ordered[(len(ordered) - 1) * 9 // 10])
