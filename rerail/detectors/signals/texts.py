"""Keys that stand for a name or a call, and masked excerpts of text that are safe to store."""

from __future__ import annotations

from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec
from xxhash import xxh3_64_intdigest, xxh32_intdigest

from rerail.detectors.signals import words
from rerail.masking import mask_text
from rerail.models.state import Attempt
from rerail.models.step import MAX_DEPTH

MASK_MARGIN = 400  # characters masked past the end of an excerpt, so that a credential is known before it is cut

_canonical = msgspec.json.Encoder(order="sorted").encode


def name_key(name: str | int | None) -> int:
    return 0 if name is None else xxh32_intdigest(str(name).encode(errors="replace")) or 1


def call_key(tool: str | None, args: Any) -> int:
    return 0 if args is None else xxh3_64_intdigest(_canonical((tool, args))) or 1


def excerpt(text: str, size: int) -> str:
    return words.cut(mask_text(text[: 2 * size + MASK_MARGIN]), size)


def text_of(args: Any) -> str:
    """What a call's arguments say. A JSON object in a string, as a model writes one, is read as that object."""
    if isinstance(args, str) and args[:1] == "{" and args.count("{") + args.count("[") < MAX_DEPTH:
        with suppress(msgspec.DecodeError, UnicodeError):
            args = msgspec.json.decode(args)
    return words.values_of(args)


def shown_text(attempt: Attempt) -> str:
    return _text_in(attempt.shown) if attempt.whole else attempt.shown


@lru_cache(4096)
def _text_in(args: str) -> str:
    return text_of(msgspec.json.decode(args))
