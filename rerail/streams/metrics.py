"""Prometheus metrics of consumers and the worker. No label takes a value from an event."""

from __future__ import annotations

from prometheus_client import Counter, Gauge, Histogram, start_http_server

from rerail.errors import BadSettings

LAG = Gauge("rerail_lag_events", "Events that this process has yet to read", ["group"])
LOST = Counter("rerail_lost_events", "Events that the broker dropped before they were read", ["group"])
RETRIES = Counter("rerail_retries", "Tries that failed because Kafka or Redis did not answer", ["group"])

EVENTS = Counter("rerail_events", "Events applied to runs")
STEPS = Counter("rerail_steps", "Events that counted as steps")
DECISIONS = Counter("rerail_decisions", "Decisions published", ["detector", "action"])
DEAD_LETTERS = Counter("rerail_dead_letters", "Events sent to the dead-letter topic")
CONFLICTS = Counter("rerail_conflicts", "Batches that were not saved because Redis held something else")
SETTINGS_VERSION = Gauge("rerail_settings_version", "The version of the settings in force")
LATENCY = Histogram(
    "rerail_latency_seconds",
    "From the broker's taking a batch's oldest event to the batch's decisions being delivered and its state saved",
    buckets=(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30, 300),
)


def serve_metrics(address: str | None) -> None:
    """Serve `/metrics` in the background at `PORT`, on loopback, or at `HOST:PORT`."""
    if address:
        host, _, port = address.rpartition(":")
        try:
            start_http_server(int(port), host.strip("[]") or "127.0.0.1")
        except (ValueError, OverflowError, OSError) as error:
            raise BadSettings(f"cannot serve metrics at {address!r}, which should be [HOST:]PORT: {error}") from None
