"""What the two ways of reaching the detectors share: the open runs, and handing decisions to them."""

from __future__ import annotations

import itertools
import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from time import time
from weakref import WeakValueDictionary

from rerail.client.inbox import Inbox, lock
from rerail.models.decision import Decision
from rerail.models.step import Step

Listener = Callable[[Decision], object]

log = logging.getLogger("rerail")

_numbers = itertools.count()
_process = ""


def unique_id() -> str:
    """Never repeats, across restarts and forks: the worker ignores an event whose id it has seen."""
    return f"{_process}-{next(_numbers)}"


def _name_process() -> None:
    global _process
    _process = os.urandom(5).hex()


_name_process()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_name_process)


class Transport(ABC):
    def __init__(self, on_decision: Listener | None) -> None:
        self.answering = True  # false from a failure until the next sign of life; nothing waits meanwhile
        self._on_decision = on_decision
        self._inboxes: WeakValueDictionary[str, Inbox] = WeakValueDictionary()  # a dropped run needs no closing
        self._warned: set[str] = set()

    def open(self, run_id: str) -> Inbox:
        with lock:
            return self._inboxes.setdefault(run_id, Inbox(run_id))

    def release(self, inbox: Inbox) -> None:
        with lock:
            if self._inboxes.get(inbox.run_id) is inbox:
                del self._inboxes[inbox.run_id]

    def follows(self, run_id: str) -> bool:
        return run_id in self._inboxes

    def inboxes(self) -> list[Inbox]:
        with lock:
            return list(self._inboxes.values())

    def send(self, step: Step) -> None:
        """Never blocks on the network and never raises."""
        step.event_id = step.event_id or unique_id()
        step.ts = time()
        try:
            self._publish(step)
        except Exception as error:
            self.warn_once("send", f"rerail is dropping steps: {error!r}")

    def deliver(self, decisions: list[Decision]) -> None:
        by_run: dict[str, list[Decision]] = {}
        for decision in decisions:
            by_run.setdefault(decision.run_id, []).append(decision)
        for run_id, own in by_run.items():
            if inbox := self._inboxes.get(run_id):
                self.answering = True
                for decision in inbox.receive(own):
                    self._received(decision)

    def _received(self, decision: Decision) -> None:
        if decision.action in ("block", "unblock"):  # in force from now; the others once the agent meets them
            self.ack(decision)
        if self._on_decision:
            try:
                self._on_decision(decision)
            except Exception:
                log.exception("rerail's on_decision callback failed")

    def ack(self, decision: Decision) -> None:
        self.send(Step(decision.run_id, "ack", decision_id=decision.id))

    def warn_once(self, about: str, message: str) -> None:
        if about not in self._warned:
            self._warned.add(about)
            log.warning(message)

    @abstractmethod
    def _publish(self, step: Step) -> None: ...

    def flush(self, timeout_s: float) -> bool:
        return True

    def close(self, wait: bool = True) -> None:  # noqa: B027
        """Let go of connections and threads."""
