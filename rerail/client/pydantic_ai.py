"""Guard a Pydantic AI agent: `Agent(model, capabilities=[Rerail("researcher")])`."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, field, replace
from typing import TYPE_CHECKING, Any

from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, SkipToolExecution
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse, ToolCallPart, ToolReturn, UserPromptPart

from rerail.client.client import Client
from rerail.client.session import Session

if TYPE_CHECKING:
    from pydantic_ai import AgentRunResult, RunContext, ToolDefinition
    from pydantic_ai.capabilities.abstract import WrapRunHandler, WrapToolExecuteHandler
    from pydantic_ai.models import ModelRequestContext


@dataclass
class Rerail(AbstractCapability[Any]):
    """`agent` names the kind of agent. Without a `client`, the `RERAIL_*` variables say where Kafka is."""

    agent: str | None = None
    _: KW_ONLY
    client: Client | None = None
    _session: Session = field(init=False, repr=False, compare=False)

    async def for_run(self, ctx: RunContext[Any]) -> Rerail:
        return replace(self)

    async def wrap_run(self, ctx: RunContext[Any], *, handler: WrapRunHandler) -> AgentRunResult[Any]:
        parts = [ctx.prompt] if isinstance(ctx.prompt, str) else ctx.prompt or []
        self._session = Session(self.client, self.agent, "\n".join(part for part in parts if isinstance(part, str)))
        try:
            result = await handler()
        except BaseException as error:
            self._session.close(error)
            raise
        self._session.close()
        return result

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        hints, messages = await self._session.actor.ahints(), request_context.messages
        instructions = getattr(messages[-1], "instructions", None) if messages else None

        def make(hint: str) -> ModelMessage:
            return ModelRequest([UserPromptPart(hint)], instructions=instructions)

        request_context.messages = self._session.with_hints(messages, hints, _key, make)
        return request_context

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        outputs = {tool.name for tool in request_context.model_request_parameters.output_tools}
        answers = [call.args_as_json_str() for call in response.tool_calls if call.tool_name in outputs]
        acts, usage = len(response.tool_calls) > len(answers), response.usage
        self._session.replied("".join(answers) or response.text or "", acts, usage.input_tokens, usage.output_tokens)
        return response

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: WrapToolExecuteHandler,
    ) -> Any:
        guarded = await self._session.abegin(call.tool_name, args)
        if isinstance(guarded, str):
            return guarded
        with self._session.calling(guarded, (ApprovalRequired, CallDeferred, SkipToolExecution)):
            result = await handler(args)
        if isinstance(result, ToolReturn):
            guarded.finish([result.return_value, result.content] if result.content else result.return_value)
        else:
            guarded.finish(result)
        return result


def _key(message: ModelMessage) -> object:
    last = message.parts[-1] if message.parts and isinstance(message, ModelRequest) else None
    return getattr(last, "tool_call_id", None) or getattr(last, "timestamp", None)
