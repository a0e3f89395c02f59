"""One batch, exactly once: decide, publish, then save together with the new positions."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from rerail.connection import Connection
from rerail.detectors.core import Core, lesson
from rerail.errors import BadEvent, Unavailable
from rerail.masking import mask_text
from rerail.models.config import Config
from rerail.models.decision import Decision, encode_decision
from rerail.models.step import Step
from rerail.streams import metrics
from rerail.streams.handler import Record, Rewind
from rerail.streams.intake import dead_letter, log_time, read_step
from rerail.streams.outlet import Letter
from rerail.streams.store import Database
from rerail.streams.store.baselines import Baselines
from rerail.streams.store.changes import Changes, Keeping
from rerail.streams.store.database import Commands
from rerail.streams.store.positions import Positions
from rerail.streams.store.states import Run, States

QUIET_S = 10  # between two log lines about dead letters

log = logging.getLogger(__name__)


class Event(NamedTuple):
    step: Step
    at: float
    record: Record


class Processor:
    def __init__(
        self,
        connection: Connection,
        database: Database,
        core: Core,
        publish: Callable[[Sequence[Letter]], None],
        keeping: Keeping,
    ) -> None:
        self.positions = Positions(database)
        self.baselines = Baselines(database)
        self._states = States(database)
        self._connection = connection
        self._database = database
        self._core = core
        self._publish = publish
        self._keeping = keeping
        self._quiet_until = 0.0

    def resume(self, topic_id: str, partitions: Iterable[int]) -> dict[int, int]:
        """Forget what is cached, and return where to read on. Needed first, and after any error from `process`."""
        self._states.clear()
        self.baselines.refresh()
        return self.positions.load(topic_id, partitions)

    def process(self, config: Config, batch: Mapping[int, Sequence[Record]]) -> None:
        now = time.time()
        events, refused = [], []
        for records in batch.values():
            for record in records:
                try:
                    events.append(Event(read_step(record), log_time(record, now), record))
                except BadEvent as error:
                    refused.append(self._refuse(record, str(error)))
        positions = self.positions.expected(batch)
        advance = Commands()
        for partition, records in batch.items():
            self.positions.advance(partition, records[-1].offset + 1, advance)
        while conflict := self._attempt(config, events, list(refused), positions, advance):
            metrics.CONFLICTS.inc()
            if conflict in positions:
                raise Rewind("another worker has taken the partition, or Redis has lost writes")
            self.baselines.refresh()  # a run is on two partitions, and another worker saved it: take it as it is now
        if events:
            metrics.LATENCY.observe(max(time.time() - events[0].at, 0))

    def _attempt(
        self, config: Config, events: list[Event], dead: list[Letter], positions: dict[str, bytes], advance: Commands
    ) -> str | None:
        """Return the key in Redis that held something unexpected, if the batch was not saved for that."""
        keys = self._database.keys
        runs = self._states.take({event.step.run_id for event in events})
        expected = positions | {keys.state + run_id: run.header for run_id, run in runs.items()}
        changes = Changes(keys, self._keeping, config)
        decisions: list[Decision] = []
        touched: dict[str, float] = {}
        for step, at, record in events:
            run = runs[step.run_id]
            if run.partition < 0 and step.type in ("control", "ack"):  # its run has expired, or Redis has lost it
                changes.commands.add("ZREM", f"{keys.timers}{record.partition}", step.run_id)
                continue
            if run.partition != record.partition and step.type != "control":
                changes.moved(run, record.partition)
            touched[step.run_id] = at
            try:
                decisions += self._apply(config, run, step, at, changes)
            except Unavailable:
                raise
            except Exception as error:  # a fault in rerail must not stall the partition
                dead.append(self._refuse(record, f"rerail failed on this event: {error!r}"[:300]))
        for run_id, at in touched.items():
            changes.save(runs[run_id], at)

        topic = self._connection.interventions_topic
        if letters := [Letter(topic, d.run_id, encode_decision(d)) for d in decisions] + dead:
            probe = Commands()  # publish nothing that is drawn from stale state, or that Redis is too full to save
            probe.add("SET", keys.probe, "", "EX", 60)
            if conflict := self._database.write(expected, probe):
                return conflict
            self._publish(letters)
        commands = changes.finish()
        commands += advance
        if conflict := self._database.write(expected, commands):
            return conflict

        self._states.keep(runs)
        metrics.EVENTS.inc(len(events))
        metrics.STEPS.inc(changes.steps)
        metrics.DEAD_LETTERS.inc(len(dead))
        for decision in decisions:
            metrics.DECISIONS.labels(decision.detector or "", decision.action).inc()
        return None

    def _apply(self, config: Config, run: Run, step: Step, at: float, changes: Changes) -> list[Decision]:
        state = run.state
        was_open = not state.ended
        decisions = self._core.apply(config, state, step, at, self.baselines)
        changes.applied(run, step, at, decisions)
        if was_open and state.ended and state.agent and (length := lesson(state)) is not None:
            self.baselines.learn(state.agent, length, changes.commands)
        return decisions

    def _refuse(self, record: Record, reason: str) -> Letter:
        topic = self._connection.dead_letters_topic
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + QUIET_S
            log.warning(
                "partition %d, offset %d goes to %s: %r", record.partition, record.offset, topic, mask_text(reason)
            )
        return Letter(topic, None, dead_letter(record, reason))
