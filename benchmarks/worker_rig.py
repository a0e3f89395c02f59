"""What the worker's benchmarks share: Apache Kafka, redis-server, and recorded runs as traffic."""

import argparse
import random
import tempfile
import uuid
from collections import deque
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from benchmarks.runs import events, load_runs
from rerail.connection import Connection
from rerail.models.step import STEP_TYPES
from rerail.streams.topics import create_topics
from tests.services import Kafka, Redis, Worker
from tests.streams.traffic import Sender, drained


def arguments(description, **defaults):
    """The runs of the folder on the command line, and any further numeric options."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help="recorded runs")
    for name, default in defaults.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default:,}")
    options = parser.parse_args()
    return load_runs(options.folder), options


def interleaved(runs, at_once, in_turn=False):
    """The runs' events, with so many runs open at a time. Which one moves next is left to chance, or `in_turn`."""
    chance = random.Random(0)
    waiting = map(events, runs)
    going = deque(islice(waiting, at_once))
    while going:
        going.rotate(0 if in_turn else chance.randrange(len(going)))
        run = going.popleft()
        if event := next(run, None):
            yield event
            going.append(run)
        else:
            going.extend(islice(waiting, 1))


def count_steps(traffic):
    return sum(event["type"] in STEP_TYPES for event in traffic)


@dataclass
class Rig:
    folder: Path
    kafka: Kafka
    redis: Redis

    def connection(self, partitions=12):
        connection = Connection(self.kafka.address, self.redis.url, f"b{uuid.uuid4().hex[:8]}")
        create_topics(connection, partitions)
        return connection

    def worker(self, connection, *options):
        return Worker(connection, self.folder / f"{uuid.uuid4().hex}.log", "--session-timeout", 600, *options)


@contextmanager
def rig():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with Kafka(folder / "kafka") as kafka, Redis(folder / "redis", "--appendonly", "no") as redis:
            yield Rig(folder, kafka, redis)


def work_off(connection, traffic, *workers):
    """Let started workers clear a backlog, and return the CPU-seconds that each took."""
    before = [worker.cpu_seconds for worker in workers]
    for worker in workers:
        worker.freeze()
    Sender(connection).send(traffic)
    for worker in workers:
        worker.wake()
    drained(connection, timeout=1800)
    return [worker.cpu_seconds - spent for worker, spent in zip(workers, before, strict=True)]
