"""The detectors in the agent's own process, with no broker."""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping
from pathlib import Path
from time import time
from typing import Any

from rerail.client.transport import Listener, Transport
from rerail.detectors.embedding import load_embedder
from rerail.detectors.monitor import Monitor
from rerail.models.config import Config, merged
from rerail.models.decision import Decision
from rerail.models.step import Step

AT_ONCE_S = 0.001
TIMERS_S = 0.25  # timers are looked at when a step comes, and no more often than this

_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class LocalTransport(Transport):
    def __init__(self, settings: Mapping[str, Any] | str | Path | None, on_decision: Listener | None) -> None:
        super().__init__(on_decision)
        given = Config.from_file(Path(settings)) if isinstance(settings, str | Path) else Config(settings)
        unattended = {"ladder": {"pause_ttl_s": AT_ONCE_S}}  # no operator can see this process, so nobody would come
        self._monitor = Monitor(Config(merged(unattended, given.values)), load_embedder())
        self._ticked = 0.0

    def _publish(self, step: Step) -> None:
        decisions: list[Decision] = []
        with _lock:  # held while delivering too, so that decisions arrive in the order they were made
            now = time()
            if now - self._ticked > TIMERS_S:
                self._ticked = now
                decisions += self._monitor.tick(now)
            decisions += self._monitor.feed(step, now)
            if any(made.action == "pause" and made.ttl_s == AT_ONCE_S for made in decisions):
                decisions += self._monitor.feed(Step(step.run_id, "control", action="tick"), now + 2 * AT_ONCE_S)
            self.deliver(decisions)
