"""Why a call that looks repetitive may be fine: it waits, works through a batch, or changes something."""

from __future__ import annotations

from rerail.detectors.signals import outcome, words
from rerail.detectors.signals.kinship import Kinship
from rerail.models.settings import Settings
from rerail.models.state import Attempt, RunState
from rerail.models.step import Step

SHORT = 600  # characters of a result that may be no more than a receipt
BARE_WORDS = 3.5
MAX_PACE_S = 60
PATIENCE = 2  # further looks allowed at something that says it is not done yet


def classify(settings: Settings, state: RunState, step: Step, kin: Kinship, said: str, answer: str) -> None:
    attempt = kin.attempt
    flagged = bool(step.is_error) or step.type == "error"
    attempt.excused = (
        _waits(settings, state, step, kin, said, answer)
        or (kin.moved_on and not flagged)
        or (bool(kin.items) and not flagged and _takes_next_item(kin, answer))
        or settings.tools.exempts(step.tool)
    )
    attempt.changed = not (flagged or attempt.repeat) and _changes(settings, step, kin, answer)
    if not (attempt.changed or attempt.excused or attempt.new_tokens is None):
        meagre = attempt.new_tokens < settings.context_stall.min_new_tokens
        attempt.stalled = meagre and (attempt.new_share is None or attempt.new_share < 0.5 or attempt.failed)


def is_bare(attempt: Attempt) -> bool:
    return words.count(words.unpack(attempt.gist)) < BARE_WORDS


def _waits(settings: Settings, state: RunState, step: Step, kin: Kinship, said: str, answer: str) -> bool:
    """Whether the call is a wait, a look at something after one, or one of the first looks at a pending job."""
    attempt, rested = kin.attempt, state.rested
    state.rested = len(said) < 200 and outcome.declared_wait(f"{step.tool} {said}") >= 2 and not attempt.failed
    if state.rested or settings.tools.polls(step.tool):
        return True
    if attempt.key and not kin.before:
        state.pace += (min(state.gap, MAX_PACE_S) - state.pace) / 2
        return False
    idle = state.gap - (step.duration_ms or 0) / 1000
    if rested or idle >= max(settings.wait_s, 2 * state.pace):  # a slow model is not waiting
        return True
    if not kin.before or not outcome.sounds_pending(answer):
        return False
    if kin.moved_on or state.gap >= settings.wait_s / 8:
        return True
    advanced = any(other.key == attempt.key and other.excused and not other.repeat for other in kin.earlier)
    kin.patience = PATIENCE * (3 if advanced else 1)
    return False


def _takes_next_item(kin: Kinship, answer: str) -> bool:
    """Looking for one thing after another is work, even if none is found or their records are nearly all alike.

    Only a new range of one long text is held to bringing something new.
    """
    attempt = kin.attempt
    if attempt.failed:
        return outcome.sounds_absent(answer)
    if any(other.exact == attempt.exact for other in kin.earlier):
        return False
    ranged = all(sum(map(str.isalpha, item)) <= 1 for item in kin.items)
    return not ranged or len(answer) <= 2 * SHORT or (attempt.new_share or 0) >= 0.04


def _changes(settings: Settings, step: Step, kin: Kinship, answer: str) -> bool:
    """Whether the call altered something: so it says, or so a new call that is merely acknowledged suggests."""
    attempt = kin.attempt
    if step.effect:
        return step.effect == "mutate" or settings.tools.mutates(step.tool)
    if settings.tools.mutates(step.tool):
        return True
    if attempt.failed or not attempt.key:
        return False
    if not attempt.exact:
        return kin.fresh_words >= 0.5
    if kin.before:
        return kin.before.failed
    if len(answer) <= SHORT:
        if kin.items or outcome.sounds_done(answer):
            return True
        if is_bare(attempt):  # as from a command that succeeds in silence, unless it only varies the last, as silent
            varies = kin.alike and kin.alike[0][1] is kin.earlier[0] and kin.earlier[0] in kin.echoes
            return not varies or kin.fresh_share >= 0.4 or kin.fresh_words >= 2.5
    return kin.fresh_words >= 8 and not kin.echoes and (len(answer) <= SHORT or (attempt.new_share or 0) >= 0.3)
