"""Guard OpenAI Agents SDK runs: `Rerail("researcher").run(agent, input)` in place of `Runner.run(agent, input)`.

The SDK spreads what rerail needs over run hooks, an input filter and tool guardrails, and has no hook for a run that
fails. So this wraps the runner and sets all three, beside any that the caller passes.
"""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import msgspec
from agents import (
    Agent,
    FunctionTool,
    ModelResponse,
    RunConfig,
    RunContextWrapper,
    RunHooks,
    Runner,
    RunResult,
    RunResultStreaming,
    Tool,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrail,
    ToolInputGuardrailData,
    TResponseInputItem,
    default_tool_error_function,
)
from agents.run import CallModelData, ModelInputData
from agents.tool_context import ToolContext

from rerail.client.client import Client
from rerail.client.run import Call
from rerail.client.session import Session


class Rerail:
    """`agent` names the kind of agent. Without a `client`, the `RERAIL_*` variables say where Kafka is."""

    def __init__(self, agent: str | None = None, *, client: Client | None = None) -> None:
        self._agent = agent
        self._client = client

    async def run(self, starting_agent: Agent[Any], input: Any, **options: Any) -> RunResult:
        with self._guarding(starting_agent, input, options) as session:
            result = await Runner.run(starting_agent, input, **options)
        session.close()
        return result

    def run_sync(self, starting_agent: Agent[Any], input: Any, **options: Any) -> RunResult:
        with self._guarding(starting_agent, input, options) as session:
            result = Runner.run_sync(starting_agent, input, **options)
        session.close()
        return result

    def run_streamed(self, starting_agent: Agent[Any], input: Any, **options: Any) -> RunResultStreaming:
        with self._guarding(starting_agent, input, options) as session:
            result = Runner.run_streamed(starting_agent, input, **options)
        assert result.run_loop_task
        result.run_loop_task.add_done_callback(
            lambda task: session.close(asyncio.CancelledError() if task.cancelled() else task.exception())
        )
        return result

    @contextmanager
    def _guarding(self, agent: Agent[Any], given: Any, options: dict[str, Any]) -> Iterator[Session]:
        config = options.get("run_config") or {}
        config = RunConfig(**config) if isinstance(config, dict) else config
        session = Session(self._client, self._agent, _prompt(given))
        hooks = _Hooks(session, agent, options.get("hooks") or RunHooks(), config)
        options.update(hooks=hooks, run_config=replace(config, call_model_input_filter=hooks.filter))
        try:
            yield session
        except BaseException as error:
            session.close(error)
            raise


class _Hooks(RunHooks[Any]):
    def __init__(self, session: Session, first: Agent[Any], theirs: RunHooks[Any], config: RunConfig) -> None:
        self.session = session
        self.theirs = theirs
        self.their_filter = config.call_model_input_filter
        self.first = first.name, session.actor
        self.current = first.name  # an agent used as a tool inherits the filter but not the hooks; it is one call
        self.calls: dict[str, Call] = {}
        _attach(first)

    def _enter(self, agent: Agent[Any]) -> None:
        self.current, (first, actor) = agent.name, self.first
        self.session.actor = actor if agent.name == first else actor.actor(agent.name)
        _attach(agent)

    async def filter(self, data: CallModelData[Any]) -> ModelInputData:
        filtered = self.their_filter(data) if self.their_filter else data.model_data
        model_data = await filtered if inspect.isawaitable(filtered) else filtered
        if data.agent.name != self.current:
            return model_data
        hints = await self.session.actor.ahints()
        return replace(model_data, input=self.session.with_hints(model_data.input, hints, _key, _from_user))

    async def vet(self, context: ToolContext[Any]) -> str | None:
        if context.tool_call_id in self.calls:  # checked once before an approval and once after
            return None
        call = await self.session.abegin(context.tool_name, _arguments(context))
        if isinstance(call, str):
            return call
        self.calls[context.tool_call_id] = call
        return None

    async def on_agent_start(self, context: Any, agent: Agent[Any]) -> None:
        self._enter(agent)
        await self.theirs.on_agent_start(context, agent)

    async def on_agent_end(self, context: Any, agent: Agent[Any], output: Any) -> None:
        await self.theirs.on_agent_end(context, agent, output)

    async def on_handoff(self, context: RunContextWrapper[Any], from_agent: Agent[Any], to_agent: Agent[Any]) -> None:
        self.session.actor.handoff(to_agent.name)
        _attach(to_agent)  # before its MCP tools are listed
        await self.theirs.on_handoff(context, from_agent, to_agent)

    async def on_llm_start(
        self, context: RunContextWrapper[Any], agent: Agent[Any], system_prompt: str | None, input_items: Any
    ) -> None:
        self._enter(agent)
        await self.theirs.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse) -> None:
        parts = [part for item in response.output if item.type == "message" for part in item.content]
        text = "".join(part.text for part in parts if part.type == "output_text")
        acts = not text or any(item.type == "function_call" for item in response.output)
        self.session.replied(text, acts, response.usage.input_tokens, response.usage.output_tokens)
        await self.theirs.on_llm_end(context, agent, response)

    async def on_tool_start(self, context: RunContextWrapper[Any], agent: Agent[Any], tool: Tool) -> None:
        await self.theirs.on_tool_start(context, agent, tool)

    async def on_tool_end(self, context: RunContextWrapper[Any], agent: Agent[Any], tool: Tool, result: object) -> None:
        if call := self.calls.pop(getattr(context, "tool_call_id", ""), None):
            failed = isinstance(result, str) and result == default_tool_error_function(context, Exception())
            call.finish(result, is_error=failed or None)
        else:  # a shell or computer tool takes no guardrail
            self.session.actor.record(tool.name, _arguments(context), result)
        await self.theirs.on_tool_end(context, agent, tool, result)


async def _guardrail(data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
    """Finds its run through the run's config, and so does nothing when the same tool runs unguarded."""
    config = data.context.run_config
    hooks = getattr(config and config.call_model_input_filter, "__self__", None)
    if isinstance(hooks, _Hooks) and hooks.current == data.agent.name and (refusal := await hooks.vet(data.context)):
        return ToolGuardrailFunctionOutput.reject_content(refusal)
    return ToolGuardrailFunctionOutput.allow()


_GUARDRAIL: ToolInputGuardrail[Any] = ToolInputGuardrail(_guardrail, name="rerail")


def _attach(agent: Agent[Any]) -> None:
    holders: list[Any] = [*(tool for tool in agent.tools if isinstance(tool, FunctionTool)), *agent.mcp_servers]
    for holder in holders:
        if _GUARDRAIL not in (present := getattr(holder, "tool_input_guardrails", None) or []):
            holder.tool_input_guardrails = [*present, _GUARDRAIL]


def _arguments(context: RunContextWrapper[Any]) -> Any:
    text = getattr(context, "tool_arguments", None)
    try:
        return msgspec.json.decode(text) if text else None
    except (ValueError, RecursionError):
        return text


def _prompt(given: Any) -> str:
    if isinstance(given, list):
        given = next((i.get("content") for i in reversed(given) if isinstance(i, dict) and i.get("role") == "user"), "")
    if isinstance(given, list):
        return "\n".join(part.get("text", "") for part in given if isinstance(part, dict))
    return given if isinstance(given, str) else ""


def _key(item: TResponseInputItem) -> object:
    return item.get("call_id") if str(item.get("type")).endswith("_output") else None


def _from_user(hint: str) -> TResponseInputItem:
    return {"role": "user", "content": hint}
