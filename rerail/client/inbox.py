"""The decisions in force for one run. A transport fills it from one thread, and the agent reads it from any."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from time import monotonic
from typing import Any

from rerail.models.decision import Decision

KEPT_IDS = 1024
KEPT_HINTS = 8
KEPT_BLOCKS = 64
DEFAULT_TTL_S = 300.0  # for a block or pause that states none

lock = threading.RLock()  # one for every inbox: it is held for microseconds, and a fork leaves just one to repair
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


@dataclass(slots=True)
class Held:
    """A block or pause, with the time on this process's monotonic clock at which it lapses."""

    decision: Decision
    until: float
    doubted: bool = False  # the agent has since done something that may have earned an `unblock`

    def lists(self, tool: str | None, args: Any) -> bool:
        return args is not None and any(call.tool == tool and call.args == args for call in self.decision.calls)


class Inbox:
    def __init__(self, run_id: str) -> None:
        self.run_id = run_id
        self.notes: list[Decision] = []  # whose message the model has yet to see
        self.blocks: list[Held] = []
        self.pause: Held | None = None
        self.abort: Decision | None = None
        self.answers: dict[str | int, Decision | None] = {}  # by the id of the event that asked
        self.greeting: str | None = None  # the `run_start` whose answer says what an earlier process left standing
        self.since = 0.0  # older decisions were meant for that process
        self.unanswered = False
        self.changes = 0
        self.waiters: set[Callable[[], object]] = set()
        self._seen: dict[str, None] = {}

    def receive(self, decisions: Iterable[Decision]) -> list[Decision]:
        """Put decisions into force, and return those that are news."""
        news = []
        with lock:
            for decision in decisions:
                if decision.reply_to is not None:
                    news += self._answered(decision.reply_to, decision)
                if decision.ts is None or decision.ts >= self.since:
                    news += self._apply(decision, age=0.0)
        self.wake()
        return news

    def wake(self) -> None:
        with lock:
            self.changes += 1
            waiters = list(self.waiters)
        for waiter in waiters:
            waiter()

    def take_notes(self, wanted: Callable[[Decision], bool]) -> list[Decision]:
        with lock:
            taken = [note for note in self.notes if wanted(note)]
            self.notes = [note for note in self.notes if not wanted(note)]
        return taken

    def blocks_on(self, actor: str | None, tool: str | None) -> list[Held]:
        now = monotonic()
        with lock:
            self.blocks = [held for held in self.blocks if held.until > now]
            own = [held for held in self.blocks if held.decision.actor == actor]
        return [held for held in own if any(call.tool == tool for call in held.decision.calls)]

    def doubt_blocks(self) -> None:
        for held in self.blocks:
            held.doubted = True

    def current_pause(self) -> Held | None:
        """The pause in force. One that has lapsed ends here, so that no agent waits for a rerail that has died."""
        with lock:
            if self.pause and self.pause.until <= monotonic():
                if self.pause.decision.on_timeout == "abort":
                    self.abort = self.abort or self.pause.decision
                self.pause = None
            return self.pause

    def _answered(self, event_id: str | int, answer: Decision) -> list[Decision]:
        if event_id in self.answers and (self.answers[event_id] is None or answer.action == "block"):
            self.answers[event_id] = answer
        self.unanswered = False
        if event_id != self.greeting:
            return []
        self.since = now = answer.ts or self.since  # from here on, by the broker's clock
        return [new for old in answer.standing for new in self._apply(old, age=max(now - (old.ts or now), 0.0))]

    def _apply(self, decision: Decision, age: float) -> list[Decision]:
        if decision.action == "ok" or decision.id in self._seen:
            return []
        self._seen[decision.id] = None
        if len(self._seen) > KEPT_IDS:
            del self._seen[next(iter(self._seen))]
        held = Held(decision, monotonic() - age + (DEFAULT_TTL_S if decision.ttl_s is None else decision.ttl_s))
        match decision.action:
            case "block" if decision.calls:
                self.blocks = [*self.blocks, held][-KEPT_BLOCKS:]
            case "hint" | "block":
                self._note(decision)
            case "unblock":
                self.blocks = [block for block in self.blocks if block.decision.actor != decision.actor]
            case "pause":
                self.pause = held
            case "resume":
                self.pause = None
                self._note(decision)
            case "abort":
                self.abort = decision
        return [decision]

    def _note(self, decision: Decision) -> None:
        self.notes = [*self.notes, decision][-KEPT_HINTS:]
