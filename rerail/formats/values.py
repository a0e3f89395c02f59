"""Reading other programs' JSON: a value of the wrong shape is unknown, never a crash."""

from __future__ import annotations

import json
from datetime import UTC, datetime
from typing import Any

from rerail.errors import BadEvent
from rerail.models.step import MAX_NAME, Step, decode_step

Json = dict[str, Any]

# The standard library, unlike msgspec, reads NaN and half a surrogate pair. Python and JavaScript write both, and
# neither should cost a whole document.
decoder = json.JSONDecoder(parse_constant=lambda _: None)
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def parse_json(raw: bytes) -> Any:
    """Read one JSON document, or raise `BadEvent` with the reason."""
    try:
        return decoder.decode(raw.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise BadEvent(unreadable(error)) from None


def unreadable(error: Exception) -> str:
    return f"not {'UTF-8' if isinstance(error, UnicodeError) else 'valid JSON'}: {error}"


def to_step(event: Any) -> Step:
    """Check a parsed event exactly as one from Kafka is checked."""
    try:
        return decode_step(_encode(event).encode(errors="replace"))
    except RecursionError:
        raise BadEvent("the event is nested too deeply") from None


def table(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def tables(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def text(value: Any) -> str | None:
    return value if isinstance(value, str) and value else None


def name(value: Any) -> str | None:
    return text(str(value) if type(value) is int else value[:MAX_NAME] if isinstance(value, str) else None)


def amount(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if 0 <= number <= 2**40 else None


def count(value: Any) -> int | None:
    return None if (number := amount(value)) is None else int(number)


def seconds(value: Any) -> float | None:
    """Unix seconds from an ISO 8601 time, which is in UTC unless it names a zone."""
    try:
        moment = datetime.fromisoformat(value)
    except (TypeError, ValueError):
        return amount(value)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def first(values: Json, *keys: str) -> Any:
    """The value of the first key that has one."""
    for key in keys:
        if (value := values.get(key)) is not None:
            return value
    return None


def unpacked(value: Any) -> Any:
    """The object or list that a JSON string holds; any other value as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            return decoder.decode(value)
        except (ValueError, RecursionError):
            pass
    return value
