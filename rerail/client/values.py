"""Turn whatever a tool takes or returns into masked JSON of bounded size. Nothing here raises."""

from __future__ import annotations

import dataclasses
import functools
import heapq
import io
import math
import re
import weakref
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from enum import Enum
from itertools import count, islice
from typing import Any
from zlib import crc32

import msgspec

from rerail.masking import mask, mask_text
from rerail.models.step import MAX_NAME

MAX_CHARS = 32_000  # of one text, or of the JSON of one value
MAX_READ = 8_000_000  # characters of one value that are looked at
MAX_ITEMS = 100_000
MAX_DEPTH = 32
READABLE_CHARS = 100  # a result with less text than this for each unreadable object in it is mostly unseen
SKIPPED = "…"

_encode = msgspec.json.Encoder().encode
_PIECE = re.compile(r"[^\n,]{1,200}[\n,]?")
_serials = count(1)
_labels: dict[int, tuple[str, object]] = {}  # by address, each with the weak reference that will remove it


def arguments(value: Any) -> Any:
    """A call without arguments has known arguments: `{}`."""
    return {} if value is None else _sendable(value)


def result(value: Any) -> Any:
    """`None` is a known result, sent as "null". One that shows little or nothing of its content is unknown."""
    if value is None:
        return "null"
    return _sendable(value, opaque_is_unknown=True)


def text(value: Any) -> str:
    sendable = "" if value is None else _sendable(value)
    return sendable if isinstance(sendable, str) else _encode(sendable).decode()


def name(value: Any) -> str | None:
    return None if value is None else _utf8(str(value)[:MAX_NAME])


def actor(value: Any) -> str:
    """A name in the form in which decisions will carry it."""
    return " ".join(str(value).split()).encode(errors="replace")[:64].decode(errors="ignore").strip() or "agent"


def amount(value: Any) -> float | None:
    """A count or cost, if it is a usable one."""
    try:
        return float(value) if 0 <= value < 2**40 else None
    except (TypeError, ValueError, ArithmeticError):
        return None


def _sendable(value: Any, opaque_is_unknown: bool = False) -> Any:
    if type(value) is str and len(value) <= MAX_READ:
        return _cut(mask_text(_utf8(value)), MAX_CHARS)
    try:
        copier = _Copier()
        plain = copier.copy(value)
        if opaque_is_unknown and MAX_READ - copier.chars < copier.opaque * READABLE_CHARS:
            return None
        return _fit(mask(plain))
    except Exception:  # the object's own code failed, or another thread changed it meanwhile
        return None


def _utf8(value: str) -> str:
    return value if value.isascii() else value.encode("utf-8", "replace").decode()


def _label(value: object) -> str:
    """Stands for an unreadable object while it lives. Its address would not do: the next object often gets the same."""
    address = id(value)
    if known := _labels.get(address):
        return known[0]
    label = f"<{type(value).__name__} {next(_serials)}>"
    with suppress(TypeError):  # its end cannot be seen, so it is never taken for the same one
        _labels[address] = label, weakref.ref(value, functools.partial(_labels.pop, address))
    return label


