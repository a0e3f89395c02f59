"""Claude Code's HTTP hooks. A session is a run, and the server plays the part of its client.

No answer ever holds `allow`: that would grant a permission which the user has not given.
"""

from __future__ import annotations

import asyncio
import uuid
from time import monotonic, time
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Query, Request, Response
from msgspec import Meta
from starlette.concurrency import run_in_threadpool

from rerail.errors import Unavailable
from rerail.formats.values import Json, amount, to_step
from rerail.models.decision import Decision
from rerail.models.step import MAX_NAME
from rerail.models.summary import RunSummary
from rerail.server.access import Agent
from rerail.server.backend import Backend, Services
from rerail.server.openapi import described
from rerail.server.publisher import record
from rerail.server.wire import answer, read_json
from rerail.streams.store.feed import START

VERDICT_S = 0.5  # the wait for a worker. A hint that misses it goes with the next hook.
PATIENCE_S = 3.0  # the longest that a hook delays Claude Code, whatever is down
KEPT_S = 86400
ASKING = "ask:"  # begins the id of an event that asks whether a call may go ahead
EFFECTS = {
    **dict.fromkeys(("Edit", "MultiEdit", "Write", "NotebookEdit"), "mutate"),
    **dict.fromkeys(("Read", "Glob", "Grep", "WebFetch", "WebSearch"), "read"),
}

router = APIRouter(tags=["agents"])


class Hook(msgspec.Struct):
    """The fields of a hook's input that rerail reads."""

    session_id: Annotated[str, Meta(min_length=1, max_length=MAX_NAME)]
    hook_event_name: str
    agent_id: Annotated[str, Meta(max_length=80)] | None = None
    prompt: str | None = None
    last_assistant_message: str | None = None
    tool_name: str | None = None
    tool_use_id: str | None = None
    tool_input: Any = None
    tool_response: Any = None
    error: Any = None
    is_interrupt: bool | None = None
    duration_ms: Any = None


@router.post("/v1/hooks/claude-code", openapi_extra=described(Hook, dict[str, Any]))
async def claude_code_hook(
    _: Agent,
    request: Request,
    services: Services,
    agent: Annotated[str | None, Query(max_length=MAX_NAME, description="the kind of agent, for its settings")] = None,
) -> Response:
    """Report a hook's event, and answer with what Claude Code should do: `{}` if nothing, or if rerail is down."""
    hook = await read_json(request, Hook)
    try:
        return answer(await asyncio.wait_for(_Session(services, hook, agent).handle(), PATIENCE_S))
    except (Unavailable, TimeoutError):
        return answer({})


