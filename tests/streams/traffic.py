"""Made-up runs, and plain producers and consumers to carry them."""

import json
import random
import uuid
from contextlib import suppress

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, Producer, TopicPartition

from rerail.detectors.monitor import Monitor
from rerail.models.config import Config
from rerail.models.step import decode_step
from tests.services import wait_for


def start(run_id, **more):
    return {"run_id": run_id, "type": "run_start", "goal": "Find out what the widget costs", **more}


def end(run_id, **more):
    return {"run_id": run_id, "type": "run_end", "status": "completed", **more}


def repeat(run_id, **more):
    call = {"tool": "search", "args": {"q": "widget price"}, "result": "No results were found for this query."}
    return {"run_id": run_id, "type": "tool_call", **call, **more}


def novel(run_id, number, **more):
    chance = random.Random(f"{run_id} {number}")
    words = ["".join(chance.choices("abcdefghiklmnoprstuw", k=6)) for _ in range(160)]
    call = {
        "tool": "read",
        "args": {"path": f"widget costs/{words[0]}"},
        "result": "The widget costs: " + " ".join(words),
    }
    return {"run_id": run_id, "type": "tool_call", **call, **more}


def mixed(runs, seed=0, at_once=40):
    """Runs of about 20 steps, interleaved. One in three gets stuck, and half of those recover."""
    chance = random.Random(seed)

    def run(number):
        run_id = f"run-{seed}-{number}"
        steps = [novel(run_id, n) for n in range(chance.randint(5, 25))]
        if number % 3 == 0:
            steps += [repeat(run_id) for _ in range(chance.randint(3, 14))]
        if number % 6 == 0:
            steps += [novel(run_id, -n) for n in range(1, 4)]
        events = [start(run_id), *steps, end(run_id)]
        return iter([event | {"event_id": f"e{n}", "ts": 1e9 + n} for n, event in enumerate(events)])

    waiting, going = map(run, range(runs)), []
    while True:
        while len(going) < at_once and (more := next(waiting, None)):
            going.append(more)
        if not going:
            return
        chosen = chance.choice(going)
        if event := next(chosen, None):
            yield event
        else:
            going.remove(chosen)


def replayed(events, embedder, config=None):
    """The decisions of a run without brokers or faults."""
    monitor = Monitor(config or Config(), embedder)
    return [decision for event in events for decision in monitor.feed(decode_step(json.dumps(event).encode()))]


class Sender:
    def __init__(self, connection, config=None):
        self.topic = connection.steps_topic
        self.producer = Producer({**connection.producer_config(), "log_level": 0, **(config or {})})
        self.errors = []

    def raw(self, value, key, **more):
        while True:
            try:
                return self.producer.produce(self.topic, value, key, on_delivery=self._delivered, **more)
            except BufferError:
                self.producer.poll(0.1)

    def send(self, events, wait=True, **more):
        for event in events:
            self.raw(json.dumps(event), event["run_id"], **more)
        if wait:
            self.flush()

    def flush(self):
        assert not self.producer.flush(200)
        assert not self.errors

    def _delivered(self, error, _):
        if error:
            self.errors.append(error)


class Reader:
    """All of a topic's messages as JSON, in `seen`."""

    def __init__(self, connection, topic=None):
        topic = topic or connection.interventions_topic
        options = {"group.id": uuid.uuid4().hex, "enable.auto.commit": False, "fetch.wait.max.ms": 20, "log_level": 0}
        self.consumer = Consumer({**connection.client_config(), **options})
        numbers = self.consumer.list_topics(topic, timeout=60).topics[topic].partitions
        self.partitions = [TopicPartition(topic, number, OFFSET_BEGINNING) for number in numbers]
        self.consumer.assign(self.partitions)
        self.seen = []

    def poll(self):
        self.seen += [json.loads(m.value()) for m in self.consumer.consume(10_000, 0.02) if not m.error()]
        return self.seen

    def wait(self, **fields):
        """The first message with these fields."""
        return wait_for(lambda: next((m for m in self.poll() if fields.items() <= m.items()), None), what=fields)

    def all(self):
        """Everything that the topic holds now."""
        marks = [self.consumer.get_watermark_offsets(partition, timeout=60) for partition in self.partitions]
        wait_for(lambda: len(self.poll()) >= sum(high - low for low, high in marks), every=0)
        return self.seen


def unread(connection, group=None):
    """How many steps the workers have yet to commit."""
    config = {**connection.client_config(), "group.id": group or f"{connection.prefix}.worker", "log_level": 0}
    consumer = Consumer(config)
    try:
        topic = connection.steps_topic
        partitions = [TopicPartition(topic, n) for n in consumer.list_topics(topic, 60).topics[topic].partitions]
        committed = consumer.committed(partitions, timeout=60)
        return sum(consumer.get_watermark_offsets(p, timeout=60)[1] - max(p.offset, 0) for p in committed)
    finally:
        consumer.close()


def drained(connection, timeout=200):
    def caught_up():
        with suppress(KafkaException):  # a broker that has just restarted is not yet the group's coordinator
            return unread(connection) == 0

    wait_for(caught_up, timeout, "the workers to catch up", every=0.3)
