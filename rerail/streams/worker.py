"""The worker: reads steps, keeps up with the settings, and sends ticks for the timers that are due."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Mapping, Set
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from rerail.connection import Connection
from rerail.detectors.core import Core
from rerail.detectors.embedding import Embedder
from rerail.errors import Unavailable
from rerail.models.config import Config
from rerail.models.step import Step, encode_step
from rerail.streams import metrics
from rerail.streams.consumer import Subscription, consume
from rerail.streams.handler import Batch, Partition, Rewind
from rerail.streams.outlet import Letter, Outlet
from rerail.streams.processor import Processor
from rerail.streams.store import Database, LiveSettings
from rerail.streams.store.changes import Keeping
from rerail.streams.topics import PARTITIONS, RETENTION_DAYS, Topics, worker_group

CHORES_S = 5
TIMER_LAG = 1000  # events. A partition that is further behind gets no ticks
OUTAGE_GRACE_S = 15  # once Kafka is back, agents get this long to send what they buffered before they count as silent

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    settings: Config | None = None  # from a file
    partitions: int = PARTITIONS
    retention_days: float = RETENTION_DAYS
    keeping: Keeping = field(default_factory=Keeping)
    session_timeout_s: float = Subscription.session_timeout_s
    embedded: bool = False  # that broker has no admin API, and does not wake a waiting fetch


def patiently(action: Callable[[], object], stop: threading.Event) -> bool:
    """Try until Kafka and Redis answer. False if told to stop first."""
    said = ""
    while not stop.is_set():
        try:
            action()
            return True
        except Unavailable as error:
            if str(error)[:5] != said:
                said = str(error)[:5]
                log.warning("waiting for %s", error)
            stop.wait(0.5)
    return False


class Worker:
    def __init__(self, connection: Connection, embedder: Embedder, options: Options) -> None:
        self.ready = threading.Event()  # set once it has its partitions
        self._connection = connection
        self._options = options
        self._database = Database(connection)
        self._settings = LiveSettings(self._database)
        self._config = Config()
        self._topics = Topics(connection)
        self._outlet = Outlet(connection)
        self._processor = Processor(connection, self._database, Core(embedder), self._outlet.send, options.keeping)
        self._description: Future[Any] | None = None
        self._next_chores = 0.0
        self._no_ticks_until = 0.0

    def run(self, stop: threading.Event) -> None:
        """Wait for Kafka and Redis, then work until `stop` is set."""
        connection, options = self._connection, self._options
        wait_ms = 10 if options.embedded else Subscription.fetch_wait_ms
        group, topics = worker_group(connection), [connection.steps_topic]
        try:
            if patiently(self._prepare, stop):
                consume(Subscription(connection, group, topics, options.session_timeout_s, wait_ms), self, stop)
        finally:
            self._database.close()

    def assigned(self, partitions: Set[Partition]) -> Mapping[Partition, int]:
        connection = self._connection
        self._follow_settings()
        topic_id = "embedded"
        if not self._options.embedded:
            self._topics.create(self._options.partitions, self._options.retention_days)
            topic_id = self._topics.steps_id()
        self._outlet.open(connection.interventions_topic, connection.steps_topic, connection.dead_letters_topic)
        self._description = None
        offsets = self._processor.resume(topic_id, [number for _, number in partitions])
        return {Partition(connection.steps_topic, number): offset for number, offset in offsets.items()}

    def handle(self, batch: Batch) -> None:
        for (_, number), records in batch.items():
            if records[0].offset and not self._processor.positions.known(number):
                log.warning("Redis is empty for partition %d: its open runs start afresh", number)
        self._processor.process(self._config, {number: records for (_, number), records in batch.items()})

    def idle(self, lag: Mapping[Partition, int]) -> None:
        self.ready.set()
        self._follow_settings()
        if time.monotonic() >= self._next_chores:
            self._next_chores = time.monotonic() + CHORES_S
            self._processor.baselines.refresh()
            self._processor.baselines.trim()
        if self._options.embedded or self._kafka_is_steady():
            self._send_ticks([number for (_, number), unread in lag.items() if unread <= TIMER_LAG])

    def _prepare(self) -> None:
        options = self._options
        if options.settings is not None:
            self._settings.seed(options.settings, "worker")
        self._follow_settings()
        if not options.embedded:
            self._topics.create(options.partitions, options.retention_days)
            self._topics.use_broker_time()

    def _follow_settings(self) -> None:
        config = self._settings.follow()
        if config.version != self._config.version:
            log.info("using settings version %d%s", config.version, ", in shadow mode" * config.settings.shadow)
        self._config = config
        metrics.SETTINGS_VERSION.set(config.version)

    def _kafka_is_steady(self) -> bool:
        """Ask after the steps topic without waiting for the answer."""
        asked = self._description
        if asked is None or asked.done():
            self._description = self._topics.describe_steps()
        if asked is None or not asked.done():
            return False
        if asked.exception():
            self._no_ticks_until = time.monotonic() + OUTAGE_GRACE_S
        elif str(asked.result().topic_id) != self._processor.positions.topic_id:
            log.warning("%s was deleted and made again; reading it from its start", self._connection.steps_topic)
            raise Rewind
        return time.monotonic() >= self._no_ticks_until

    def _send_ticks(self, partitions: list[int]) -> None:
        """A timer fires when its tick is read: in log order, and alike on every replay."""
        topic = self._connection.steps_topic
        if due := self._processor.positions.due(partitions, time.time()):
            ticks = ((number, Step(run_id, "control", action="tick")) for number, run_id in due)
            self._outlet.send([Letter(topic, tick.run_id, encode_step(tick), number) for number, tick in ticks])
