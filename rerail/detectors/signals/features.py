"""The signals that the learned scorer weighs. None names a tool or a phrase, and each is higher in a loop."""

from __future__ import annotations

from math import log1p
from typing import NamedTuple

from rerail.detectors.signals.kinship import Kinship
from rerail.detectors.signals.words import cosine, count, unpack
from rerail.models.state import Attempt

UNKNOWN_RETHOUGHT = 0.4  # about the usual value


class Features(NamedTuple):
    """A number in a name is how many of the latest attempts it covers."""

    likeness: float  # to the closest earlier call
    likeness_3: float
    like_previous: float
    common_words_3: float
    likeness_sum: float
    echo_likeness_sum: float  # of like calls with a like result
    equal_results_8: float
    result_likeness: float  # to the second closest of the last four
    stale: float  # share of the result seen before
    stale_3: float
    few_tokens: float
    few_tokens_3: float
    repeats_3: float
    repeats_6: float
    repeats_12: float
    same_since_change: float
    failure_streak: float
    failures_6: float
    like_failures: float
    few_gains_16: float
    few_changes_16: float
    rethought: float
    not_itemised: float
    old_arguments: float
    same_tool_3: float
    short_arguments: float


def features(kin: Kinship) -> Features:
    """Needs two earlier attempts."""
    attempt, earlier = kin.attempt, kin.earlier
    one, two = earlier[:2]
    latest = [attempt, *earlier[:11]]
    asked, asked_one, asked_two = unpack(attempt.words), unpack(one.words), unpack(two.words)
    gist = unpack(attempt.gist)
    echoing = {other.index for other in kin.echoes}
    repeats = [other.repeat for other in latest]
    failures = [other.failed for other in latest[:8]]
    gains = changes = 0
    for other in earlier[:16]:
        changes += other.changed
        gains += other.changed or (not other.failed and (other.new_share or 0) > 0.5 and other.likeness < 0.6)
    return Features(
        attempt.likeness,
        attempt.likeness + one.likeness + two.likeness,
        cosine(asked, asked_one) * (1 if one.tool == attempt.tool else 0.8),
        count(asked & asked_one & asked_two) / max(1, count(asked), count(asked_one), count(asked_two)),
        sum([likeness for likeness, _ in kin.alike]),
        sum([likeness for likeness, other in kin.alike if other.index in echoing]),
        sum([other.exact == attempt.exact != 0 for other in kin.echoes]),
        sorted([cosine(gist, unpack(other.gist)) for other in earlier[:4]])[-2],
        _stale(attempt),
        _stale(attempt) + _stale(one) + _stale(two),
        -log1p(attempt.new_tokens or 0),
        -log1p(attempt.new_tokens or 0) - log1p(one.new_tokens or 0) - log1p(two.new_tokens or 0),
        sum(repeats[:3]),
        sum(repeats[:6]),
        sum(repeats),
        len(kin.same),
        [*failures, False].index(False),
        sum(failures[:6]),
        sum([other.failed for _, other in kin.alike]) if attempt.failed else 0,
        -gains,
        -changes,
        UNKNOWN_RETHOUGHT if kin.rethought is None else kin.rethought,
        not kin.items,
        1 - kin.fresh_share,
        sum([other.tool == attempt.tool for other in earlier[:3]]),
        -count(asked),
    )


def _stale(attempt: Attempt) -> float:
    return 0.0 if attempt.new_share is None else 1 - attempt.new_share
