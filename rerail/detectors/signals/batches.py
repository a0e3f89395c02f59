"""Whether a call is the next of a batch: the tool's previous call, about another thing."""

from __future__ import annotations

import re

from rerail.models.state import Attempt

MAX_SWAPPED = 3

_NAMES_A_THING = re.compile(r"(?!-)(?:.*?(?:\d|\w[/._@:=]\w)|[A-Z]+$)", re.ASCII)


def next_item(attempt: Attempt, previous: str, said: str, alike: bool) -> tuple[tuple[str, ...], bool]:
    """The new ids, numbers or paths, if they are all that differs; else whether other names or one word is."""
    before, now = previous.split(), said.split()
    if len(before) == len(now):
        swapped = tuple([new for old, new in zip(before, now, strict=True) if old != new])
        if len(swapped) == 1 and _fills_a_slot(swapped[0], said, attempt):
            return swapped, False
        if len(swapped) <= (MAX_SWAPPED if alike else 1):
            if items := tuple(filter(_NAMES_A_THING.match, swapped)):
                return items, False
            if len(swapped) == 1 and swapped[0] != now[-1]:  # a new last word is how a search is usually reworded
                return (), True
    if not alike:
        return (), False
    added, dropped = set(now) - set(before), set(before) - set(now)
    return (), bool(added and dropped) and all(word[0].isupper() for word in added | dropped)


def _fills_a_slot(word: str, said: str, attempt: Attempt) -> bool:
    """A plain word names a thing too, if it is a named argument all by itself, or the one operand of a command."""
    if not word.isalpha() or not (word.isascii() or len(word) <= 4):
        return False
    return (attempt.whole and f':"{word}"' in attempt.shown) or (" -" in said and len(said.split()) <= 5)
