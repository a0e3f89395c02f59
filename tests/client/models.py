"""One scripted mind behind each framework's own test model.

A mind takes the conversation as `(role, text)` pairs, and returns an answer or a list of `(tool, args)` calls.
"""

import itertools
from typing import Any

TOKENS = (120, 7)
ids = (f"call-{number}" for number in itertools.count())


def script(*replies):
    left = iter(replies)
    return lambda seen: next(left)


def hand_written(mind):
    def model(messages):
        reply = mind([(message["role"], message.get("content", "")) for message in messages])
        if isinstance(reply, str):
            return {"role": "assistant", "content": reply}
        return {"role": "assistant", "tool": reply[0][0], "args": reply[0][1]}

    return model


def langchain(mind):
    from langchain_core.language_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult

    roles = {"human": "user", "ai": "assistant"}
    usage = {"input_tokens": TOKENS[0], "output_tokens": TOKENS[1], "total_tokens": sum(TOKENS)}

    class Model(GenericFakeChatModel):
        messages: Any = None

        def bind_tools(self, tools, **options):
            return self

        def _generate(self, messages, *args, **options):
            reply = mind([(roles.get(message.type, message.type), message.text) for message in messages])
            text, calls = (reply, []) if isinstance(reply, str) else ("", reply)
            calls = [{"name": tool, "args": args, "id": next(ids)} for tool, args in calls]
            message = AIMessage(text, tool_calls=calls, usage_metadata=usage)
            return ChatResult(generations=[ChatGeneration(message=message)])

    return Model()


def pydantic_ai(mind):
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel
    from pydantic_ai.usage import RequestUsage

    roles = {"user-prompt": "user", "tool-return": "tool", "retry-prompt": "tool"}

    async def respond(messages, info):
        parts = [part for message in messages for part in message.parts]
        reply = mind([(roles.get(part.part_kind, "assistant"), str(getattr(part, "content", ""))) for part in parts])
        made = [TextPart(reply)] if isinstance(reply, str) else [ToolCallPart(*call, next(ids)) for call in reply]
        return ModelResponse(made, usage=RequestUsage(input_tokens=TOKENS[0], output_tokens=TOKENS[1]))

    return FunctionModel(respond)


def openai_agents(mind, turns=60):
    from agents import Usage, set_tracing_disabled
    from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

    set_tracing_disabled(True)

    def pair(item):
        if "output" in item:
            return "tool", item["output"]
        return item.get("role", "assistant"), str(item.get("content", ""))

    def respond(call):
        reply = mind([pair(item) for item in call.input])
        if isinstance(reply, str):
            output = [assistant_message(reply)]
        else:
            output = [function_call(tool, args, call_id=next(ids)) for tool, args in reply]
        return ModelStep(output, Usage(requests=1, input_tokens=TOKENS[0], output_tokens=TOKENS[1]))

    return ScriptedModel([ModelStep.respond(respond) for _ in range(turns)])
