"""Guard a LangChain or LangGraph agent: `create_agent(model, tools, middleware=[Rerail("researcher")])`."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware.types import (
    AgentMiddleware,
    AgentState,
    ModelRequest,
    ModelResponse,
    PrivateStateAttr,
)
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.runtime import Runtime
from langgraph.types import Command

from rerail.client.client import Client
from rerail.client.inbox import lock
from rerail.client.run import Call
from rerail.client.session import Session
from rerail.client.transport import unique_id
from rerail.errors import RunAborted

IDLE_S = 3600  # LangChain has no hook for an agent that raised or was never resumed, so such sessions are aged out

Outcome = ToolMessage | Command[Any]


class State(AgentState[Any]):
    rerail_run: NotRequired[Annotated[str, PrivateStateAttr]]  # checkpointed, so a resumed graph finds its run


class Rerail(AgentMiddleware[State, Any, Any]):
    """`agent` names the kind of agent. Without a `client`, the `RERAIL_*` variables say where Kafka is."""

    state_schema = State

    def __init__(self, agent: str | None = None, *, client: Client | None = None) -> None:
        self._agent = agent
        self._client = client
        self._sessions: dict[str, tuple[Session, float]] = {}  # least recently used first

    def before_agent(self, state: State, runtime: Runtime[Any]) -> dict[str, Any]:
        session = Session(self._client, self._agent, _prompt(state))
        key = session.run_id or unique_id()
        self._keep(key, session)
        return {"rerail_run": key}

    async def abefore_agent(self, state: State, runtime: Runtime[Any]) -> dict[str, Any]:
        return self.before_agent(state, runtime)

    def after_agent(self, state: State, runtime: Runtime[Any]) -> None:
        self._close(state)

    async def aafter_agent(self, state: State, runtime: Runtime[Any]) -> None:
        self._close(state)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        with self._asking(request.state) as session:
            return _replied(session, handler(_hinted(session, request, session.actor.hints())))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        with self._asking(request.state) as session:
            return _replied(session, await handler(_hinted(session, request, await session.actor.ahints())))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Outcome]) -> Outcome:
        session = self._session(request.state)
        call = session.begin(request.tool_call["name"], request.tool_call["args"])
        if isinstance(call, str):
            return _refusal(request, call)
        with session.calling(call, (GraphBubbleUp,)):
            return self._finish(session, call, request, handler(request))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Outcome]]
    ) -> Outcome:
        session = self._session(request.state)
        call = await session.abegin(request.tool_call["name"], request.tool_call["args"])
        if isinstance(call, str):
            return _refusal(request, call)
        with session.calling(call, (GraphBubbleUp,)):
            return self._finish(session, call, request, await handler(request))

    def _finish(self, session: Session, call: Call, request: ToolCallRequest, outcome: Outcome) -> Outcome:
        if isinstance(outcome, ToolMessage):
            call.finish(outcome.content, is_error=outcome.status == "error")
        elif isinstance(outcome, Command) and outcome.graph == Command.PARENT:  # the agent ends here, with no hook
            session.actor.handoff(str(getattr(outcome.goto, "node", outcome.goto)))
            self._close(request.state, handed_over=True)
        else:
            call.finish(_update(outcome))
        return outcome

    @contextmanager
    def _asking(self, state: Any) -> Iterator[Session]:
        session = self._session(state)
        try:
            yield session
        except RunAborted as error:
            self._close(state, error)
            raise

    def _session(self, state: Any) -> Session:
        """A graph that is resumed in another process opens its run again."""
        key = _key(state)
        kept = self._sessions.get(key)
        session = kept[0] if kept else Session(self._client, self._agent, _prompt(state), run_id=key)
        self._keep(key, session)
        return session

    def _keep(self, key: str, session: Session) -> None:
        now = monotonic()
        with lock:
            self._sessions.pop(key, None)
            self._sessions[key] = session, now
            while self._sessions[oldest := next(iter(self._sessions))][1] < now - IDLE_S:
                del self._sessions[oldest]

    def _close(self, state: Any, error: BaseException | None = None, handed_over: bool = False) -> None:
        with lock:
            kept = self._sessions.pop(_key(state), None)
        if kept:
            kept[0].close(error, handed_over)


def _key(state: Any) -> str:
    """A checkpoint from before the middleware was added has no run, so its thread stands in."""
    return str(state.get("rerail_run") or get_config().get("configurable", {}).get("thread_id") or unique_id())


def _prompt(state: Any) -> str:
    return next((message.text for message in reversed(state["messages"]) if isinstance(message, HumanMessage)), "")


def _hinted(session: Session, request: ModelRequest[Any], hints: list[str]) -> ModelRequest[Any]:
    messages = session.with_hints(request.messages, hints, lambda message: message.id, HumanMessage)
    return request if len(messages) == len(request.messages) else request.override(messages=messages)


def _replied(session: Session, response: ModelResponse[Any]) -> ModelResponse[Any]:
    for message in response.result:
        if isinstance(message, AIMessage):
            usage: Any = message.usage_metadata or {}
            acts = bool(message.tool_calls) and response.structured_response is None
            session.replied(message.text, acts, usage.get("input_tokens"), usage.get("output_tokens"))
    return response


def _refusal(request: ToolCallRequest, text: str) -> ToolMessage:
    return ToolMessage(text, tool_call_id=request.tool_call["id"], name=request.tool_call["name"], status="error")


def _update(outcome: Any) -> Any:
    """What a tool changed in the graph's state, without the ids that differ in every message."""
    update = getattr(outcome, "update", outcome)
    if isinstance(update, dict) and isinstance(messages := update.get("messages"), list):
        return update | {"messages": [getattr(message, "content", message) for message in messages[-1:]]}
    return update