class _Session:
    def __init__(self, services: Backend, hook: Hook, agent: str | None) -> None:
        self.services, self.hook, self.run_id = services, hook, hook.session_id
        self.names = {"run_id": hook.session_id, "agent": agent, "actor": hook.agent_id}
        self.call_id = hook.tool_use_id or uuid.uuid4().hex
        self.call = {
            "tool": hook.tool_name,
            "call_id": self.call_id,
            "args": hook.tool_input,
            "effect": EFFECTS.get(hook.tool_name or ""),
        }

    async def handle(self) -> Json:
        match self.hook.hook_event_name:
            case "PreToolUse":
                return await self.before_call()
            case "PostToolUse" | "PostToolUseFailure":
                return await self.after_call()
            case "UserPromptSubmit":
                await self.prompted()
            case "Stop":
                await self.send({"type": "message", "role": "assistant", "content": self.hook.last_assistant_message})
            case "PreCompact":
                await self.send({"type": "compaction"})
            case "SessionEnd":
                await self.send({"type": "run_end"})
        return {}

    async def prompted(self) -> None:
        """An abort stops the work on one prompt. The next prompt starts the run afresh."""
        summary = await self.summary()
        if summary and summary.phase not in ("ended", "aborted"):
            await self.send({"type": "message", "role": "user", "content": self.hook.prompt})
        else:
            ending = [{"type": "run_end", "status": "failed"}] if summary else []
            await self.send(*ending, {"type": "run_start", "goal": self.hook.prompt})
        await self.news()  # hints from before the user spoke are out of date

    async def before_call(self) -> Json:
        summary = await self.summary()
        hold = await self.hold(summary)
        if hold and hold.action == "abort":
            await self.send(*_acks([hold]))
            return _stop(hold) | self.output(permissionDecision="deny", permissionDecisionReason=hold.message)
        asking = ASKING + self.call_id if summary and summary.phase in ("blocked", "paused") else None
        start = {"type": "tool_start", **self.call, "event_id": asking, "reply": True}
        await self.send(start if asking else start | {"args": None, "reply": None})
        decisions = await self.news(asking)
        if block := next((d for d in decisions if asking and d.reply_to == asking and d.action == "block"), None):
            await self.send({"type": "tool_call", **self.call, "event_id": self.call_id, "blocked_by": block.id})
            verdict = {"permissionDecision": "deny", "permissionDecisionReason": block.message}
        elif hold:
            await self.send(*_acks([hold]))
            verdict = {"permissionDecision": "ask", "permissionDecisionReason": hold.message}
        else:
            verdict = {}
        return self.output(**verdict, **await self.context(decisions))

    async def after_call(self) -> Json:
        hook = self.hook
        failed = hook.hook_event_name == "PostToolUseFailure" and not hook.is_interrupt
        outcome = {"result": hook.error if failed else hook.tool_response, "is_error": failed or None}
        asks = {"event_id": self.call_id, "reply": True}
        await self.send({"type": "tool_call", **self.call, **outcome, **asks, "duration_ms": amount(hook.duration_ms)})
        decisions = await self.news(self.call_id)
        hold = await self.hold(await self.summary())
        if hold and hold.action == "abort":
            await self.send(*_acks([hold]))
            return _stop(hold)
        return self.output(**await self.context(decisions))

    def output(self, **fields: str) -> Json:
        return {"hookSpecificOutput": {"hookEventName": self.hook.hook_event_name, **fields}} if fields else {}

    async def send(self, *events: Json) -> None:
        records = await run_in_threadpool(lambda: [record(to_step(self.names | event)) for event in events])
        await self.services.publisher.publish(records, "claude-code")

    async def summary(self) -> RunSummary | None:
        return await run_in_threadpool(self.services.runs.summary, self.run_id)

    async def hold(self, summary: RunSummary | None) -> Decision | None:
        """The pause or abort in force. In shadow mode the summary has that phase, but no such decision was made."""
        if not summary or summary.phase not in ("paused", "aborted"):
            return None
        decisions = await run_in_threadpool(self.services.runs.decisions, self.run_id)
        last = next((d for d in reversed(decisions) if d.action in ("pause", "resume", "abort")), None)
        if not last or last.action == "resume" or (last.ts or 0) < (summary.started or 0):
            return None
        return last if last.action == "abort" or time() < (summary.paused_until or 0) else None

    async def news(self, asked: str | None = None) -> list[Decision]:
        """The decisions since this actor's last hook, after a short wait for the answer to `asked`."""
        key = self.services.key("cursor", f"{self.run_id}\n{self.hook.agent_id}")
        stored = await run_in_threadpool(self.redis, "get", key)
        cursor, deadline = stored.decode() if stored else START, monotonic() + (VERDICT_S if asked else 0)
        decisions: list[Decision] = []
        while page := await self.services.feed.read(self.run_id, cursor, deadline - monotonic()):
            cursor = page[-1][0]
            decisions += (decision for _, decision in page)
            if any(decision.reply_to == asked for decision in decisions):
                break
        if decisions:
            await run_in_threadpool(self.redis, "set", key, cursor, ex=KEPT_S)
        return decisions

    async def context(self, decisions: list[Decision]) -> dict[str, str]:
        """What the model should be told. Of the hooks of parallel calls, the first to claim a hint delivers it."""
        told = [
            decision
            for decision in decisions
            if (
                decision.action in ("hint", "block") and decision.actor == self.hook.agent_id and not _refuses(decision)
            )
            or (decision.action == "resume" and decision.by)
            if await run_in_threadpool(self.redis, "set", self.services.key("told", decision.id), 1, nx=True, ex=KEPT_S)
        ]
        await self.send(*_acks(told))
        return {"additionalContext": "\n".join(decision.message for decision in told)} if told else {}

    def redis(self, command: str, *args: Any, **options: Any) -> Any:
        with self.services.database.client() as client:
            return getattr(client, command)(*args, **options)


def _refuses(decision: Decision) -> bool:
    return str(decision.reply_to).startswith(ASKING)


def _acks(decisions: list[Decision]) -> list[Json]:
    return [{"type": "ack", "decision_id": decision.id} for decision in decisions]


def _stop(abort: Decision) -> Json:
    return {"continue": False, "stopReason": abort.message}
