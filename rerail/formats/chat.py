"""A conversation in OpenAI's chat format, as one run."""

from __future__ import annotations

from collections.abc import Iterator

from rerail.formats.messages import is_message, read_messages
from rerail.formats.values import Json, tables


def find_messages(document: Json) -> list[Json]:
    """The conversation under `messages`, or else under any other top-level key."""
    for value in (document.get("messages"), *document.values()):
        if any(map(is_message, messages := tables(value))):
            return messages
    return []


def chat_events(raw: list[Json]) -> Iterator[Json]:
    messages = read_messages(raw)
    opening = next((message for message in messages if message.role == "user" and message.text), None)
    yield {"type": "run_start", "goal": opening and opening.text}
    turn, asking = 0, False
    for message in messages:
        turn += not (asking and message.calls)  # the Responses API gives each parallel call an item of its own
        asking = bool(message.calls)
        # A result whose call was cut from the history still happened.
        yield from (result.fields() for result in message.results if not result.answered)
        if message.role == "assistant":
            thoughts = [message.reasoning, message.text if message.calls else None]
            if thought := "\n".join(filter(None, thoughts)):
                yield {"type": "thought", "content": thought, "turn": turn}
            yield from (call.fields() | {"turn": turn} for call in message.calls)
        if message.role in ("user", "assistant") and message.text and not message.calls and message is not opening:
            yield {"type": "message", "role": message.role, "content": message.text}
    yield {"type": "run_end"}
