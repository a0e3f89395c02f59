"""One invocation of a framework's agent: what the adapters share.

By itself an invocation is a run. Inside `with rerail.run(...)`, or inside a tool of another guarded agent, it joins
that run: as the main agent if it has the run's name or none, else as a sub-agent.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from typing import Any, TypeVar

from rerail.client.client import Client, default_client
from rerail.client.inbox import lock
from rerail.client.run import PREFIX, Actor, Call, Run, entered, status_after
from rerail.client.waiting import Waits, await_, wait
from rerail.errors import RunAborted

T = TypeVar("T")

KEPT_HINTS = 8
MAIN = "main"

_caller: ContextVar[Actor | None] = ContextVar("rerail_caller", default=None)


class Session:
    def __init__(self, client: Client | None, agent: str | None, prompt: str, run_id: str | None = None) -> None:
        self._own: Run | None = None
        self._parent: Actor | None = None
        self._answer = ""
        self._hints: dict[object, str] = {}  # by the key of the message that each follows
        caller = _caller.get()
        parent = caller or entered.get()
        if parent is None or parent._shared.ended:
            self._own = (client or default_client()).run(prompt or None, agent=agent, run_id=run_id)
            self.actor: Actor = self._own
            self._claim: str | None = None
            return
        shared = parent._shared
        with lock:
            alone = shared.busy <= {parent._name}
            leads = caller is None and agent in (None, shared.agent) and None not in shared.busy
            names = (
                f"{agent or 'agent'}#{n}".removesuffix("#1") for n in count(1)
            )  # parallel copies are not one agent
            self._claim = None if leads else next(name for name in names if name not in shared.busy)
            shared.busy.add(self._claim)
        if self._claim is None:
            self.actor = parent
            if prompt:
                parent.message(prompt, role="user")
        else:
            self.actor, self._parent = parent.actor(self._claim), parent
            if alone:  # a fan-out is no exchange
                parent.handoff(self._claim, prompt)

    def with_hints(
        self, messages: Sequence[T], hints: list[str], key: Callable[[T], object], make: Callable[[str], T]
    ) -> list[T]:
        """The messages of one request, with new hints at the end and earlier ones where they first stood.

        Hints stay out of the saved history and the answer, yet the model keeps seeing them and its prompt cache holds.
        """
        earlier, woven = dict(self._hints), []
        for message in messages:
            woven.append(message)
            if earlier and (hint := earlier.pop(key(message), None)):
                woven.append(make(hint))
        if hints:
            woven.append(make("\n".join(hints)))
            if messages and (anchor := key(messages[-1])) is not None:
                self._hints = dict([*self._hints.items(), (anchor, "\n".join(hints))][-KEPT_HINTS:])
        return woven

    def replied(self, text: str, acts: bool, input_tokens: int | None, output_tokens: int | None) -> None:
        """The model answered, and asked for tools if it `acts`. A count of 0 is how frameworks say unknown."""
        self.actor.usage(input_tokens or None, output_tokens or None)
        if not acts and self._parent:
            self._answer = text
        elif not acts:
            self.actor.message(text)
        elif text.strip():
            self.actor.thought(text)

    def begin(self, tool: str, args: Any) -> Call | str:
        """A call to run, or the text to give as its result."""
        return wait(self.actor._inbox, self._begin(tool, args))

    async def abegin(self, tool: str, args: Any) -> Call | str:
        return await await_(self.actor._inbox, self._begin(tool, args))

    def _begin(self, tool: str, args: Any) -> Waits[Call | str]:
        try:
            call = yield from self.actor._begin(tool, args, None)
        except RunAborted as error:  # it is raised before the next model call, when every call has its result
            return f"{PREFIX}{error}"
        return call.refusal or call

    @contextmanager
    def calling(self, call: Call, interrupts: tuple[type[BaseException], ...]) -> Iterator[None]:
        """Around a tool's work. `interrupts` are the framework's ways to put a call off; they are no failures."""
        token = _caller.set(self.actor)
        try:
            yield
        except interrupts:
            raise
        except BaseException as error:
            call.finish(error)
            raise
        finally:
            _caller.reset(token)

    def close(self, error: BaseException | None = None, handed_over: bool = False) -> None:
        if self._own:
            self._own.end(status_after(error))
            return
        if self._parent and error is None and not handed_over:
            self.actor.handoff(self._parent._name or MAIN, self._answer)
        self.actor._shared.busy.discard(self._claim)

    @property
    def run_id(self) -> str | None:
        """The id of the run, if it is this invocation's own."""
        return self._own.run_id if self._own else None
