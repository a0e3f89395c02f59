"""A learned score of how much an attempt looks like part of a loop."""

from __future__ import annotations

from rerail.detectors.signals.attempts import Kinship


def suspicion(kin: Kinship) -> float:
    return 0.0


def threshold(sensitivity: float) -> float:
    return 1.0
