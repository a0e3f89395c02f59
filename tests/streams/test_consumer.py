"""The Faust file's promises to any handler."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from confluent_kafka import Producer

from rerail.errors import Unavailable
from rerail.streams.consumer import Subscription, consume
from tests.services import wait_for
from tests.streams.traffic import Sender, unread


class Collector:
    def __init__(self, *errors):
        self.errors, self.values = list(errors), []

    def assigned(self, partitions):
        return {}

    def handle(self, batch):
        if self.errors:
            raise self.errors.pop(0)
        self.values += [int(record.value) for records in batch.values() for record in records]

    def idle(self, lag):
        pass


@contextmanager
def consuming(connection, handler, **options):
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        ended = pool.submit(
            consume, Subscription(connection, connection.prefix, [connection.steps_topic], **options), handler, stop
        )
        try:
            yield ended
        finally:
            stop.set()


def send(connection, numbers):
    sender = Sender(connection)
    for number in numbers:
        sender.raw(str(number), str(number))
    sender.flush()


def test_a_batch_that_was_not_handled_is_never_acked(connection):
    send(connection, range(5000))
    with consuming(connection, Collector(Unavailable("for a moment"), OSError("for good"))) as ended:
        assert repr(ended.exception(90)) == "OSError('for good')"
    assert unread(connection, connection.prefix) == 5000

    with consuming(connection, second := Collector(Unavailable("for a moment"))):
        wait_for(lambda: unread(connection, connection.prefix) == 0)
    assert sorted(second.values) == list(range(5000))


def test_the_commit_passes_the_markers_of_transactions(connection, caplog):
    producer = Producer({**connection.producer_config(), "transactional.id": connection.prefix})
    producer.init_transactions(60)
    with consuming(connection, collector := Collector()):
        for number in range(3):
            producer.begin_transaction()
            producer.produce(connection.steps_topic, str(number), "key")
            producer.commit_transaction(60)
        wait_for(lambda: len(collector.values) == 3 and unread(connection, connection.prefix) == 0)
    assert collector.values == [0, 1, 2]
    assert "LOST" not in caplog.text


def test_a_refusal_to_join_the_group_is_reported(connection, caplog):
    with consuming(connection, Collector(), session_timeout_s=0.5):
        wait_for(lambda: caplog.text.count("InvalidSessionTimeout") >= 2)
