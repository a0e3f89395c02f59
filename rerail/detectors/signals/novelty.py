"""How much of a text the run has seen before.

A text is reduced to hashes of its overlapping 16-byte windows, spaces and punctuation left out, so no language needs
splitting into words. A fixed share of hash values is kept, so a passage gives the same samples wherever it turns up.
The run's sketch is a sorted array of them, each with its age in the low byte, and the oldest go first.
"""

from __future__ import annotations

import string

import numpy as np

from rerail.models.state import RunState

CAPACITY = 2400  # samples; about 75 KB of long results
WINDOW = 16
SHORT = 800  # bytes. A shorter text is sampled at the fine rate.
LONG = 48_000  # bytes. Of a longer text, only the two ends are read.
BYTES_PER_TOKEN = 3.3  # without spaces and punctuation

_FINE = np.uint32(2**32 // 6)
_COARSE = np.uint32(2**32 // 32)
_AGE = np.uint32(0xFF)
_MIX = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xC2B2AE3D27D4EB4F)
_LOWER = bytes.maketrans(string.ascii_uppercase.encode(), string.ascii_lowercase.encode())
_DROPPED = (string.punctuation + string.whitespace).encode()


def absorb(state: RunState, text: bytes, actor: int) -> tuple[int, float | None]:
    """Remember the text. Gives its size in tokens, and the share that is new to the actor if it is long enough."""
    scale = max(1.0, len(text) / LONG)
    if scale > 1:
        text = text[: LONG // 2] + text[-LONG // 2 :]
    data = text.translate(_LOWER, _DROPPED)
    tokens = round(len(data) * scale / BYTES_PER_TOKEN)
    if len(data) < 2 * WINDOW:
        return tokens, None

    halves = np.ndarray((len(data) - 7,), "<u8", data, strides=(1,))
    hashes = halves[:-8] * _MIX[0]
    hashes += halves[8:] * _MIX[1]
    high = hashes.view("<u4")[1::2]
    samples = high[high < (_FINE if len(data) < SHORT else _COARSE)]
    if not len(samples):
        return tokens, None
    if actor:
        samples ^= np.uint32(actor & 0x7FFFF00)  # below the coarse bound, so it stays in its class
    samples |= _AGE
    samples.sort()

    seen = np.frombuffer(state.seen, "<u4")
    share = 1.0
    if len(seen):
        at = seen.searchsorted(samples, "right")
        at -= 1
        known = (seen[at] | _AGE) == samples
        if hits := np.count_nonzero(known):
            share = 1 - hits / len(samples)
            coarse = int(samples.searchsorted(_COARSE))
            if 4 <= coarse < len(samples):  # a short text may come from a long one, of which only these were kept
                share = min(share, 1 - np.count_nonzero(known[:coarse]) / coarse)
            seen = seen.copy()
            seen[at[known]] = 0

    state.seen_age = (state.seen_age + 1) % 256
    samples -= np.uint32(255 - state.seen_age)
    seen = np.concatenate((seen, samples))
    if len(seen) > CAPACITY or state.seen_age % 64 == 0:
        seen = _youngest(seen, state.seen_age)
    seen.sort()
    state.seen = seen[seen.searchsorted(np.uint32(1)) :].tobytes()
    return tokens, float(share)


def _youngest(seen: np.ndarray, now: int) -> np.ndarray:
    """Drop what is too old for its age to fit a byte, then whole texts from the oldest, until there is room."""
    ages = np.uint8(now) - seen.astype(np.uint8)
    filled = np.bincount(ages, minlength=190).cumsum()
    oldest = min(190, max(1, int(filled.searchsorted(CAPACITY * 7 // 8, "right"))))
    kept: np.ndarray = seen[ages < oldest][:CAPACITY]
    return kept
