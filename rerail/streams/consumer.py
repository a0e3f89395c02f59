"""The only file that knows Faust: an agent that feeds a `Handler` with batches, and acks what it has handled.

Faust's own fetch loop costs more per event than the detectors do, and its acks can lose events. So the agent's event
is a whole poll, and offsets are tracked here. Faust keeps the group membership, the agent and the lifecycle.
"""

from __future__ import annotations

import asyncio
import logging
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import faust
from aiokafka import TopicPartition
from aiokafka.errors import IllegalStateError, KafkaError, NoOffsetForPartitionError, OffsetOutOfRangeError
from aiokafka.helpers import create_ssl_context
from faust.transport.drivers.aiokafka import AIOKafkaConsumerThread, Consumer, Transport
from mode.threads import WorkerThread

from rerail.connection import Connection
from rerail.errors import BadSettings, Unavailable
from rerail.streams import metrics
from rerail.streams.handler import Batch, Handler, LastCall, Partition, Rewind

BATCH_RECORDS = 2000
IDLE_S = 0.5
SEEK_TIMEOUT_S = 10
COMMIT_TIMEOUT_S = 2
STOP_TIMEOUT_S = 8
LAST_CALL_S = 10

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Subscription:
    connection: Connection
    group: str
    topics: Sequence[str]
    session_timeout_s: float = 10  # how long a dead member's partitions wait
    fetch_wait_ms: int = 100  # Faust's 1,500 would hold a busy partition behind the idle ones on the same broker


def consume(subscription: Subscription, handler: Handler, stop: threading.Event) -> None:
    """Read until `stop` is set, through outages. The topics must exist. Works in any thread."""
    while not stop.is_set():
        try:
            asyncio.run(_App(subscription, handler).run(stop))
        except KafkaError as error:
            log.warning("rejoining the consumer group after %r", error)
            stop.wait(1)


@dataclass
class _Poll:
    epoch: int
    batch: Batch
    ends: dict[Partition, int]
    lag: dict[Partition, int]
    taken: asyncio.Future[None] = field(init=False)


class _App(faust.App):
    logger = logging.getLogger("faust.app")

    def __init__(self, subscription: Subscription, handler: Handler) -> None:
        servers = subscription.connection.kafka.split(",")
        super().__init__(
            subscription.group,
            broker=[f"kafka://{server.strip().rpartition('://')[2]}" for server in servers],
            broker_credentials=_credentials(subscription.connection),
            broker_session_timeout=subscription.session_timeout_s,
            broker_heartbeat_interval=min(1, subscription.session_timeout_s / 4),
            broker_request_timeout=max(40, subscription.session_timeout_s),
            broker_commit_interval=1,
            consumer_auto_offset_reset="none",  # `_place` chooses, and says what was lost
            consumer_metadata_max_age_ms=10_000,  # finds new partitions
            env={},  # or a BROKER_URL that is meant for something else would override ours
            stream_recovery_delay=0,
            stream_wait_empty=False,
            table_standby_replicas=0,
            topic_allow_declare=False,
            topic_disable_leader=True,
            web_enabled=False,
        )
        self.boot_strategy.enable_kafka_producer = False
        self.subscription = subscription
        self.handler = handler
        self.epoch = 0  # a poll from an earlier epoch is dropped, and its records are read again
        self.acked: dict[Partition, int] = {}
        self.failure: BaseException | None = None
        self.quiet_polls = 0  # in a row
        self._complained = 0.0

    def _create_directories(self) -> None:
        """They are for Tables, and would litter the working directory."""

    def _new_transport(self) -> Any:
        return _Transport(self.conf.broker_consumer, self)

    async def run(self, stop: threading.Event) -> None:
        self.polls = self.channel(maxsize=1)
        self.topics.add(self.topic(*self.subscription.topics))
        self.agent(self.polls, name="rerail")(self._agent)
        self.finalize()
        consumer: Any = self.consumer
        started = asyncio.ensure_future(self.start())
        while not (stop.is_set() or self.failure or self.crashed or (started.done() and started.exception())):
            await asyncio.sleep(0.2)
            consumer.check()
        if isinstance(stop, LastCall) and stop.is_set():
            self.quiet_polls, deadline = 0, time.monotonic() + LAST_CALL_S
            while self.quiet_polls < 2 and not self.failure and time.monotonic() < deadline:
                await asyncio.sleep(0.05)
        self.epoch += 1
        failure = self.failure or self.crash_reason or (started.exception() if started.done() else None)
        with suppress(TimeoutError):
            await asyncio.wait_for(self.stop(), STOP_TIMEOUT_S)
        if failure:
            raise failure

    async def _agent(self, stream: faust.StreamT[_Poll]) -> None:
        next_idle = 0.0
        async for poll in stream:
            poll.taken.set_result(None)  # seen when the handler has returned, since that holds the loop
            if poll.epoch != self.epoch:
                continue
            try:
                if poll.batch:
                    self.handler.handle(poll.batch)
                self.acked.update(poll.ends)
                self.quiet_polls = 0 if poll.batch else self.quiet_polls + 1
                if time.monotonic() >= next_idle:
                    next_idle = time.monotonic() + IDLE_S * 0.9
                    metrics.LAG.labels(self.subscription.group).set(sum(poll.lag.values()))
                    self.handler.idle(poll.lag)
            except Exception as error:
                await self.recover(error)

    async def recover(self, error: Exception) -> None:
        self.epoch += 1
        if isinstance(error, Rewind | OffsetOutOfRangeError | NoOffsetForPartitionError | IllegalStateError):
            log.debug("rewinding after %r", error)
            await asyncio.sleep(0.01)
        elif isinstance(error, Unavailable | KafkaError | TimeoutError):
            metrics.RETRIES.labels(self.subscription.group).inc()
            if time.monotonic() > self._complained + 30:
                self._complained = time.monotonic()
                log.warning(
                    "nothing is lost; waiting for %s", error if isinstance(error, Unavailable) else f"Kafka: {error!r}"
                )
            await asyncio.sleep(0.5)
        else:
            self.failure = error


