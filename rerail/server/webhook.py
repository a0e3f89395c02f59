"""Tells people of pauses, aborts and alerts.

Servers share the interventions topic as one consumer group. Workers may publish a decision twice, and a partition may
change hands mid-send, so each notice is also claimed in Redis. The URL is a secret: nothing here logs it.
"""

from __future__ import annotations

import html
import logging
import threading
import time
from typing import Any
from urllib.parse import quote

import httpx
import msgspec
from confluent_kafka import Consumer, KafkaException

from rerail.errors import Unavailable
from rerail.formats.values import amount
from rerail.models.decision import Decision, decode_decision
from rerail.server import metrics
from rerail.server.backend import Backend
from rerail.text import printable

PER_MINUTE = 30  # for all servers together; alerts have as many again, so that they never crowd out a pause
WAITS_S = (1, 2, 4, 8)  # between attempts
LONGEST_WAIT_S = 15
TIMEOUT_S = 10
CLAIM_S = 120  # outlasts all attempts, and ends the claim of a server that died
FRESH_S = 3600  # an older decision is not news
THREAD = "rerail-webhook"

log = logging.getLogger(__name__)
logging.getLogger("httpx").addFilter(lambda line: line.threadName != THREAD)  # httpx logs each request's URL


class Webhook(threading.Thread):
    def __init__(self, backend: Backend, url: str, public_url: str | None) -> None:
        super().__init__(name=THREAD, daemon=True)
        self._backend, self._url, self._public_url = backend, url, public_url
        self._closed = threading.Event()
        self._http = httpx.Client(timeout=TIMEOUT_S)

    def close(self) -> None:
        self._closed.set()
        self.join(TIMEOUT_S)

    def run(self) -> None:
        connection = self._backend.connection
        own = {
            "group.id": f"{connection.prefix}-webhook",
            "auto.offset.reset": "earliest",
            "enable.auto.offset.store": False,
            "session.timeout.ms": 10_000,
            "topic.metadata.refresh.interval.ms": 5000,
            "queued.max.messages.kbytes": 4096,
            "log_level": 0,
        }
        consumer = Consumer(connection.client_config() | own)
        consumer.subscribe([connection.interventions_topic])
        while not self._closed.is_set():
            try:
                message = consumer.poll(0.2)
                if message is not None and not message.error() and self._handle(message.value() or b""):
                    consumer.store_offsets(message)
            except KafkaException as error:
                log.warning("webhook: %s", error.args[0].str())
                self._closed.wait(1)
        consumer.close()
        self._http.close()

    def _handle(self, raw: bytes) -> bool:
        """False if the server stopped first, which leaves the decision to the next one."""
        try:
            decision = decode_decision(raw)
        except (msgspec.DecodeError, ValueError, RecursionError):
            return True
        if not is_news(decision):
            return True
        while not self._closed.is_set():
            try:
                with self._backend.database.client() as client:
                    if self._tell(decision, client):
                        return True
            except Unavailable:
                pass
            self._closed.wait(1)
        return False

    def _tell(self, decision: Decision, client: Any) -> bool:
        if decision.ts is not None and decision.ts < time.time() - FRESH_S:
            metrics.WEBHOOKS.labels("too_old").inc()
            return True
        # A pause and the alert beside it are one piece of news, and have these fields in common.
        news = (decision.run_id, decision.ts, decision.step, decision.detector, decision.would)
        claim = self._backend.key("webhook", "\n".join(map(str, news)))
        if not client.set(claim, "sending", nx=True, ex=CLAIM_S):
            return bool(client.get(claim) == b"done")
        minute = self._backend.key("webhook-rate", f"{decision.action == 'alert'}:{int(time.time() // 60)}")
        unsent = self._backend.key("webhook-unsent", "")
        if client.pipeline().incr(minute).expire(minute, 120).execute()[0] > PER_MINUTE:
            outcome = "rate_limited"
        elif self._post(notice(decision, missed := int(client.get(unsent) or 0), self._public_url), decision.id):
            outcome = "sent"
        elif self._closed.is_set():
            client.delete(claim)
            return False
        else:
            outcome = "failed"
        metrics.WEBHOOKS.labels(outcome).inc()
        writes = client.pipeline().set(claim, "done", ex=2 * FRESH_S)
        writes.incrby(unsent, -missed if outcome == "sent" else 1).expire(unsent, 24 * FRESH_S).execute()
        return True

    def _post(self, body: bytes, decision_id: str) -> bool:
        headers = {"Content-Type": "application/json", "Idempotency-Key": decision_id}
        for wait_s in (*WAITS_S, None):
            asked_s = None
            try:
                with self._http.stream("POST", self._url, content=body, headers=headers) as response:
                    if response.is_success:
                        return True
                    problem, asked_s = f"HTTP {response.status_code}", amount(response.headers.get("retry-after"))
                    if response.status_code < 500 and response.status_code not in (408, 429):
                        break
            except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
                problem = type(error).__name__  # its text may hold the URL
            if wait_s is None or self._closed.wait(min(max(wait_s, asked_s or 0), LONGEST_WAIT_S)):
                break
        log.warning("the webhook did not take decision %s: %s", decision_id, problem)
        return False


def is_news(decision: Decision) -> bool:
    return decision.action in ("pause", "abort", "alert") and decision.would not in ("unblock", "resume")


def notice(decision: Decision, missed: int, public_url: str | None) -> bytes:
    """JSON that a program can read, and that Slack and its look-alikes show."""
    what = {"pause": "is paused", "abort": "was aborted"}.get(decision.action, "raised an alert")
    what = f"would get a {_inert(decision.would)} (shadow mode)" if decision.would else what
    agent = f" of {_inert(decision.agent)}" if decision.agent else ""
    lines = [f"rerail: run {_inert(decision.run_id)}{agent} {what} at step {decision.step}.", _inert(decision.message)]
    if decision.action == "pause" and decision.ttl_s:
        lines.append(f"Unless someone answers within {decision.ttl_s:g} s, it will {decision.on_timeout}.")
    if missed > 0:
        lines.append(f"{missed} earlier notices were not sent.")
    if public_url:
        lines.append(f"{public_url}/#/run?id={quote(decision.run_id, safe='')}")
    text = "\n".join(lines)
    return msgspec.json.encode({"text": text, "unfurl_links": False, "unfurl_media": False, "decision": decision})


def _inert(text: str) -> str:
    """An agent's text as a code span that can hold no mention, link, markup or line break."""
    text = printable(text[:600]).replace("`", "'").replace("@", "@\u200b").replace("://", ":\u200b//")
    return f"`{html.escape(text, quote=False)}`"