class _Copier:
    """One walk over a value, within limits of depth, items and text."""

    def __init__(self) -> None:
        self.items = MAX_ITEMS
        self.chars = MAX_READ
        self.opaque = 0
        self.above: list[int] = []

    def copy(self, value: Any) -> Any:
        self.items -= 1
        kind = type(value)
        if kind is str:
            return self._string(value)
        if value is None or kind is bool:
            return value
        if kind is int:
            return value if value.bit_length() < 1000 else self._string(hex(value))
        if kind is float:
            return value if math.isfinite(value) else str(value)
        if len(self.above) >= MAX_DEPTH or self.items < 0 or id(value) in self.above:
            return SKIPPED
        self.above.append(id(value))
        try:
            return self._container(value)
        finally:
            self.above.pop()

    def _child(self, value: Any) -> Any:
        if type(value) is str and len(value) <= self.chars and value.isascii():  # by far the commonest case
            self.chars -= len(value)
            self.items -= 1
            return value
        return self.copy(value)

    def _string(self, value: str) -> str:
        room, self.chars = self.chars, max(self.chars - len(value), 0)
        if len(value) <= room:
            return _utf8(value)
        read = mask_text(_utf8(value[:room]))[:-1000]  # the end may hold half a credential
        return f"{read}{SKIPPED} of {len(value)} characters"

    def _container(self, value: Any) -> Any:
        if type(value) is dict or isinstance(value, Mapping):
            pairs = islice(value.items(), max(self.items, 0))
            return {str(self._child(key)): self._child(child) for key, child in pairs}
        if type(value) is list or isinstance(value, list | tuple | deque):
            return [self._child(child) for child in islice(value, max(self.items, 0))]
        if isinstance(value, set | frozenset):
            return sorted(self._container(list(value)), key=str)
        return self._object(value)

    def _object(self, value: Any) -> Any:
        if isinstance(value, bytes | bytearray | memoryview):
            return self._string(bytes(value[: MAX_READ + 1]).decode("utf-8", "backslashreplace"))
        if isinstance(value, Enum):
            return self.copy(value.value)
        if isinstance(value, BaseException):
            return self._string(f"{type(value).__name__}: {value}")
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return self._container({field.name: getattr(value, field.name) for field in dataclasses.fields(value)})
        if hasattr(type(value), "model_dump"):
            return self.copy(value.model_dump())
        for method in ("to_dict", "tolist"):  # pandas and NumPy, whose text leaves parts out
            if hasattr(type(value), method):
                too_large = hasattr(value, "shape") and math.prod(value.shape) > MAX_ITEMS
                return self._unreadable(value) if too_large else self.copy(getattr(value, method)())
        shown = str(value)
        if isinstance(value, str) or not (shown.startswith("<") and shown == repr(value)):
            return self._string(str.__str__(shown))
        fields = getattr(value, "__dict__", None)
        if fields and not isinstance(value, io.IOBase) and not any(field.startswith("_") for field in fields):
            return self._container(fields)
        return self._unreadable(value)

    def _unreadable(self, value: object) -> str:
        self.opaque += 1
        return _label(value)


def _fit(value: Any) -> Any:
    """An oversized value becomes cut text. A table of a few fields, such as most arguments, stays a table."""
    if isinstance(value, str):
        return _cut(value, MAX_CHARS)
    encoded = _encode(value)
    if len(encoded) <= MAX_CHARS:
        return value
    if isinstance(value, dict) and len(value) <= 16 and all(len(key) <= MAX_NAME for key in value):
        texts = {key: child if isinstance(child, str) else _encode(child).decode() for key, child in value.items()}
        large = [key for key in value if len(texts[key]) > MAX_CHARS // 32]
        return value | {key: _cut(texts[key], MAX_CHARS // 2 // len(large)) for key in large}
    return _cut(encoded.decode(), MAX_CHARS)


def _cut(whole: str, limit: int) -> str:
    """Keep both ends, a checksum, and a sample of the middle.

    The sample is the pieces with the lowest hashes, so it depends on content and not on position: the same page with a
    longer date gives the same sample, and another page behind the same header and footer gives another.
    """
    if len(whole) <= limit:
        return whole
    head, tail = limit * 3 // 8, limit // 4
    pieces = dict.fromkeys(_PIECE.findall(whole, head, len(whole) - tail))
    room, chosen = limit - head - tail - 60, set()
    for piece in heapq.nsmallest(room // 10, pieces, key=lambda piece: crc32(piece.encode())):
        room -= len(piece)
        if room < 0:
            break
        chosen.add(piece)
    middle = "".join(piece for piece in pieces if piece in chosen)
    note = f"\n[cut from {len(whole)} characters, crc{crc32(whole.encode())}]\n"
    return f"{whole[:head]}{note}{middle}\n{whole[-tail:]}"
