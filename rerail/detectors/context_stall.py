"""Several steps in a row add next to nothing, and nothing is being changed.

New tokens are counted from the results, since a context grows in a loop too. Where results are not captured, the
growth of `input_tokens` stands in. A small result that is new, and a call that changes something, are no stall.
"""

from __future__ import annotations

from itertools import takewhile

from rerail.detectors import wording
from rerail.detectors.base import Detector, Finding, View
from rerail.detectors.signals.kinship import STALE
from rerail.detectors.signals.purpose import SMALL_TOKENS, is_bare
from rerail.models.state import Attempt


class ContextStall(Detector):
    name = "context_stall"
    types = frozenset({"tool_call", "error"})
    climbs = True

    def check(self, view: View) -> Finding | None:
        kin, options = view.kin, view.settings.context_stall
        assert kin
        floor = options.min_new_tokens

        def meagre(attempt: Attempt) -> bool:
            idle = not (attempt.changed or attempt.excused or attempt.checks)
            return idle and attempt.new_tokens is not None and attempt.new_tokens < floor

        if (
            not (kin.attempt.stalled or (view.suspect and kin.alike))
            or not meagre(kin.attempt)
            or kin.is_patient(options.run_length)
        ):
            return None
        if kin.seeking:
            return None  # item after item missing is for error_loop to judge
        streak = [kin.attempt, *takewhile(meagre, kin.earlier)]
        if len(streak) < options.run_length:
            return None
        if not view.suspect and not _certain(streak, kin.earlier, options.run_length):
            return None
        one_call = kin.attempt.repeat and all(other.key == kin.attempt.key for other in streak)
        if one_call and view.settings.query_loop.action != "off":
            return None
        streak.reverse()
        message = (
            f"Your last {len(streak)} steps ({wording.tools(streak)}) brought almost nothing new and changed nothing. "
            f"{wording.ADVICE}"
        )
        values = {"new_tokens": [attempt.new_tokens for attempt in streak], "min_new_tokens": floor}
        return Finding(message, [attempt.step for attempt in streak], values, [a for a in streak if a.stalled])


def _certain(streak: list[Attempt], earlier: list[Attempt], run_length: int) -> bool:
    """Reading only what was read before, for one step more than `run_length`; with no results to go by, two more."""
    if streak[0].new_share is None:
        return len(streak) >= run_length + 2 and all(attempt.new_share is None for attempt in streak[: run_length + 2])
    if all((attempt.new_tokens or 0) >= SMALL_TOKENS for attempt in streak[:run_length]):
        return True  # the user has raised the floor to take in results of this size
    stale = list(takewhile(lambda a: a.new_share is not None and a.new_share <= STALE, streak))
    before = earlier[len(stale) - 1 :][:8]  # after a change or a failure there, looking again is checking
    return (
        len(stale) > run_length
        and not any(map(is_bare, stale[: run_length + 1]))
        and any(attempt.likeness > 0.2 for attempt in stale)
        and not any(attempt.index and (attempt.changed or attempt.failed) for attempt in before + stale)
        and any(attempt.tool == streak[0].tool for attempt in before)
    )
