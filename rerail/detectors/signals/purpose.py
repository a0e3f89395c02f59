"""Why a call that looks repetitive may be fine: it waits, checks, works through a batch, or changes something."""

from __future__ import annotations

from rerail.detectors.signals import outcome, words
from rerail.detectors.signals.kinship import Kinship
from rerail.models.settings import Settings
from rerail.models.state import Attempt, RunState
from rerail.models.step import Step

SHORT = 600  # characters of a result that may be no more than a receipt
SMALL_TOKENS = 100  # a result under this size that is mostly new is the whole answer, not a trickle
BARE_WORDS = 3.5
MAX_PACE_S = 60
PATIENCE = 2  # further looks allowed at something that says it is not done yet


def classify(settings: Settings, state: RunState, step: Step, kin: Kinship, said: str, answer: str) -> None:
    attempt = kin.attempt
    flagged = bool(step.is_error) or step.type == "error"
    kin.seeking = bool(kin.items) and attempt.failed and outcome.sounds_absent(answer, kin.items)
    attempt.excused = (
        _waits(settings, state, step, kin, said, answer)
        or (kin.moved_on and not flagged)
        or (bool(kin.items) and not flagged and _takes_next_item(kin, answer))
        or (kin.templated and not attempt.failed and not kin.echoes and (attempt.new_share or 0) >= 0.15)
    )
    if not attempt.repeat:
        attempt.shows = _shows_change(kin)
        attempt.changed = attempt.shows or (not flagged and _makes_change(settings, step, kin, answer))
    attempt.checks = attempt.repeat and not kin.same and not attempt.failed
    if attempt.changed or attempt.excused or attempt.checks or attempt.new_tokens is None:
        return
    if attempt.new_tokens < settings.context_stall.min_new_tokens:
        whole_answer = attempt.new_tokens < SMALL_TOKENS and (attempt.new_share or 0) >= 0.5
        attempt.stalled = attempt.failed or not whole_answer


def is_bare(attempt: Attempt) -> bool:
    return words.count(words.unpack(attempt.gist)) < BARE_WORDS


def _waits(settings: Settings, state: RunState, step: Step, kin: Kinship, said: str, answer: str) -> bool:
    """Whether the call is a wait, or was last made before one. Grants patience to a look at a pending job."""
    attempt, before = kin.attempt, kin.before
    if outcome.declared_wait(attempt.tool, said) >= settings.wait_s / 6:
        state.waited = attempt.index + 1
        return True
    if settings.tools.polling and settings.tools.polls(step.tool):
        return True
    if attempt.key and not before:
        state.pace += (min(state.gap, MAX_PACE_S) - state.pace) / 2
        return False
    # A slow model or tool is not waiting, and after a failure it takes more to believe that it is.
    idle = state.gap - (step.duration_ms or 0) / 1000
    pending = before is not None and outcome.sounds_pending(answer)
    if idle >= max(settings.wait_s * (3 if attempt.failed else 1), 2 * state.pace):
        state.waited = attempt.index
    if pending and state.gap >= settings.wait_s / 8:
        state.waited = attempt.index
    if state.waited > (before.index if before else max(0, attempt.index - 1)):
        return True
    if pending:
        advanced = any(other.key == attempt.key and other.changed and other.excused for other in kin.earlier)
        kin.patience = PATIENCE * (3 if advanced else 1)
    return False


def _takes_next_item(kin: Kinship, answer: str) -> bool:
    """Looking for one thing after another is work, even if none is found or their records are nearly all alike.

    Only a new range of one long text is held to bringing something new.
    """
    attempt = kin.attempt
    if attempt.failed:
        return kin.seeking
    if any(other.exact == attempt.exact for other in kin.earlier):
        return False
    ranged = all(sum(map(str.isalpha, item)) <= 1 for item in kin.items)
    return not ranged or len(answer) <= 2 * SHORT or (attempt.new_share or 0) >= 0.04


def _shows_change(kin: Kinship) -> bool:
    """The same call has another answer, or another error, so something was changed, by whatever call."""
    attempt, before = kin.attempt, kin.before
    if not (before and before.exact and attempt.exact):
        return False
    return not attempt.failed or (before.failed and before not in kin.echoes)


def _makes_change(settings: Settings, step: Step, kin: Kinship, answer: str) -> bool:
    """Whether the call altered something: so it says, or so a new call that is merely acknowledged suggests."""
    attempt = kin.attempt
    if step.effect == "mutate" or (settings.tools.mutating and settings.tools.mutates(step.tool)):
        return True
    if step.effect or attempt.failed or not attempt.key:
        return False
    if not attempt.exact:
        return kin.fresh_words >= 0.5
    if len(answer) <= SHORT:
        if kin.items or outcome.sounds_done(answer):
            return True
        if is_bare(attempt):  # as from a command that succeeds in silence, unless it only varies the last, as silent
            varies = kin.alike and kin.alike[0][1] is kin.earlier[0] and kin.earlier[0] in kin.echoes
            return not varies or kin.fresh_share >= 0.4 or kin.fresh_words >= 2.5
    if kin.fresh_words >= 8 and not kin.echoes and (len(answer) <= SHORT or (attempt.new_share or 0) >= 0.3):
        return True
    # An editor or a form shows the familiar page again, with what was just written in it.
    switched = bool(kin.earlier) and kin.earlier[0].tool != attempt.tool and (attempt.new_share or 0) < 0.5
    echoed = [other.exact for other in kin.echoes]
    if switched and isinstance(step.args, dict) and len(step.args) > 1 and attempt.exact not in echoed:
        written = list(step.args.values())[-1]
        return isinstance(written, str) and len(written) > 2 and written.strip()[:60].partition("\n")[0] in answer
    return False
