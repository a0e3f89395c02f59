"""Prometheus metrics of the archiver. No label takes a value from an event."""

from __future__ import annotations

from typing import get_args

from prometheus_client import Counter, Gauge

from rerail.archive.keeper import Counts
from rerail.archive.summary import Reason

EVENTS = Counter("rerail_archive_events", "Steps and decisions read from Kafka into the spool")
RUNS = Counter("rerail_archive_runs", "Runs archived, by the reason for keeping them whole, or `thinned`", ["kept"])
STEPS = Counter("rerail_archive_steps", "Steps of archived runs: whole, thinned or dropped", ["fate"])
CAPPED = Counter("rerail_archive_capped", "Runs and mutations that a cap or ceiling dropped", ["reason"])
EXPIRED = Counter("rerail_archive_expired_rows", "Rows deleted at the end of their lifetime")
WAITING = Gauge("rerail_archive_waiting_runs", "Runs in the spool: open, or waiting for a worker")
BYTES = Gauge("rerail_archive_bytes", "Size of the Parquet files")
FREE = Gauge("rerail_archive_free_bytes", "Room left on the archive's disk")

for _reason in get_args(Reason):  # an alert on an increase misses the first count of a series that did not exist
    RUNS.labels(_reason)
for _reason in ("failed", "flagged", "abandoned", "unjudged", "cost", "latency", "sample", "mutation"):
    CAPPED.labels(_reason)


def count(counts: Counts) -> None:
    for metric, numbers in ((RUNS, counts.runs), (STEPS, counts.steps), (CAPPED, counts.capped)):
        for label, number in numbers.items():
            metric.labels(label).inc(number)
