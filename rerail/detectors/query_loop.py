"""Identical, reworded and cyclic calls that bring nothing new.

Similarity alone would flag paging and one-query-per-quarter, so a loop is a similar attempt, with an outcome seen
before, and with no change made in between. The same call to the same end with nothing gained since, and a cycle gone
round twice, are certain. Anything looser also needs the learned scorer to agree.
"""

from __future__ import annotations

from rerail.detectors import wording
from rerail.detectors.base import Detector, Finding, View
from rerail.detectors.signals.kinship import ALIKE, Kinship
from rerail.detectors.signals.rewording import similarity
from rerail.detectors.wording import ADVICE
from rerail.models.state import Attempt

TERSE = 64  # characters


class QueryLoop(Detector):
    name = "query_loop"
    types = frozenset({"tool_call"})
    climbs = True

    def check(self, view: View) -> Finding | None:
        kin, options = view.kin, view.settings.query_loop
        assert kin
        if not options.require_nothing_new and not view.settings.tools.exempts(view.step.tool):
            in_a_row = kin.earlier[: options.run_length - 1]
            if found := _reworded(view, kin, [other for other in in_a_row if other.tool == kin.attempt.tool]):
                return found
        if kin.attempt.excused or kin.attempt.changed or kin.is_patient(options.run_length):
            return None
        if kin.same and (found := _cycle(kin, options.run_length) or _identical(view, kin)):
            return found
        if kin.attempt.checks or kin.seeking:
            return None
        if kin.rereads(options.run_length + 1, view.settings.context_stall.min_new_tokens):
            loop = [*reversed(kin.earlier[: options.run_length]), kin.attempt]
            message = f"Your last {len(loop)} calls to {kin.attempt.tool} returned what you had already. {ADVICE}"
            return _finding(message, loop, kind="same results", calls=len(loop))
        if not view.suspect and not kin.stale_in_a_row(options.run_length):
            return None
        reach = kin.earlier[: len(kin.since_change()) + 1][-1].index if kin.earlier else 0
        alike = [other for _, other in kin.alike if other.index >= reach and not other.excused]
        return None if _gained_between(view, kin, alike) else _reworded(view, kin, alike)


def _gained_between(view: View, kin: Kinship, repeats: list[Attempt]) -> bool:
    """Whether other calls brought plenty between the repeats, as when a plan is reread before each task."""
    repeats = repeats[: view.settings.query_loop.run_length - 1]
    if not repeats:
        return False
    floor = view.settings.context_stall.min_new_tokens
    between = (other for other in kin.earlier if other.index > repeats[-1].index and other not in repeats)
    return sum((other.new_tokens or 0) >= floor and not other.failed for other in between) >= len(repeats)


def _identical(view: View, kin: Kinship) -> Finding | None:
    needed = view.settings.query_loop.run_length - 1
    same = [other for other in kin.same if not other.excused]
    if len(same) < needed or _gained_between(view, kin, same):
        return None
    between = (other for other in kin.earlier if other.index > same[needed - 1].index)
    if not view.suspect and not all(other.repeat or other.stalled for other in between):
        return None
    loop = [*reversed(same), kin.attempt]
    message = f"You have called {wording.quote(kin.attempt)} {len(loop)} times and got the same result. {ADVICE}"
    finding = _finding(message, loop, kind="identical", calls=len(loop))
    if kin.attempt.exact != same[0].exact and not kin.attempt.failed and len(str(view.step.result)) <= TERSE:
        finding.action = "hint"  # the time or id that differs may be the very answer, and a blocked poll cannot show it
    return finding


def _cycle(kin: Kinship, run_length: int) -> Finding | None:
    """A short cycle must go round `run_length` times less one call, a longer one once less."""
    history = [kin.attempt, *kin.earlier]
    period = next((at for at, other in enumerate(history) if other is kin.same[0]), 0)
    if period < 2:
        return None
    needed = period * (run_length - 2) + (period < 3)
    repeated = 0
    for later, before in zip(history, history[period:], strict=False):
        if later.key != before.key or not later.repeat or later.excused:
            break
        repeated += 1
    if repeated < max(needed, period):
        return None
    loop = history[: repeated + period][::-1]
    message = f"You are going round a cycle of {period} calls ({wording.tools(loop)}) with the same results. {ADVICE}"
    return _finding(message, loop, kind="cycle", period=period, rounds=round(len(loop) / period, 1))


def _reworded(view: View, kin: Kinship, candidates: list[Attempt]) -> Finding | None:
    """Each call must be like the next one in the loop, so a search may wander as it is reworded."""
    options = view.settings.query_loop
    if len(candidates) < options.run_length - 1:
        return None
    # Once an agent is known to be stuck, calls that share their words are the same loop: no need to ask the model.
    enough = min(ALIKE, options.similarity) if view.suspect and kin.attempt.actor in view.state.ladders else None
    loop, lowest = [kin.attempt], 1.0
    for other in candidates[: options.run_length]:
        cosine = similarity(loop[0], other, view.embedder, enough or options.similarity)
        if cosine >= (enough or options.similarity):
            loop.insert(0, other)
            lowest = min(lowest, cosine)
            if len(loop) == options.run_length:
                message = f"You have made {len(loop)} calls much like {wording.quote(kin.attempt)}. {ADVICE}"
                return _finding(message, loop, kind="reworded", calls=len(loop), similarity=round(lowest, 2))
    return None


def _finding(message: str, loop: list[Attempt], **values: object) -> Finding:
    return Finding(message, [attempt.step for attempt in loop], values | {"new_tokens": loop[-1].new_tokens}, loop)
