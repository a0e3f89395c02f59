"""How an attempt relates to the same actor's earlier ones."""

from __future__ import annotations

from itertools import takewhile

import msgspec

from rerail.detectors.signals import outcome, words
from rerail.detectors.signals.batches import next_item
from rerail.detectors.signals.texts import shown_text
from rerail.detectors.signals.words import cosine, unpack
from rerail.models.state import Attempt, RunState

COMPARED = 8  # of the latest attempts, word by word
ALIKE = 0.5  # word cosine from which two calls are worth comparing
STALE = 0.2  # the share of a result that is new
SAME_RESULT = 0.9  # word cosine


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
    seeking: bool = False  # the item was not there
    templated: bool = False  # it is the previous call about something else, going by plain words alone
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
    if not kin.before and len(said) <= 240:
        for previous in kin.earlier[:4]:
            if previous.tool == attempt.tool:
                kin.items, kin.templated = next_item(attempt, shown_text(previous), said, bool(kin.alike))
                break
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
    gists = cosine(unpack(attempt.gist), unpack(other.gist)) if other.gist else 1.0
    if not attempt.stable:
        plainly_new = len(answer) > 1000 and ((attempt.new_share or 0) > 0.7 or (gists < 0.7 and attempt.new_share))
        attempt.stable = (
            attempt.exact if plainly_new else outcome.stable_key(words.ends(answer, 16_000), attempt.failed)
        )
    if other.stable:
        return attempt.stable == other.stable
    return attempt.repeat and not other.repeat and gists > 0.6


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
