"""One reader for a model's messages, as OpenAI, Anthropic and the tracing conventions spell them."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from rerail.formats.values import Json, first, name, table, tables, text, unpacked

ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "function": "tool"}
CALLS = ("tool_call", "tool_use", "function_call", "custom_tool_call")
RESULTS = ("tool_call_response", "tool_result", "function_call_output", "custom_tool_call_output")


@dataclass
class ToolUse:
    """A call, its result, or both."""

    id: str | None
    tool: str | None
    args: Any = None
    result: Any = None
    is_error: bool | None = None
    answered: bool = False

    def fields(self) -> Json:
        outcome = {"result": self.result, "is_error": self.is_error}
        return {"type": "tool_call", "tool": self.tool, "call_id": self.id, "args": self.args, **outcome}


@dataclass
class Message:
    role: str
    text: str | None = None
    reasoning: str | None = None
    calls: list[ToolUse] = field(default_factory=list)
    results: list[ToolUse] = field(default_factory=list)


def is_message(value: Any) -> bool:
    return (
        isinstance(value, dict) and "run_id" not in value and ("role" in value or value.get("type") in CALLS + RESULTS)
    )


def read_messages(raw: Iterable[Json]) -> list[Message]:
    """Read a conversation. Each call is given the result that answers it."""
    messages = [_message(item) for item in raw]
    waiting: dict[str | None, deque[ToolUse]] = {}
    for message in messages:
        asked: dict[str | None, deque[ToolUse]] = {}
        for call in message.calls:
            asked.setdefault(call.id or call.tool, deque()).append(call)
        waiting |= asked  # some models use the same id in every turn
        for result in message.results:
            key = result.id if result.id in waiting else result.tool
            if result.id is None and key not in waiting:
                key = next(iter(waiting), None)
            if key in waiting:
                call = waiting[key].popleft()
                call.result, call.is_error = result.result, result.is_error
                call.answered = result.answered = True
                if not waiting[key]:
                    del waiting[key]
    return messages


def plain(content: Any) -> Any:
    """The text of a list of text parts; any other content as it is."""
    if isinstance(content, list) and content and all(table(part).get("type") == "text" for part in content):
        return _joined(first(part, "text", "content") for part in content)
    return content


def _message(raw: Json) -> Message:
    role = (text(raw.get("role")) or "").lower()
    role = ROLES.get(role, role)
    content = first(raw, "parts", "content", "contents")
    if raw.get("type") in CALLS:  # an item of OpenAI's Responses API
        return Message("assistant", calls=[_call(raw)])
    parts = tables(content)
    results = [_result(part) for part in parts if part.get("type") in RESULTS]
    if not results and (role == "tool" or raw.get("type") in RESULTS):
        return Message("tool", results=[_result(raw | {"id": None, "content": content})])
    calls = [*tables(raw.get("tool_calls")), *tables([raw.get("function_call")])]
    said = (part for part in parts if part.get("type") in ("text", "input_text", "output_text"))
    thought = (part for part in parts if part.get("type") in ("reasoning", "thinking"))
    return Message(
        role,
        text(content) or _joined(first(part, "text", "content") for part in said),
        text(raw.get("reasoning_content")) or _joined(first(part, "thinking", "content", "text") for part in thought),
        [_call(call) for call in calls or (part for part in parts if part.get("type") in CALLS)],
        results,
    )


def _call(raw: Json) -> ToolUse:
    function = table(first(raw, "function", "custom")) or raw
    args = unpacked(first(function, "arguments", "input", "args"))
    return ToolUse(name(first(raw, "call_id", "id")), name(function.get("name")), None if args == "" else args)


def _result(raw: Json) -> ToolUse:
    return ToolUse(
        name(first(raw, "tool_call_id", "tool_use_id", "call_id", "id")),
        name(raw.get("name")),
        result=plain(first(raw, "response", "result", "output", "content")),
        is_error=True if raw.get("is_error") is True or raw.get("status") == "error" else None,
    )


def _joined(texts: Iterable[Any]) -> str | None:
    return "\n".join(filter(None, map(text, texts))) or None
