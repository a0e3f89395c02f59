"""How much of a text the run has seen before.

A text is reduced to hashes of its overlapping 16-byte windows, spaces and punctuation left out, so no language needs
splitting into words. A fixed share of hash values is kept, so a passage gives the same samples wherever it turns up.
The run's sketch is a sorted array of them, each with its age in the low byte, and the oldest go first.
"""

from __future__ import annotations

import string

import numpy as np
from numpy.typing import NDArray

from rerail.models.state import RunState

CAPACITY = 1800  # samples; about 50 KB of long results
WINDOW = 16
SHORT = 800  # bytes. A shorter text is sampled at the fine rate.
LARGE = 16_000  # bytes. A longer text is sampled sparsely.
LONG = 256_000  # bytes. Of a longer text, only the two ends are read.
BYTES_PER_TOKEN = 3.3  # without spaces and punctuation

_FINE = np.uint32(2**32 // 6)
_COARSE = np.uint32(2**32 // 32)
_SPARSE = np.uint32(2**32 // 256)
_HASH = np.uint32(0xFFFFFF00)
_SAME = np.uint32(0x100)
_MIX = np.uint64(0x9E3779B97F4A7C15)
_U4, _U8 = np.dtype("<u4"), np.dtype("<u8")
_AGES = np.arange(256, dtype=_U4)
_LOWER = bytes.maketrans(string.ascii_uppercase.encode(), string.ascii_lowercase.encode())
_DROPPED = (string.punctuation + string.whitespace).encode()


def absorb(state: RunState, text: bytes, actor: int) -> tuple[int, float | None]:
    """Remember the text. Gives its size in tokens, and the share that is new to the actor if it is long enough."""
    scale = 1.0
    if len(text) > LONG:
        scale, text = len(text) / LONG, text[: LONG // 2] + text[-LONG // 2 :]
    data = text.translate(_LOWER, _DROPPED)
    size = len(data)
    tokens = round(size * scale / BYTES_PER_TOKEN)
    if size < 2 * WINDOW:
        return tokens, None

    hashes = np.ndarray(size - 15, _U8, data, 0, 1) + np.ndarray(size - 15, _U8, data, 8, 1)
    hashes *= _MIX
    high = np.ndarray(size - 15, _U4, hashes, 4, 8)
    samples = high[high < (_FINE if size < SHORT else _COARSE if size < LARGE else _SPARSE)]
    total = len(samples)
    if not total:
        return tokens, None
    if actor:
        samples ^= actor & 0xFFFF00  # below the lowest bound, so a sample stays in its class
    samples &= _HASH
    state.seen_age = (state.seen_age + 1) % 256
    stamped = samples | _AGES[state.seen_age]

    share = 1.0
    if state.seen:
        seen = np.frombuffer(state.seen, _U4)
        at = seen.searchsorted(samples)
        known = (seen.take(at, mode="clip") ^ samples) < _SAME
        if hits := int(np.count_nonzero(known)):
            share = 1 - hits / total
            if size < SHORT and 3 <= hits < total:  # it may come from a long text, of which only these were kept
                coarse = known[samples < _COARSE]
                if len(coarse) >= 4:
                    share = min(share, 1 - int(np.count_nonzero(coarse)) / len(coarse))
            merged = np.concatenate((seen, stamped[~known]))
            merged[at[known]] = stamped[known]
            stamped = merged
        else:
            stamped = np.concatenate((seen, stamped))
    if len(stamped) > CAPACITY or state.seen_age % 64 == 0:
        stamped = _youngest(stamped, state.seen_age)
    stamped.sort()
    state.seen = stamped.tobytes()
    return tokens, share


def _youngest(seen: NDArray[np.uint32], now: int) -> NDArray[np.uint32]:
    """Drop what is too old for its age to fit a byte, then whole texts from the oldest, until there is room."""
    seen.sort()
    seen = seen[np.append(True, seen[1:] != seen[:-1])]
    ages = np.uint8(now) - seen.astype(np.uint8)
    filled = np.bincount(ages, minlength=190).cumsum()
    oldest = min(190, max(1, int(filled.searchsorted(CAPACITY * 3 // 4, "right"))))
    kept: NDArray[np.uint32] = seen[ages < oldest][:CAPACITY]
    return kept
