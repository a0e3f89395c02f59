"""The archiver: spools steps and decisions, and between batches archives the runs that are over."""

from __future__ import annotations

import logging
import math
import shutil
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from pathlib import Path

import msgspec

from rerail.archive.folder import Folder
from rerail.archive.intake import Delivery, Intake, Position
from rerail.archive.keeper import Counts, archive_runs
from rerail.archive.spool import Entry, Horizon, Kind, Spool, entry
from rerail.archive.upkeep import compact, expire, expiry_interval, sweep
from rerail.connection import Connection
from rerail.errors import BadEvent, Unavailable
from rerail.models.config import Config
from rerail.models.decision import Decision, decode_decision, encode_decision
from rerail.models.step import LATEST_TS
from rerail.streams import archiver_metrics as metrics
from rerail.streams.archiver_horizon import Logs, Lookout
from rerail.streams.consumer import Subscription, consume
from rerail.streams.handler import Batch, Partition, Record, Rewind
from rerail.streams.intake import log_time, read_step
from rerail.streams.outlet import Letter, Outlet
from rerail.streams.store import Database, LiveSettings
from rerail.streams.worker import patiently

ARCHIVE_EVERY_S = 2
TIDY_EVERY_S = 60
ALERT_EVERY_S = 3600
UPKEEP_S = 0.3  # for compaction and expiry, between two batches
ALERTS_RUN = "rerail.archiver"  # the `run_id` of the archiver's own alerts

log = logging.getLogger(__name__)


def run_archiver(connection: Connection, folder: Path, stop: threading.Event) -> None:
    Archiver(connection, folder).run(stop)