class _Daemon(WorkerThread):
    def start(self) -> None:
        self.daemon = True
        super().start()


class _Thread(AIOKafkaConsumerThread):
    logger = logging.getLogger("faust.thread")
    Worker = _Daemon

    async def on_thread_stop(self) -> None:
        """While the broker is down, aiokafka's leave-taking hangs or raises. The session then times out instead."""
        self.thread_loop.set_exception_handler(lambda *_: None)
        await asyncio.wait([asyncio.ensure_future(super().on_thread_stop())], timeout=COMMIT_TIMEOUT_S)


class _Consumer(Consumer):
    app: _App
    logger = logging.getLogger("faust.consumer")

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    async def perform_seek(self) -> None:
        """Faust calls this after each rebalance."""
        self.app.epoch += 1

    async def on_partitions_revoked(self, revoked: Any) -> None:
        self.app.epoch += 1
        await self.commit()
        self.app.acked.clear()
        await super().on_partitions_revoked(revoked)

    async def commit(self, topics: Any = None, start_new_transaction: bool = True) -> bool:
        """One that fails only means that some records are read again."""
        new = {TopicPartition(*p): n for p, n in self.app.acked.items() if self._committed_offset.get(p) != n}  # type: ignore[call-overload]
        with suppress(KafkaError, TimeoutError):
            if new:
                await self._call(COMMIT_TIMEOUT_S, self._thread._ensure_consumer().commit, new)
                self._committed_offset.update(new)
        return True

    def check(self) -> None:
        """aiokafka holds an error of the group, such as a refusal to join, until someone polls. No one may."""
        kafka: Any = self._thread._consumer

        async def look() -> None:
            try:
                kafka._coordinator.check_errors()
                if kafka._fetcher.error_future.done():
                    raise KafkaError("the fetcher has stopped")
            except KafkaError as error:
                self.app.failure = error

        if kafka and kafka._coordinator and self._thread.thread_loop.is_running():
            asyncio.run_coroutine_threadsafe(look(), self._thread.thread_loop)

    def verify_event_path(self, now: float, tp: Any) -> None:
        """Faust's check for a stalled stream counts events that no longer pass through it."""

    async def _drain_messages(self, fetcher: Any) -> None:
        app, sought, announced = self.app, None, None
        self._thread._ensure_consumer()._fetcher._fetch_max_wait_ms = app.subscription.fetch_wait_ms
        while not (self.should_stop or fetcher.should_stop or app.failure):
            epoch = app.epoch
            try:
                if not self.flow_active:
                    await asyncio.sleep(0.02)
                elif sought != epoch:
                    partitions = {Partition(*tp) for tp in self.assignment()}
                    wanted = {**app.acked, **app.handler.assigned(partitions)}
                    await self._call(SEEK_TIMEOUT_S, self._place, partitions, wanted)
                    if partitions != announced:
                        names = ", ".join(f"{topic}[{number}]" for topic, number in sorted(partitions))
                        log.info("reading partitions: %s", names or "none")
                    sought, announced = epoch, partitions
                else:
                    poll = await self._thread.call_thread(self._poll, epoch)
                    poll.taken = asyncio.get_running_loop().create_future()
                    await app.polls.put(poll)
                    await asyncio.wait([poll.taken], timeout=2)  # a poll made sooner would only grow stale
                    if not poll.taken.done():  # Faust empties its channels in a rebalance
                        app.epoch += 1
            except Exception as error:
                await app.recover(error)

    async def _call(self, timeout: float, function: Any, *arguments: Any) -> None:
        await self._thread.call_thread(lambda: asyncio.wait_for(function(*arguments), timeout))

    # The rest runs in Faust's consumer thread.

    async def _place(self, partitions: set[Partition], wanted: Mapping[Partition, int]) -> None:
        if not partitions:
            return
        kafka = self._thread._ensure_consumer()
        tps = [TopicPartition(*partition) for partition in partitions]
        firsts, ends = await kafka.beginning_offsets(tps), await kafka.end_offsets(tps)
        for tp in tps:
            offset = wanted[tp] if tp in wanted else await kafka.committed(tp)
            if offset is not None and offset < firsts[tp]:
                metrics.LOST.labels(self.app.subscription.group).inc(firsts[tp] - offset)
                log.error("EVENTS LOST: the broker dropped %d unread events of %s[%d]", firsts[tp] - offset, *tp)
            elif offset is not None and offset > ends[tp]:
                log.warning("%s[%d] has shrunk; going on from its end", *tp)
            kafka.seek(tp, min(max(offset or 0, firsts[tp]), ends[tp]))

    async def _poll(self, epoch: int) -> _Poll:
        kafka = self._thread._ensure_consumer()
        poll = _Poll(epoch, {}, {}, {})
        if not kafka.assignment():
            await asyncio.sleep(IDLE_S)
            return poll
        fetched = await kafka.getmany(timeout_ms=IDLE_S * 1000, max_records=BATCH_RECORDS)
        poll.batch = {Partition(*tp): records for tp, records in fetched.items()}
        assignment = kafka._subscription.subscription.assignment
        for tp in assignment.tps:
            state = assignment.state_value(tp)
            if state.has_valid_position and state.highwater is not None:
                partition = Partition(*tp)
                poll.ends[partition] = state.position
                poll.lag[partition] = max(state.highwater - state.position, 0)
        return poll


class _Transport(Transport):
    Consumer = _Consumer


def _credentials(connection: Connection) -> Any:
    context = None
    if connection.kafka_security_protocol.endswith("SSL"):
        try:
            context = create_ssl_context(
                cafile=connection.kafka_ssl_ca, certfile=connection.kafka_ssl_cert, keyfile=connection.kafka_ssl_key
            )
        except OSError as error:
            raise BadSettings(f"the RERAIL_KAFKA_SSL_* files cannot be used: {error}") from None
    if connection.kafka_security_protocol.startswith("SASL"):
        return faust.SASLCredentials(
            username=connection.kafka_sasl_username,
            password=connection.kafka_sasl_password,
            mechanism=connection.kafka_sasl_mechanism,
            ssl_context=context,
        )
    return faust.SSLCredentials(context) if context else None
