"""An operator's pause, resume or abort. It goes through the log, so that it takes its place among the run's steps."""

from __future__ import annotations

import threading
import uuid
from typing import Literal

from rerail.connection import Connection
from rerail.errors import RerailError
from rerail.masking import mask_step
from rerail.models.step import Step, decode_step, encode_step
from rerail.streams.outlet import Letter, Outlet
from rerail.streams.store import Database, Runs
from rerail.streams.store.states import partition_of

MAX_NOTE = 4000


class UnknownRun(RerailError):
    """No open run has this id."""


class Controls:
    """Safe to share between threads."""

    def __init__(self, connection: Connection, database: Database) -> None:
        self._topic = connection.steps_topic
        self._database = database
        self._outlet = Outlet(connection)
        self._lock = threading.Lock()

    def send(
        self,
        run_id: str,
        action: Literal["pause", "resume", "abort"],
        by: str,
        note: str | None = None,
        ttl_s: float | None = None,
    ) -> str:
        """Return the event's id once Kafka has it."""
        summary, partition = Runs(self._database).summary(run_id), partition_of(self._database, run_id)
        if summary is None or partition is None:
            raise UnknownRun(f"there is no run {run_id!r}")
        if summary.phase == "ended" or (summary.phase == "aborted" and not summary.shadow):
            raise UnknownRun(f"run {run_id!r} has ended")
        event_id = f"control-{uuid.uuid4().hex}"
        step = mask_step(Step(run_id, "control", event_id=event_id, action=action, by=by, content=note, ttl_s=ttl_s))
        step.content = step.content and step.content[:MAX_NOTE]
        raw = encode_step(step)
        decode_step(raw)  # refuse here what a worker would only send to the dead letters
        with self._lock:
            self._outlet.send([Letter(self._topic, run_id, raw, partition)])
        return event_id
