"""One run of an agent: report what it does, and apply what rerail decides."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable
from contextvars import ContextVar
from time import monotonic, time
from types import TracebackType
from typing import Any, Self, TypeVar, get_args, overload

from rerail.client import values
from rerail.client.inbox import lock
from rerail.client.tools import guarded
from rerail.client.transport import Transport, unique_id
from rerail.client.waiting import Waits, await_, wait
from rerail.errors import BadSettings, RunAborted
from rerail.models.decision import Decision
from rerail.models.step import Effect, EventType, Status, Step

ASK_S = 0.5  # the wait for a verdict on a call to a blocked tool
GREETING_S = 2.0  # the wait, once, for what an earlier process left standing; connecting is part of it
PREFIX = "[rerail] "

pause_log = logging.getLogger("rerail.pauses")

F = TypeVar("F", bound=Callable[..., Any])

entered: ContextVar[Run | None] = ContextVar("rerail_run", default=None)  # framework agents started inside join it


class Shared:
    """What a run's actors have in common."""

    def __init__(
        self, transport: Transport, run_id: str, agent: str | None, wait_s: float, off: bool, owner: object
    ) -> None:
        self.owner = owner  # a client disconnects when nothing refers to it
        self.transport = transport
        self.inbox = transport.open(run_id)
        self.agent = agent
        self.wait_s = wait_s
        self.off = off
        self.ended = False
        self.main_listens = False
        self.latest: str | None = None  # the step whose verdict `hints` waits for
        self.acked: set[str] = set()
        self.actors: dict[str, Actor] = {}
        self.busy: set[str | None] = set()  # the actors that a framework agent is playing right now


