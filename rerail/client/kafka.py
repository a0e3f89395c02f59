"""Steps out and decisions in over Kafka. The agent's threads only enqueue; one thread per client does the rest."""

from __future__ import annotations

import atexit
import ctypes
import os
import struct
import sys
import threading
from collections import deque
from time import monotonic, sleep
from weakref import WeakKeyDictionary, WeakSet

import msgspec
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

from rerail.client.inbox import Inbox, lock
from rerail.client.transport import Listener, Transport, log
from rerail.connection import Connection
from rerail.errors import BadSettings
from rerail.models.decision import decode_decision
from rerail.models.step import Step, encode_step

BUFFER_KB = 32 * 1024
BUFFER_MS = 15 * 60 * 1000
EXIT_S = 2.0  # the longest that unsent steps delay the end of the process
POLL_S = 0.05
SURVEY_S = 10.0  # between looks at the topic's partitions, and at which of them are still needed
PATIENCE_S = 2.0  # for the answer to one such look
TAIL = 2000  # records read back on joining a partition, which covers those published while connecting
OFFSET_TAIL = -2000  # librdkafka's base for offsets that count from the end


def murmur2(key: bytes) -> int:
    """The hash by which Kafka's Java producer picks a partition."""
    prime, word = 0x5BD1E995, 0xFFFFFFFF
    whole = len(key) // 4 * 4
    value = 0x9747B28C ^ len(key)
    for (part,) in struct.iter_unpack("<I", key[:whole]):
        part = part * prime & word
        value = (value * prime ^ (part ^ part >> 24) * prime) & word
    if whole < len(key):
        value = (value ^ int.from_bytes(key[whole:], "little")) * prime & word
    value = (value ^ value >> 13) * prime & word
    return (value ^ value >> 15) & 0x7FFFFFFF


class KafkaTransport(Transport):
    def __init__(self, connection: Connection, on_decision: Listener | None) -> None:
        super().__init__(on_decision)
        self.connection = connection
        self.opened: deque[str] = deque(maxlen=100_000)  # runs whose partition may not be read yet
        self._closed = False
        self._link: _Link | None = _Link(self)
        _transports.add(self)

    def open(self, run_id: str) -> Inbox:
        inbox = super().open(run_id)
        self.opened.append(run_id)
        return inbox

    def _publish(self, step: Step) -> None:
        link = self._link or self._relink()
        try:
            link.producer.produce(self.connection.steps_topic, encode_step(step), step.run_id)
        except BufferError:
            self.warn_once("full", "rerail's buffer is full: new steps are dropped until Kafka takes the old ones")

    def _relink(self) -> _Link:
        with lock:
            if self._closed:
                raise RuntimeError("the client is closed")
            self._link = self._link or _Link(self)
            return self._link

    def flush(self, timeout_s: float) -> bool:
        link = self._link
        return link.flush(timeout_s) if link else True

    def close(self, wait: bool = True) -> None:
        self._closed, self.answering = True, False
        if link := self._link:
            link.stopping = True
            if wait and link is not threading.current_thread():
                link.join(0.1 if link.down else EXIT_S + 0.5)

    def lost(self, reason: str) -> None:
        self.answering = False
        self.warn_once("down", f"rerail cannot use Kafka at {self.connection.kafka}; agents carry on: {reason}")
        for inbox in self.inboxes():
            inbox.wake()

    def regained(self) -> None:
        self.answering = True
        self._warned.clear()
        log.info("rerail has reached Kafka at %s again", self.connection.kafka)

    def unlink(self) -> None:
        self._link = None

    def forked(self) -> None:
        """librdkafka's threads are gone in a child, and freeing its handles would wait for them for ever."""
        if self._link:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._link))
        self.unlink()


