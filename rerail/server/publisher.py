"""Events into Kafka, for handlers that must know that they arrived."""

from __future__ import annotations

import asyncio
import logging
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec
from confluent_kafka import KafkaError, KafkaException, Message, Producer

from rerail.client import values
from rerail.connection import Connection
from rerail.errors import BadSettings, Unavailable
from rerail.models.step import Step, encode_step
from rerail.server import metrics

DELIVERY_S = 4  # under the 5 and 10 s after which common HTTP clients and OTLP exporters give up
PROBE_S = 1.0

log = logging.getLogger(__name__)


class Record(NamedTuple):
    run_id: str
    value: bytes


def record(step: Step) -> Record:
    """The event as it may be stored: masked, and cut as the Python client cuts it."""
    safe = msgspec.structs.replace(
        step,
        goal=step.goal and values.text(step.goal),
        content=step.content and values.text(step.content),
        args=step.args and values.arguments(step.args),
        result=step.result and values.result(step.result),
    )
    return Record(step.run_id, encode_step(safe))


class Publisher:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._producer = self._connect()
        self._closed = threading.Event()
        self._probed = threading.Event()
        self._problem: str | None = None  # found by the latest probe
        self._failing = False  # a delivery has failed, and no probe has succeeded since
        self._threads = [threading.Thread(target=job, daemon=True) for job in (self._report, self._probe)]
        for thread in self._threads:
            thread.start()

    async def publish(self, records: Sequence[Record], source: str) -> None:
        """Return once Kafka has them all, or raise `Unavailable`."""
        if not records:
            return
        try:
            if self._failing and self._problem:
                raise self._unavailable(self._problem)
            await self._deliver(records)
        except Unavailable:
            metrics.EVENTS.labels(source, "unavailable").inc(len(records))
            raise
        metrics.EVENTS.labels(source, "accepted").inc(len(records))

    def check(self) -> None:
        """Raise `Unavailable` if Kafka did not answer when it was last asked."""
        self._probed.wait()
        if problem := self._problem:
            raise self._unavailable(problem)

    def close(self) -> None:
        self._closed.set()
        self._threads[0].join()

    async def _deliver(self, records: Sequence[Record]) -> None:
        loop, left = asyncio.get_running_loop(), len(records)
        settled: asyncio.Future[str | None] = loop.create_future()

        def settle(problem: str | None) -> None:
            if not settled.done():
                settled.set_result(problem)

        def delivered(error: KafkaError | None, _: Message) -> None:
            nonlocal left
            left -= 1
            if error or not left:
                with suppress(RuntimeError):  # the loop has closed
                    loop.call_soon_threadsafe(settle, error.str() if error else None)

        try:
            for run_id, value in records:
                self._producer.produce(self._connection.steps_topic, value, run_id, on_delivery=delivered)
            problem = await asyncio.wait_for(settled, DELIVERY_S + 0.5)
        except (BufferError, TimeoutError):
            problem = "it is not taking events fast enough"
        except KafkaException as error:
            problem = error.args[0].str()
        if problem:
            self._failing = True
            raise self._unavailable(problem)

    def _connect(self) -> Producer:
        own = {
            "client.id": "rerail-server",
            "log_level": 0,
            "linger.ms": 1,
            "message.timeout.ms": DELIVERY_S * 1000,
            "queue.buffering.max.kbytes": 256 * 1024,
            "reconnect.backoff.max.ms": 1000,
            "allow.auto.create.topics": False,
        }
        try:
            return Producer(self._connection.producer_config() | own)
        except KafkaException as error:
            raise BadSettings(f"the Kafka settings are unusable: {error.args[0].str()}") from None

    def _report(self) -> None:
        while not self._closed.is_set():
            try:
                self._producer.poll(0.1)
            except (KafkaException, SystemError) as error:  # after a fatal error, a producer takes nothing more
                log.warning("making a new Kafka producer: %s", error)
                self._producer = self._connect()

    def _probe(self) -> None:
        topic = self._connection.steps_topic
        while not self._closed.is_set():
            try:
                missing = self._producer.list_topics(topic, timeout=2 * PROBE_S).topics[topic].error
                problem = f"topic {topic}: {missing.str()} (a worker makes it)" if missing else None
            except KafkaException as error:
                problem = error.args[0].str()
            if problem and not self._problem and not self._closed.is_set():
                log.warning("%s", self._unavailable(problem))
            elif self._problem and not problem:
                log.info("Kafka answers again")
            self._problem, self._failing = problem, self._failing and bool(problem)
            self._probed.set()
            self._closed.wait(PROBE_S / 4 if problem else PROBE_S)

    def _unavailable(self, problem: str) -> Unavailable:
        return Unavailable(f"Kafka at {self._connection.kafka}: {problem}")