class Actor:
    """One agent's view of a run. Safe to use from several threads and tasks."""

    def __init__(self, shared: Shared, name: str | None) -> None:
        self.run_id = shared.inbox.run_id
        self._shared = shared
        self._inbox = shared.inbox
        self._name = name
        self._turn: str | None = None
        self._usage: tuple[int | None, int | None, float | None] | None = None

    def actor(self, name: str) -> Actor:
        """The view of a sub-agent. Its steps are compared with its own, and it gets its own hints and blocks."""
        own = values.actor(name)
        return self._shared.actors.get(own) or self._shared.actors.setdefault(own, Actor(self._shared, own))

    def hints(self) -> list[str]:
        """Call before each model call, and show the model what it returns. Each hint is returned once.

        Waits while the run is paused, and raises `RunAborted` if it is aborted.
        """
        return wait(self._inbox, self._hints())

    async def ahints(self) -> list[str]:
        return await await_(self._inbox, self._hints())

    @overload
    def tool(self, function: F, /, *, name: str | None = None, effect: Effect | None = None) -> F: ...
    @overload
    def tool(self, /, *, name: str | None = None, effect: Effect | None = None) -> Callable[[F], F]: ...
    def tool(self, function: Any = None, /, *, name: str | None = None, effect: Effect | None = None) -> Any:
        """Wrap a function, sync or async, so that its calls are reported. A blocked call returns text for the model."""
        if effect is not None and effect not in get_args(Effect):
            raise BadSettings(f"effect is one of {', '.join(get_args(Effect))}, not {effect!r}")
        if function is None:
            return functools.partial(self.tool, name=name, effect=effect)
        return guarded(self, function, name, effect)

    def begin(self, tool: str, args: Any = None, *, effect: Effect | None = None) -> Call:
        """For dispatchers that run tools themselves. Waits and raises as `hints` does."""
        return wait(self._inbox, self._begin(tool, args, effect))

    async def abegin(self, tool: str, args: Any = None, *, effect: Effect | None = None) -> Call:
        return await await_(self._inbox, self._begin(tool, args, effect))

    def record(self, tool: str, args: Any = None, result: Any = None) -> None:
        """Report a call that ran elsewhere and could not be guarded. Here `None` means unknown."""
        step = self._event("tool_call", tool=values.name(tool))
        step.args = None if args is None else values.arguments(args)
        step.result = None if result is None else values.result(result)
        self._step(step)

    def usage(self, input_tokens: int | None = None, output_tokens: int | None = None, cost: Any = None) -> None:
        """What the latest model call used. It is reported with the next step."""
        read, written, spent = map(values.amount, (input_tokens, output_tokens, cost))
        self._usage = (None if read is None else int(read), None if written is None else int(written), spent)

    def thought(self, text: str) -> None:
        self._step(self._event("thought", content=values.text(text)))

    def message(self, text: str, role: str = "assistant") -> None:
        """Something said to the user or, with `role="user"`, by the user."""
        if role == "user":
            self._inbox.doubt_blocks()
        self._step(self._event("message", content=values.text(text), role=values.name(role)))

    def handoff(self, to: str, text: str = "") -> None:
        self._step(self._event("handoff", content=values.text(text), to=values.name(to)))

    def error(self, error: BaseException | str) -> None:
        """A failure outside any tool, such as output that cannot be parsed."""
        self._step(self._event("error", content=values.text(error)))

    def compaction(self, summary: str = "") -> None:
        """The context was cut or summarised, so reading something again is no repeat."""
        self._step(self._event("compaction", content=values.text(summary)))

    def _event(self, kind: EventType, **fields: Any) -> Step:
        return Step(self.run_id, kind, agent=self._shared.agent, actor=self._name, turn=self._turn, **fields)

    def _send(self, step: Step) -> None:
        if not self._shared.ended:
            self._shared.transport.send(step)

    def _step(self, step: Step) -> None:
        shared = self._shared
        with lock:
            if self._usage:
                (step.input_tokens, step.output_tokens, step.cost), self._usage = self._usage, None
            if shared.wait_s and not shared.off:
                self._inbox.answers.pop(shared.latest or "", None)
                shared.latest = self._ask(step)
        self._send(step)

    def _ask(self, step: Step) -> str:
        step.event_id = event_id = unique_id()
        step.reply = True
        self._inbox.answers[event_id] = None
        return event_id

    def _answer(self, event_id: str, seconds: float) -> Waits[None]:
        """Wait for the reply to an event. After one wait in vain there is no other until rerail answers again."""
        inbox, transport, deadline = self._inbox, self._shared.transport, monotonic() + seconds
        while inbox.answers.get(event_id, True) is None and transport.answering and not inbox.unanswered:
            if self._shared.ended:
                return
            if (left := deadline - monotonic()) > 0:
                yield left
            else:
                inbox.unanswered, transport.answering = True, False
                transport.warn_once("silent", f"rerail did not answer within {seconds:g} s; agents carry on")

    def _gate(self) -> Waits[None]:
        inbox = self._inbox
        if inbox.greeting in inbox.answers:
            yield from self._answer(inbox.greeting, max(GREETING_S, self._shared.wait_s))
            inbox.answers.pop(inbox.greeting, None)
        while not inbox.abort and not self._shared.ended and (pause := inbox.current_pause()):
            left = pause.until - monotonic()
            if self._ack(pause.decision):  # or the agent would seem to hang
                advice = "resume it in the console or with `rerail runs resume`"
                pause_log.warning("rerail has paused run %r for up to %.0f s; %s", self.run_id, left, advice)
            yield left
        if abort := inbox.abort:
            self._ack(abort)
            lapsed = "The run was paused and nobody answered. " if abort.action == "pause" else ""
            raise RunAborted(lapsed + (abort.message.removeprefix(PREFIX) or "The run was aborted."))

    def _ack(self, decision: Decision) -> bool:
        """Say once that the agent has met a decision. Returns whether this was that once."""
        with lock:
            first = decision.id not in self._shared.acked
            self._shared.acked.add(decision.id)
        if first:
            self._shared.transport.ack(decision)
        return first

    def _hints(self) -> Waits[list[str]]:
        self._turn = unique_id()
        self._shared.main_listens |= self._name is None
        if self._shared.off:
            return []
        if latest := self._shared.latest:
            yield from self._answer(latest, self._shared.wait_s)
        yield from self._gate()
        if not self._inbox.notes:
            return []
        notes = self._inbox.take_notes(self._is_meant)
        for note in notes:
            self._shared.transport.ack(note)
        return [note.message for note in notes if note.message]

    def _is_meant(self, note: Decision) -> bool:
        """Whoever goes on gets a resume, a hint to a whole team, and one for a main agent that only delegates."""
        if note.actor == self._name or note.action == "resume" or note.detector == "handoff_loop":
            return True
        return note.actor is None and not self._shared.main_listens

    def _begin(self, tool: str, args: Any, effect: Effect | None) -> Waits[Call]:
        inbox = self._inbox
        start = self._event("tool_start", tool=values.name(tool), call_id=unique_id())
        known = values.arguments(args)
        if not self._shared.off:
            yield from self._gate()
        refusal = None
        if inbox.blocks and not self._shared.off and inbox.blocks_on(self._name, start.tool):
            start.args, start.effect = known, effect
            refusal = yield from self._verdict(start)
        else:
            self._send(start)
        done = self._event("tool_call", tool=start.tool, call_id=start.call_id, args=known, effect=effect)
        return Call(self, done, refusal)

    def _verdict(self, start: Step) -> Waits[Decision | None]:
        """Only the worker knows a rewording, or a block just lifted. Without its answer, refuse what is listed."""
        event_id = self._ask(start)
        try:
            self._send(start)
            yield from self._answer(event_id, max(ASK_S, self._shared.wait_s))
            yield from self._gate()
        finally:
            answer = self._inbox.answers.pop(event_id)
        blocks = self._inbox.blocks_on(self._name, start.tool)
        if answer:
            return answer if answer.action == "block" and blocks else None
        return next((held.decision for held in blocks if not held.doubted and held.lists(start.tool, start.args)), None)