class _Link(threading.Thread):
    """One process's producer and consumer, and the thread that serves them."""

    def __init__(self, transport: KafkaTransport) -> None:
        super().__init__(name="rerail", daemon=True)
        self.transport = transport
        self.topic = transport.connection.interventions_topic
        self.stopping = False
        self.down = False
        self.survey_at = 0.0
        self.patience = POLL_S  # short at first, so that a refused connection is noticed at once
        self.counts: set[int] = set()  # of partitions; after the topic grows, decisions may go by either
        self.assigned: set[int] = set()
        self.hashes: WeakKeyDictionary[Inbox, int] = WeakKeyDictionary()
        shared = {
            "client.id": "rerail-client",
            "log_level": 0,
            "allow.auto.create.topics": False,
            "reconnect.backoff.max.ms": 1000,
            "socket.keepalive.enable": True,
            "topic.metadata.refresh.interval.ms": round(SURVEY_S * 1000),
            "topic.metadata.propagation.max.ms": BUFFER_MS,
        }
        producing = {
            "error_cb": self._on_error,
            "on_delivery": self._on_failure,
            "delivery.report.only.error": True,
            "linger.ms": 2,
            "queue.buffering.max.kbytes": BUFFER_KB,
            "message.timeout.ms": BUFFER_MS,
        }
        consuming = {
            "group.id": f"{transport.connection.prefix}-client",  # required, but never joined or committed to
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "fetch.wait.max.ms": round(POLL_S * 1000),
            "queued.max.messages.kbytes": 4096,
            "fetch.queue.backoff.ms": 10,
        }
        try:
            self.producer = Producer(transport.connection.producer_config() | shared | producing)
            self.consumer = Consumer(transport.connection.client_config() | shared | consuming)
        except KafkaException as error:
            raise BadSettings(f"the Kafka settings are unusable: {error.args[0].str()}") from None
        if multiprocessing := sys.modules.get("multiprocessing.util"):  # its children exit without `atexit`
            multiprocessing.Finalize(None, _close_all, exitpriority=0)
        self.start()

    def run(self) -> None:
        while not self.stopping:
            try:
                self.producer.poll(0)
                if monotonic() >= self.survey_at:
                    self._survey()
                self._follow_new_runs()
                self._receive()
            except Exception as error:
                self._fail(repr(error))
                if isinstance(error, KafkaException) and error.args[0].fatal():
                    break  # this producer is finished; the next step makes a new one
                sleep(POLL_S)
        self.flush(EXIT_S)
        self.transport.unlink()
        self.producer.purge(blocking=False)
        self.producer.poll(0)
        self.consumer.close()
        del self.producer, self.consumer  # their callbacks refer to this object

    def flush(self, timeout_s: float) -> bool:
        producer, deadline = self.producer, monotonic() + timeout_s
        while len(producer) and not self.down and monotonic() < deadline:
            producer.poll(0.005)
        return not len(producer)

    def _survey(self) -> None:
        """Learn how the topic is partitioned, and read just the partitions of the open runs."""
        self.survey_at = monotonic() + 0.25
        try:
            if self.down or not self.counts:  # unasked, a producer takes up to a second to get going
                self.producer.list_topics(self.transport.connection.steps_topic, timeout=self.patience)
                self.producer.poll(0)  # errors from the outage must not start another
            topic = self.consumer.list_topics(self.topic, timeout=self.patience).topics[self.topic]
        except KafkaException as error:
            if self.patience >= PATIENCE_S:
                self._fail(error.args[0].str())
            self.patience, self.survey_at = min(self.patience * 2, PATIENCE_S), 0.0
            return
        if topic.error or not topic.partitions:
            self._fail(
                f"topic {self.topic}: {topic.error.str() if topic.error else 'no partitions'} (a worker makes it)"
            )
            return
        if self.down:
            self.down = False
            self.transport.regained()
        self.patience, self.survey_at = POLL_S, monotonic() + SURVEY_S
        self.counts = {count for count in self.counts if count < len(topic.partitions)} | {len(topic.partitions)}
        inboxes = self.transport.inboxes()
        self.hashes.update({inbox: murmur2(inbox.run_id.encode()) for inbox in inboxes if inbox not in self.hashes})
        needed = {self.hashes[inbox] % count for inbox in inboxes for count in self.counts}
        if idle := self.assigned - needed:
            self.consumer.incremental_unassign([TopicPartition(self.topic, number) for number in idle])
            self.assigned -= idle
        self._assign(needed)

    def _follow_new_runs(self) -> None:
        while self.counts and self.transport.opened:
            hashed = murmur2(self.transport.opened.popleft().encode())
            self._assign({hashed % count for count in self.counts})

    def _assign(self, needed: set[int]) -> None:
        if new := needed - self.assigned:
            self.consumer.incremental_assign([TopicPartition(self.topic, number, OFFSET_TAIL - TAIL) for number in new])
            self.assigned |= new

    def _receive(self) -> None:
        first = self.consumer.poll(POLL_S if self.assigned or self.down else 0.01)
        if first is None:
            return
        decisions = []
        for message in [first, *self.consumer.consume(1000, 0)]:
            if error := message.error():
                self.survey_at = min(self.survey_at, monotonic() + 1)
                self.transport.warn_once("read", f"rerail cannot read {self.topic}: {error.str()}")
            elif self.transport.follows((message.key() or b"").decode(errors="replace")):
                try:
                    decisions.append(decode_decision(message.value() or b""))
                except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as problem:
                    self.transport.warn_once("decode", f"rerail ignores an unreadable decision: {problem}")
        self.transport.deliver(decisions)

    def _on_error(self, error: KafkaError) -> None:
        if error.code() in (KafkaError._ALL_BROKERS_DOWN, KafkaError._AUTHENTICATION, KafkaError._SSL):
            self._fail(error.str())

    def _on_failure(self, error: KafkaError | None, message: Message) -> None:
        if error and not self.stopping:
            self.transport.warn_once("lost", f"rerail lost steps on the way to {message.topic()}: {error.str()}")

    def _fail(self, reason: str) -> None:
        if not self.down:
            self.down = True
            self.survey_at = min(self.survey_at, monotonic() + 0.25)
            self.transport.lost(reason)


_transports: WeakSet[KafkaTransport] = WeakSet()


@atexit.register
def _close_all() -> None:
    for wait in (False, True):
        for transport in list(_transports):
            transport.close(wait)


def _after_fork() -> None:
    for transport in list(_transports):
        transport.forked()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
