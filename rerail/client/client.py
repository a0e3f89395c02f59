"""Where runs come from: a client over Kafka, or one with the detectors in process."""

from __future__ import annotations

import os
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from rerail.client import values
from rerail.client.inbox import lock
from rerail.client.run import Run, Shared
from rerail.client.transport import Listener, Transport
from rerail.connection import Connection
from rerail.errors import BadEvent, BadSettings
from rerail.models.step import MAX_NAME, Step


class Client:
    """Reports runs over Kafka. One serves a whole process, with any number of threads, tasks and runs.

    `kafka` is `HOST:PORT` or a `Connection`; what is not given comes from the `RERAIL_*` variables. `wait_s` is how
    long `hints` may wait for the verdict on the latest step. `on_decision` is called, on the client's thread, with each
    decision about this client's runs.
    """

    def __init__(
        self, kafka: str | Connection | None = None, *, wait_s: float = 0.0, on_decision: Listener | None = None
    ) -> None:
        from rerail.client.kafka import KafkaTransport

        if not wait_s >= 0:
            raise BadSettings(f"wait_s is a number of seconds from 0, not {wait_s!r}")
        connection = kafka if isinstance(kafka, Connection) else Connection.from_env(kafka=kafka)
        self._use(KafkaTransport(connection, on_decision), wait_s)

    def _use(self, transport: Transport, wait_s: float) -> None:
        self._transport = transport
        self._wait_s = wait_s
        weakref.finalize(self, transport.close, wait=False)

    def run(
        self, goal: str | None = None, *, agent: str | None = None, run_id: object = None, off: bool = False
    ) -> Run:
        """Open a run. `agent` names the kind of agent, for its settings and its usual length.

        Pass the same `run_id` after a restart to carry on with the run. With `off`, it is recorded but not judged.
        """
        shared = Shared(self._transport, _checked(run_id), values.name(agent), self._wait_s, off, owner=self)
        return Run(shared, goal, may_have_past=run_id is not None)

    def control(
        self, run_id: str, action: Literal["pause", "resume", "abort"], note: str | None = None, by: str | None = None
    ) -> None:
        """Act as the operator of a run. A resume's `note` reaches the agent as a hint."""
        if action not in ("pause", "resume", "abort"):
            raise BadEvent(f"action is pause, resume or abort, not {action!r}")
        content = None if note is None else values.text(note)
        self._transport.send(Step(_checked(run_id), "control", action=action, content=content, by=values.name(by)))

    def flush(self, timeout_s: float = 2.0) -> bool:
        """Wait until Kafka has every step so far, and say whether it does. For a process that may be frozen."""
        return self._transport.flush(timeout_s)

    def close(self) -> None:
        """Send what is left, for two seconds at most, and disconnect. Happens by itself when the process exits."""
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class LocalClient(Client):
    """The same client with the detectors in this process. `settings` is a settings file, or its content as a dict.

    No operator can see these runs, so a pause ends at once by `ladder.on_timeout`, unless `ladder.pause_ttl_s` is set.
    """

    def __init__(
        self, settings: Mapping[str, Any] | str | Path | None = None, *, on_decision: Listener | None = None
    ) -> None:
        from rerail.client.local import LocalTransport

        self._use(LocalTransport(settings, on_decision), wait_s=0.0)


_default: Client | None = None


def default_client() -> Client:
    """The process's own client, made on first use from the `RERAIL_*` variables."""
    global _default
    if _default is None:
        made = Client()
        with lock:
            _default = _default or made
    return _default


def run(goal: str | None = None, *, agent: str | None = None, run_id: object = None, off: bool = False) -> Run:
    """`Client.run` on a client made from the `RERAIL_*` variables."""
    return default_client().run(goal, agent=agent, run_id=run_id, off=off)


def _checked(run_id: object) -> str:
    text = os.urandom(8).hex() if run_id is None else str(run_id)
    if not text or values.name(text) != text:
        raise BadEvent(f"a run id is 1 to {MAX_NAME} characters of valid Unicode")
    return text
