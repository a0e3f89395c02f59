"""The server's Prometheus metrics. No label takes its value from a request."""

from prometheus_client import Counter, Gauge, Histogram

REQUESTS = Counter("rerail_server_requests", "Requests answered", ["route", "status"])
SECONDS = Histogram("rerail_server_request_seconds", "Time to answer, with a long poll's wait", ["route"])
EVENTS = Counter("rerail_server_events", "Events accepted, rejected or found unavailable", ["source", "outcome"])
WAITING = Gauge("rerail_server_waiting_polls", "Long polls that are open")
WEBHOOKS = Counter("rerail_server_webhooks", "Notices sent, failed, over the rate limit or too old", ["outcome"])
