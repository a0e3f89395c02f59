"""When a run may be thinned: only once every decision that it can draw is in the spool.

A worker commits an offset after the decisions for it are on the interventions topic. So we note the workers' offsets,
then the end of that topic, and wait until the spool has reached that end.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from confluent_kafka import ConsumerGroupTopicPartitions, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, OffsetSpec  # type: ignore[attr-defined]

from rerail.archive.intake import Intake, Position
from rerail.archive.spool import Horizon, Kind
from rerail.connection import Connection
from rerail.errors import Unavailable
from rerail.streams.handler import Rewind
from rerail.streams.topics import worker_group

TIMEOUT_S = 5
STALLED_S = 120  # a partition that ends in transaction markers never seems to be read to its end


class Span(NamedTuple):
    low: int
    high: int


class Logs:
    """What the brokers say of the two topics."""

    def __init__(self, connection: Connection) -> None:
        self.topics: dict[Kind, str] = {"step": connection.steps_topic, "decision": connection.interventions_topic}
        self._connection = connection
        self._admin = AdminClient({**connection.client_config(), "log_level": 0})
        self._embedded = ""

    def embedded(self) -> bool:
        """Whether this is the broker of `rerail dev`, which has no topic ids and forgets everything when it stops."""
        with self._errors():
            cluster = self._admin.list_topics(timeout=TIMEOUT_S)
        if (cluster.cluster_id or "").startswith("mockCluster"):
            self._embedded = f"{cluster.cluster_id} {[broker.port for broker in cluster.brokers.values()]}"
        return bool(self._embedded)

    def ids(self) -> dict[Kind, str]:
        if self._embedded and self.embedded():
            return dict.fromkeys(self.topics, self._embedded)
        with self._errors():
            found = self._admin.describe_topics(TopicCollection([*self.topics.values()]), request_timeout=TIMEOUT_S)
            return {kind: str(found[name].result().topic_id) for kind, name in self.topics.items()}

    def decisions_kept_s(self) -> float:
        """For how long a decision is sure to stay; 0 if that is not known."""
        try:
            resource = ConfigResource("topic", self.topics["decision"])
            config = self._admin.describe_configs([resource], request_timeout=TIMEOUT_S)[resource].result()
        except KafkaException:
            return 0.0
        return max(0.0, int(config["retention.ms"].value) / 1000) if config["retention.bytes"].value == "-1" else 0.0

    def look(self) -> tuple[list[int], dict[Kind, list[Span]]]:
        """The workers' offsets, and then the span of every partition."""
        with self._errors():
            group, partitions = worker_group(self._connection), self._partitions("step")
            asked = [ConsumerGroupTopicPartitions(group, partitions)]
            answer = self._admin.list_consumer_group_offsets(asked, request_timeout=TIMEOUT_S)[group].result()
            committed = {one.partition: one.offset for one in answer.topic_partitions}
            steps, decisions = self._spans(partitions), self._spans(self._partitions("decision"))
        worked = [at if 0 <= (at := committed.get(part, 0)) <= span.high else 0 for part, span in enumerate(steps)]
        return worked, {"step": steps, "decision": decisions}

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            raise Unavailable(f"Kafka at {self._connection.kafka}: {error.args[0].str()}") from None

    def _partitions(self, kind: Kind) -> list[TopicPartition]:
        topic = self._admin.list_topics(self.topics[kind], timeout=TIMEOUT_S).topics[self.topics[kind]]
        if topic.error:
            raise KafkaException(topic.error)
        return [TopicPartition(self.topics[kind], part) for part in range(len(topic.partitions))]

    def _spans(self, partitions: list[TopicPartition]) -> list[Span]:
        ends = []
        for spec in (OffsetSpec.earliest(), OffsetSpec.latest()):  # type: ignore[no-untyped-call]
            asked = self._admin.list_offsets(dict.fromkeys(partitions, spec), request_timeout=TIMEOUT_S)
            found = {one.partition: answer.result().offset for one, answer in asked.items()}
            ends.append([found[one.partition] for one in partitions])
        return list(map(Span, *ends))


class Lookout:
    """Follows the horizon of one pair of logs."""

    def __init__(self, logs: Logs, intake: Intake) -> None:
        self._logs, self._intake = logs, intake
        self._awaited: tuple[list[int], list[Span]] | None = None
        self._judged: list[int] = []
        self._clocks: dict[int, float] = {}
        self._behind: dict[int, tuple[int, float]] = {}  # partition: the position, and since when it is there

    def horizon(self) -> Horizon:
        before, now = self._intake.positions(), time.time()
        worked, spans = self._logs.look()
        for kind, parts in spans.items():
            for part, (low, high) in enumerate(parts):
                was = before[kind].get(part, Position()).next
                # A gap among decisions is best dated by the record that follows it, if there is one.
                if was > high or (kind == "decision" and was < low == high):
                    self._intake.realign(kind, part, was, high)
                    if was > high:
                        raise Rewind
        positions = self._intake.positions()
        reached = {kind: [positions[kind].get(n, Position()) for n in range(len(spans[kind]))] for kind in spans}
        self._advance_judged(worked, spans["decision"], reached["decision"])
        return Horizon(self._clock(now, spans["step"], reached["step"]), worked, self._judged)

    def _advance_judged(self, worked: list[int], ends: list[Span], reached: list[Position]) -> None:
        """Under steady traffic the end of the topic is never reached, so an earlier one is kept to aim at."""
        latest = worked, ends
        for offsets, spans in filter(None, (self._awaited, latest)):
            if all(position.next >= span.high for position, span in zip(reached, spans, strict=False)):
                self._judged, self._awaited = offsets, None
            else:
                self._awaited = self._awaited or latest
        self._judged = list(map(min, self._judged, worked))

    def _clock(self, now: float, spans: list[Span], reached: list[Position]) -> float:
        """The log time up to which every partition has been read. A backlog makes no run look idle."""
        for part, (span, position) in enumerate(zip(spans, reached, strict=True)):
            read = max(position.next, span.low) >= span.high
            if read or self._behind.get(part, (None,))[0] != position.next:
                self._behind[part] = position.next, now
            done = read or now - self._behind[part][1] > STALLED_S
            self._clocks[part] = max(self._clocks.get(part, 0.0), now if done else min(position.at, now))
        return min(self._clocks[part] for part in range(len(spans)))