class Call:
    """A tool call under way. If `refusal` is set, give that to the model and do not run the tool."""

    def __init__(self, actor: Actor, step: Step, block: Decision | None) -> None:
        self._actor = actor
        self._step: Step | None = step
        self._began = monotonic()
        self.refusal: str | None = None
        if block:
            self.refusal = PREFIX + (block.message.removeprefix(PREFIX) or "This call is blocked. Try something else.")
            step.blocked_by, self._step = values.name(block.id), None
            actor._step(step)

    def finish(self, result: Any, is_error: bool | None = None) -> None:
        """Report the tool's result, or the exception that it raised. Only the first report counts."""
        step, self._step = self._step, None
        if step is None:
            return
        step.duration_ms = round((monotonic() - self._began) * 1000, 3)
        step.result = values.result(result)
        step.is_error = True if isinstance(result, BaseException) else None if is_error is None else bool(is_error)
        inbox = self._actor._inbox
        may_have_changed = inbox.blocks and not step.is_error and step.effect != "read"
        if may_have_changed and not any(held.lists(step.tool, step.args) for held in inbox.blocks):
            inbox.doubt_blocks()
        self._actor._step(step)


def status_after(error: object) -> Status:
    return "completed" if error is None else "failed" if isinstance(error, Exception) else "abandoned"


class Run(Actor):
    """Made by `Client.run`. As a context manager, sync or async, it ends the run on the way out."""

    def __init__(self, shared: Shared, goal: str | None, may_have_past: bool) -> None:
        super().__init__(shared, None)
        self._outer: Run | None = None
        start = self._event("run_start", goal=None if goal is None else values.text(goal), off=shared.off or None)
        if may_have_past and not shared.off:
            self._inbox.since = self._inbox.since or time() - 0.001  # log times are cut to milliseconds
            self._inbox.greeting = self._ask(start)
        self._send(start)

    def end(self, status: Status = "completed") -> None:
        if status not in get_args(Status):
            raise BadSettings(f"status is one of {', '.join(get_args(Status))}, not {status!r}")
        self._send(self._event("run_end", status=status))
        self._shared.ended = True
        self._shared.transport.release(self._inbox)
        self._inbox.wake()

    def __enter__(self) -> Self:
        self._outer = entered.get()
        entered.set(self)
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None) -> None:
        """A process that is told to stop leaves the run open, so that its successor finds it as it was."""
        entered.set(self._outer)
        if kind is None or not issubclass(kind, KeyboardInterrupt | SystemExit) or not self._inbox.greeting:
            self.end(status_after(error))
        self._shared.transport.release(self._inbox)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None) -> None:
        self.__exit__(kind, error, traceback)
