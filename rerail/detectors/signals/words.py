"""Sets of words as fixed-size bit masks: small to store, and compared in a few integer operations.

>>> round(cosine(mask_of("Norvik pricing plans"), mask_of("the pricing of Norvik")), 1)
0.8
"""

from __future__ import annotations

import re
import string
from collections.abc import Iterable
from functools import lru_cache, reduce
from math import log, sqrt
from operator import or_
from typing import Any
from zlib import crc32

BITS = 1024
CACHED_WORDS = 100_000
STEM = 6  # letters

_FILLER = frozenset(
    b"""a about after all also am an and any are as at be been but by can could did do does for from had has have how
    i if in into is it its just let ll m me my now of on or our s should so t than that the their them then there these
    they this to us ve was we were what when where which who why will with would you your""".split()
)
_SEPARATORS = (string.punctuation + string.whitespace).encode()
_FOLD = bytes.maketrans(string.ascii_uppercase.encode() + _SEPARATORS, string.ascii_lowercase.encode() + b" " * 38)
# Scripts written without spaces (Thai to Khmer, kana, Han) count each character as a word.
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff]")
_PUNCTUATION = re.compile("[\u00a0-\u00bf\u2000-\u206f\u3000-\u303f\uff00-\uff0f\uff1a-\uff20]")
# How many distinct words it takes, on average, to set this many bits.
_COUNTS = [-BITS * log(1 - min(ones, BITS - 1) / BITS) for ones in range(BITS + 1)]
_SINGLE = [1 << bit for bit in range(BITS)]


class _Bits(dict[bytes, int]):
    def __missing__(self, word: bytes) -> int:
        stem = word[:STEM] if word.isalpha() else word
        bit = 0 if word in _FILLER else _SINGLE[crc32(stem.removesuffix(b"s") or stem) % BITS]
        if len(self) >= CACHED_WORDS:
            self.clear()
        if len(word) <= 40:
            self[word] = bit
        return bit


_bit = _Bits().__getitem__


def split(text: str) -> list[bytes]:
    """The words of a text in any script, in lower case."""
    if not text.isascii():
        text = _UNSPACED.sub(r" \g<0> ", _PUNCTUATION.sub(" ", text.lower()))
    return text.encode(errors="replace").translate(_FOLD).split()


def mask_of(text: str) -> int:
    return join(split(text))


def join(words: Iterable[bytes]) -> int:
    return reduce(or_, filter(None, map(_bit, words)), 0)


def count(mask: int) -> float:
    """About how many distinct words the mask holds."""
    return _COUNTS[mask.bit_count()]


def shared(one: int, other: int) -> float:
    """About how many words two masks have in common, less those that collide by chance."""
    return max(0.0, _COUNTS[one.bit_count()] + _COUNTS[other.bit_count()] - _COUNTS[(one | other).bit_count()])


def cosine(one: int, other: int) -> float:
    both = one & other
    if not both:
        return 0.0
    ones, others = one.bit_count(), other.bit_count()
    a, b = _COUNTS[ones], _COUNTS[others]
    common = a + b - _COUNTS[ones + others - both.bit_count()]
    return common / sqrt(a * b) if common > 0 else 0.0


def pack(mask: int) -> bytes:
    return mask.to_bytes(BITS // 8) if mask else b""


unpack = lru_cache(16_384)(int.from_bytes)


def ends(text: str, size: int) -> str:
    """The text, or its head and tail if it is longer than `size`."""
    return text if len(text) <= size else f"{text[: size // 2]} {text[-size // 2 :]}"


def cut(text: str, size: int) -> str:
    """The start of a text on one line, in at most `size` bytes."""
    return " ".join(text[: 2 * size].split()).encode(errors="replace")[:size].decode(errors="ignore")


def values_of(value: Any) -> str:
    """The text in a JSON value without its keys, which would make any two calls of a tool look alike."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        return " ".join([part if type(part) is str else values_of(part) for part in value.values()])
    return " ".join(map(values_of, value)) if isinstance(value, list | tuple) else str(value)
