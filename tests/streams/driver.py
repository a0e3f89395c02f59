"""A worker's processing without Kafka: the quick way to fill a store."""

import json
import time
from collections import Counter
from dataclasses import dataclass

from rerail.detectors.core import Core
from rerail.models.decision import decode_decision
from rerail.streams.processor import Processor
from rerail.streams.store import Database, LiveSettings
from rerail.streams.store.changes import Keeping


@dataclass
class Record:
    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    timestamp_type: int = 1


class Driver:
    """`Driver(connection, embedder).feed(events)` saves what a worker would. Only `connection.redis` is used."""

    def __init__(self, connection, embedder, keeping=None, core=None):
        self.connection = connection
        self.database = Database(connection)
        self.settings = LiveSettings(self.database)
        self.letters = []
        core = core or Core(embedder)
        self.processor = Processor(connection, self.database, core, self.publish, keeping or Keeping())
        self.resume()

    def publish(self, letters):
        self.letters += letters

    def resume(self):
        self.offsets = Counter(self.processor.resume("driven", range(4)))

    def feed(self, events, at=None, partition=0, batch=1000):
        """Apply events, given as dicts, at log time `at`; return the decisions."""
        before, events = len(self.letters), list(events)
        for start in range(0, len(events), batch):
            records = []
            for event in events[start : start + batch]:
                stamp, key, value = round(1000 * (at or time.time())), event["run_id"].encode(), json.dumps(event)
                records.append(Record("steps", partition, self.offsets[partition], stamp, key, value.encode()))
                self.offsets[partition] += 1
            self.processor.process(self.settings.current(), {partition: records})
        topic = self.connection.interventions_topic
        return [decode_decision(letter.value) for letter in self.letters[before:] if letter.topic == topic]
