"""How an attempt relates to the same actor's earlier ones."""

from __future__ import annotations

import re
from itertools import takewhile

import msgspec

from rerail.detectors.signals import outcome, words
from rerail.detectors.signals.texts import shown_text
from rerail.detectors.signals.words import cosine, unpack
from rerail.models.state import Attempt, RunState

COMPARED = 8  # of the latest attempts, word by word
ALIKE = 0.5  # word cosine from which two calls are worth comparing
STALE = 0.2  # the share of a result that is new
SAME_RESULT = 0.9  # word cosine

_NAMES_A_THING = re.compile(r"(?!-)(?:.*?(?:\d|\w[/._@:=]\w)|[A-Z]+$)", re.ASCII)


class Kinship(msgspec.Struct, gc=False):
    """Lists run from the latest attempt back, with one for each turn."""

    attempt: Attempt
    earlier: list[Attempt]
    same: list[Attempt]  # the same call, to the same end, with no change since
    alike: list[tuple[float, Attempt]]  # near calls with their word cosine
    echoes: list[Attempt]  # near calls with the same or nearly the same result
    before: Attempt | None = None  # the same call, whatever came of it
    moved_on: bool = False  # its answer has changed since then
    fresh_words: float = 0.0  # in the arguments
    fresh_share: float = 0.0
    items: tuple[str, ...] = ()  # the ids, names or paths that make it the next item of a batch
    ignored: bool = False  # an exempt call that neither makes a loop nor breaks one
    patience: int = 0  # further repeats to allow, since the answer says that a job is not done yet
    rethought: float | None = None  # how like the previous call's reasoning this one's is

    def since_change(self) -> list[Attempt]:
        return list(takewhile(lambda other: not other.changed, self.earlier))

    def stale_in_a_row(self, calls: int) -> bool:
        """Whether this many short, like calls in a row got results, however large, that were nearly all seen before."""
        alike = [other for _, other in self.alike[: calls - 1]]
        if len(alike) < calls - 1 or alike != self.earlier[: calls - 1]:
            return False
        if any(other.changed and other.index for other in self.earlier[:COMPARED]):
            return False  # looking again after a change is checking
        return all(
            a.whole and a.new_share is not None and a.new_share <= STALE and not (a.failed or a.excused)
            for a in (self.attempt, *alike)
        )

    def rereads(self, calls: int, floor: int) -> bool:
        """Whether this many calls in a row to one tool got large results that were nearly all seen before."""
        latest = [self.attempt, *self.earlier[: calls - 1]]
        return (
            len(latest) == calls
            and all(
                a.tool == self.attempt.tool
                and 0 < (a.new_share or 0) <= STALE
                and not (a.failed or a.excused or a.changed)
                for a in latest
            )
            and any((a.new_tokens or 0) >= floor for a in latest)
        )

    def is_patient(self, run_length: int) -> bool:
        return bool(self.patience) and len(self.same) + 1 < run_length + self.patience


def relate(state: RunState, attempt: Attempt, said: str, asked: int, answer: str, answered: int) -> Kinship:
    """`asked` and `answered` are the words of the call's text, `said`, and of its result, `answer`."""
    kin = Kinship(attempt, [], [], [], [])
    _search(state, kin, answer)
    _compare(kin, asked, answered)
    if kin.earlier and not kin.before and len(said) <= 240:
        swapped = _swapped(kin, said)
        kin.items = swapped if _fills_a_slot(swapped, said, attempt) else tuple(filter(_NAMES_A_THING.match, swapped))
    return kin


def _search(state: RunState, kin: Kinship, answer: str) -> None:
    attempt, earlier = kin.attempt, kin.earlier
    key, actor, turn, horizon = attempt.key or None, attempt.actor, attempt.turn, state.horizon
    unchanged = True
    for other in reversed(state.attempts):
        if other.index < horizon:
            break
        if other.key == key and other.actor == actor and not (other.turn and other.turn == attempt.turn):
            if _same_end(attempt, other, answer):
                attempt.repeat = True
                if other.stable and other.exact != attempt.exact and kin.before is None:
                    other.changed = other.changed and not other.shows  # what differed then was noise too
                if unchanged and not (kin.same and other.turn and other.turn == kin.same[-1].turn):
                    kin.same.append(other)
            elif kin.before is None:
                kin.moved_on = bool(attempt.exact and (other.stable or other.repeat))
            kin.before = kin.before or other
        elif other.changed:
            unchanged = False
        if other.actor == actor and not (turn and other.turn == turn):
            turn = other.turn
            earlier.append(other)


def _same_end(attempt: Attempt, other: Attempt, answer: str) -> bool:
    """The stable key costs too much to take of every result, so a call has one only from its second time on."""
    if not attempt.exact or not other.exact:
        return False
    if other.exact == attempt.exact:
        attempt.stable = attempt.stable or other.stable
        return True
    if not attempt.stable:
        plainly_new = len(answer) > 1000 and (attempt.new_share or 0) > 0.7
        attempt.stable = (
            attempt.exact if plainly_new else outcome.stable_key(words.ends(answer, 16_000), attempt.failed)
        )
    if other.stable:
        return attempt.stable == other.stable
    return attempt.repeat and not other.repeat and cosine(unpack(attempt.gist), unpack(other.gist)) > 0.6


def _compare(kin: Kinship, asked: int, answered: int) -> None:
    attempt, known = kin.attempt, 0
    for other in kin.earlier[:COMPARED]:
        theirs = unpack(other.words)
        known |= theirs
        if other.key == attempt.key != 0:
            likeness = 1.0
        else:
            likeness = cosine(asked, theirs) if other.tool == attempt.tool else 0.8 * cosine(asked, theirs)
        if likeness >= ALIKE:
            kin.alike.append((likeness, other))
        if likeness > attempt.likeness:
            attempt.likeness = likeness
        if not attempt.exact:
            continue
        if other.exact == attempt.exact or (
            other.failed == attempt.failed
            and (attempt.failed or (likeness >= ALIKE and (attempt.new_share or 0) < 0.7))
            and cosine(answered & (unquoted := ~(asked | theirs)), unpack(other.gist) & unquoted) >= SAME_RESULT
        ):
            kin.echoes.append(other)
    if asked:
        size = words.count(asked)
        kin.fresh_words = size - words.shared(asked, known)
        kin.fresh_share = kin.fresh_words / size


def _fills_a_slot(swapped: tuple[str, ...], said: str, attempt: Attempt) -> bool:
    """A plain word names a thing too, if it is a named argument all by itself, or the one operand of a command."""
    if len(swapped) != 1 or not swapped[0].isalpha() or not (swapped[0].isascii() or len(swapped[0]) <= 4):
        return False
    return (attempt.whole and f':"{swapped[0]}"' in attempt.shown) or (" -" in said and len(said.split()) <= 5)


def _swapped(kin: Kinship, said: str) -> tuple[str, ...]:
    """The new words, if the call is the tool's previous one with at most three words swapped."""
    for previous in kin.earlier[:4]:
        if previous.tool == kin.attempt.tool:
            before, now = shown_text(previous).split(), said.split()
            if len(before) != len(now):
                break
            swapped = [new for old, new in zip(before, now, strict=True) if old != new]
            if len(swapped) > 3 or (len(swapped) > 1 and not kin.alike):
                break
            return tuple(swapped)
    return ()
