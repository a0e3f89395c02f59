"""What one span says, in the attribute names of OpenTelemetry GenAI, OpenInference, OpenLLMetry and Google ADK."""

from __future__ import annotations

from typing import Any, Literal

from rerail.formats.messages import Message, ToolUse, plain, read_messages
from rerail.formats.otlp import STATUS_ERROR, STATUS_OK, Span
from rerail.formats.values import Json, amount, count, first, name, table, tables, text, unpacked

Kind = Literal["model", "tool"]

KINDS: dict[str, Kind] = {
    "chat": "model",
    "generate_content": "model",
    "text_completion": "model",
    "completion": "model",
    "llm": "model",
    "execute_tool": "tool",
    "tool": "tool",
}
KIND_KEYS = ("gen_ai.operation.name", "openinference.span.kind", "llm.request.type", "traceloop.span.kind")
WITHHELD = "__REDACTED__"  # what OpenInference records in place of hidden content
ADK_SUMMARY = "(merged tools)"  # ADK adds this span after parallel calls that have spans of their own
WRAPPERS = {"message", "tool_call", "message_content"}  # OpenInference's levels that hold nothing but the next
MAX_KEY_PARTS = 8


def kind_of(span: Span) -> Kind | None:
    kind = KINDS.get(str(first(span.attributes, *KIND_KEYS)).lower())
    return None if span.attributes.get("gen_ai.tool.name") == ADK_SUMMARY else kind


def named_run(span: Span) -> str | None:
    """The run that the span names, where a run is not simply a trace."""
    named = span.attributes.get("rerail.run_id")
    if named is None and not span.parent_id and kind_of(span):
        named = first(span.attributes, "gen_ai.conversation.id", "session.id")  # each call is a trace of its own
    return name(named)


def agent_name(span: Span) -> str | None:
    return name(first(span.attributes, "gen_ai.agent.name", "agent.name"))


def service_name(span: Span) -> str | None:
    service = name(span.attributes.get("service.name"))
    return None if service and service.startswith("unknown_service") else service


def failed(span: Span) -> bool:
    return span.status == STATUS_ERROR or "error.type" in span.attributes


def failure(span: Span) -> str | None:
    """The error's message. Its type alone would make different failures look the same."""
    return text(span.attributes.get("exception.message")) or text(span.status_message)


def usage(span: Span) -> Json:
    given = span.attributes
    found = {
        "input_tokens": count(
            first(given, "gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
        ),
        "output_tokens": count(
            first(given, "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion")
        ),
        "cost": amount(first(given, "llm.cost.total", "gen_ai.usage.cost")),
    }
    return {key: value for key, value in found.items() if value is not None}


def tool_use(span: Span) -> ToolUse:
    given = span.attributes
    use = ToolUse(
        name(first(given, "gen_ai.tool.call.id", "tool.id", "tool_call.id")),
        name(first(given, "gen_ai.tool.name", "tool.name", "traceloop.entity.name"))
        or name(span.name.removeprefix("execute_tool ")),
        _content(given, "gen_ai.tool.call.arguments", "input.value", "traceloop.entity.input"),
        _content(given, "gen_ai.tool.call.result", "output.value", "traceloop.entity.output"),
        True if failed(span) else False if span.status == STATUS_OK else None,
    )
    # With content capture off, ADK records "{}" as both.
    if use.args is None and (response := given.get("gcp.vertex.agent.tool_response")) not in (None, "{}"):
        use.args, use.result = given.get("gcp.vertex.agent.tool_call_args"), response
    use.args = unpacked(use.args)
    # LangChain's result is a whole ToolMessage, whose ids would make every result look new.
    envelope = table(unpacked(use.result)) if isinstance(use.result, dict) or "tool_call_id" in str(use.result) else {}
    envelope = table(first(envelope, "data", "kwargs")) or envelope
    if "tool_call_id" in envelope and "content" in envelope:
        use.id, use.result = use.id or name(envelope["tool_call_id"]), plain(envelope["content"])
        use.is_error = use.is_error or envelope.get("status") == "error"
    if use.is_error and use.result is None:
        use.result = failure(span)
    return use


def prompt(span: Span) -> list[Message]:
    return _messages(span, "gen_ai.input.messages", ("llm.input_messages.", "gen_ai.prompt."))


def answer(span: Span) -> Message:
    messages = _messages(span, "gen_ai.output.messages", ("llm.output_messages.", "gen_ai.completion."))
    return Message(
        "assistant",
        "\n".join(filter(None, (message.text for message in messages))) or None,
        "\n".join(filter(None, (message.reasoning for message in messages))) or None,
        [call for message in messages for call in message.calls],
    )


def stopped_for_tools(span: Span) -> bool:
    return "tool" in str(first(span.attributes, "gen_ai.response.finish_reasons", "llm.finish_reason"))


def _content(attributes: Json, *keys: str) -> Any:
    value = first(attributes, *keys)
    return None if value in (WITHHELD, "") else value


def _messages(span: Span, key: str, prefixes: tuple[str, ...]) -> list[Message]:
    if whole := span.attributes.get(key):
        return read_messages(tables([unpacked(item) for item in whole] if isinstance(whole, list) else unpacked(whole)))
    tree: Json = {}
    for flat, value in span.attributes.items():
        if flat.startswith(prefixes) and value != WITHHELD:
            *path, leaf = [part for part in flat.split(".", MAX_KEY_PARTS + 2)[2:] if part not in WRAPPERS] or [""]
            node = tree
            for part in path:
                node[part] = node = table(node.get(part))
            node[leaf] = value
    return read_messages(tables(_with_lists(tree, MAX_KEY_PARTS)))


def _with_lists(node: Any, depth: int) -> Any:
    """Turn `{"0": a, "1": b}` into `[a, b]`."""
    if not isinstance(node, dict) or not depth:
        return node
    if all(key.isdecimal() for key in node):
        return [_with_lists(node[key], depth - 1) for key in sorted(node, key=lambda key: (len(key), key))]
    return {key: _with_lists(child, depth - 1) for key, child in node.items()}