class Archiver:
    def __init__(
        self, connection: Connection, path: Path, session_timeout_s: float = Subscription.session_timeout_s
    ) -> None:
        self._connection, self._session_timeout_s = connection, session_timeout_s
        self._folder = Folder.create(path)
        with self._folder.guarded():
            self._spool = Spool(self._folder.private / "spool.sqlite")
        self._intake = Intake(self._spool)
        self._logs = Logs(connection)
        self._kinds = {topic: kind for kind, topic in self._logs.topics.items()}
        self._ids: dict[Kind, str] = {}
        self._lookout = Lookout(self._logs, self._intake)
        self._outlet = Outlet(connection)
        self._database = Database(connection)
        self._settings = LiveSettings(self._database)
        self._config = Config()
        self._embedded = False
        self._expiring: Iterator[int] | None = None
        self._next_archive = self._next_tidy = self._next_expiry = 0.0

    def run(self, stop: threading.Event) -> None:
        """Wait for Kafka and Redis, then work until `stop` is set. Raises `DiskFailure` if the disk is full."""
        group = f"{self._connection.prefix}.archiver.{self._spool.id}"  # each folder gets every event
        try:
            if patiently(self._prepare, stop):
                consume(Subscription(self._connection, group, [*self._kinds], self._session_timeout_s), self, stop)
                if self._embedded:
                    self._archive_all()
        finally:
            self._spool.close()
            self._database.close()

    def assigned(self, partitions: Set[Partition]) -> Mapping[Partition, int]:
        self._ids = self._logs.ids()
        self._lookout = Lookout(self._logs, self._intake)
        with self._folder.guarded():
            self._intake.use_logs(self._ids)
            reached = self._intake.positions()
        offsets = {
            Partition(self._logs.topics[kind], part): reached[kind].get(part, Position(span.low)).next
            for kind, spans in self._logs.look()[1].items()
            for part, span in enumerate(spans)
        }
        return {one: offsets.get(one, 0) for one in partitions}

    def handle(self, batch: Batch) -> None:
        now, deliveries = time.time(), []
        for (topic, part), records in batch.items():
            kind = self._kinds[topic]
            for record in records:
                at = log_time(record, now)
                deliveries.append(Delivery(kind, part, record.offset, at, _entry(kind, record, at)))
        with self._folder.guarded():
            metrics.EVENTS.inc(self._intake.take(self._config, deliveries))

    def idle(self, lag: Mapping[Partition, int]) -> None:
        if time.monotonic() < self._next_archive:
            return
        with suppress(Unavailable):  # the settings last known will do
            self._follow_settings()
        if self._logs.ids() != self._ids:
            log.warning("a topic was deleted and made again; runs that were open are kept whole")
            raise Rewind
        with self._folder.guarded():
            more = not self._folder.busy() and (self._archive(self._lookout.horizon()) | self._keep_up())
            self._next_archive = time.monotonic() + (0 if more else ARCHIVE_EVERY_S)
            self._alert()

    def _prepare(self) -> None:
        self._follow_settings()
        sweep(self._folder)
        for rows in expire(self._folder, self._config, time.time()):  # first, since it may be what frees a full disk
            metrics.EXPIRED.inc(rows)
        self._embedded = self._logs.embedded()
        self._logs.ids()  # waits for a worker to make the topics
        self._intake.decisions_kept_s = 0 if self._embedded else self._logs.decisions_kept_s()
        log.info("archiving to %s", self._folder.path)

    def _follow_settings(self) -> None:
        config = self._settings.follow()
        if config.version != self._config.version:
            log.info("using settings version %d", config.version)
            self._expiring, self._next_expiry = None, 0.0
        self._config = config

    def _archive(self, horizon: Horizon) -> bool:
        counts = Counts()
        more = archive_runs(self._folder, self._spool, self._config, horizon, counts)
        metrics.count(counts)
        if counts.runs["unjudged"]:
            log.warning("kept %d runs whole, since no worker's verdict on them is known", counts.runs["unjudged"])
        return more

    def _archive_all(self) -> None:
        """The embedded broker is about to forget everything, so there is nothing to wait for."""
        with self._folder.guarded():
            horizon = Horizon(math.inf, [], [])
            with suppress(Unavailable, Rewind):
                horizon = self._lookout.horizon()._replace(clock=math.inf)
            while self._archive(horizon):
                pass
            self._spool.distrust()
            while self._archive(horizon):
                pass

    def _keep_up(self) -> bool:
        """A slice of expiry and compaction. Returns whether there is more to do."""
        now = time.monotonic()
        if self._expiring is None and now >= self._next_expiry:
            self._expiring = expire(self._folder, self._config, time.time())
            self._next_expiry = now + expiry_interval(self._config)
        for rows in self._expiring or ():
            metrics.EXPIRED.inc(rows)
            if time.monotonic() > now + UPKEEP_S:
                return True
        self._expiring = None
        if now >= self._next_tidy:
            self._next_tidy = now + TIDY_EVERY_S
            self._spool.tidy()
            sweep(self._folder)
        metrics.WAITING.set(self._spool.open_runs())
        metrics.BYTES.set(sum(file.bytes for file in self._folder.manifest().files))
        metrics.FREE.set(shutil.disk_usage(self._folder.path).free)
        return compact(self._folder, time.time())

    def _alert(self) -> None:
        """Tell people of what the caps dropped: at once, and then once an hour."""
        now = time.time()
        drops = Counter(self._spool.note("drops", dict[str, int], {}))
        if not drops or now < self._spool.note("alerted", float, 0.0) + ALERT_EVERY_S:
            return
        message = f"The archive's caps dropped {', '.join(f'{n:,} {why}' for why, n in drops.most_common())}."
        alert = Decision(
            v=1,
            id=f"{self._spool.id}-{now // ALERT_EVERY_S:.0f}",
            run_id=ALERTS_RUN,
            action="alert",
            step=0,
            detector="archive_cap",
            message=f"{message} Those runs still have their summaries, with `capped` set.",
            evidence={"dropped": dict(drops)},
            ts=now,
            settings_version=self._config.version,
        )
        self._outlet.send([Letter(self._connection.interventions_topic, ALERTS_RUN, encode_decision(alert))])
        log.warning("%s", alert.message)
        with self._spool.transaction():
            self._spool.set_note("drops", dict(Counter(self._spool.note("drops", dict[str, int], {})) - drops))
            self._spool.set_note("alerted", now)


def _entry(kind: Kind, record: Record, at: float) -> Entry | None:
    """None for what is not archived. A bad step is the worker's to report, on the dead-letter topic."""
    try:
        if kind == "step":
            return entry(read_step(record), record.partition, record.offset, at)
        decision = decode_decision(record.value or b"")
        numbers = (decision.step, decision.onset, decision.settings_version)
        fits = all(abs(number or 0) < 2**63 for number in numbers) and 0 <= (decision.ts or 0) < LATEST_TS
        return entry(decision, record.partition, record.offset, at) if fits and decision.run_id != ALERTS_RUN else None
    except (BadEvent, msgspec.DecodeError, UnicodeError, RecursionError):
        return None
