"""Things that go wrong while steps are flowing, for the fault tests and the soak."""

import threading
import time
from collections import Counter
from contextlib import contextmanager

from rerail.models.step import STEP_TYPES
from rerail.streams.store import Database, Runs, Statistics
from tests.services import Worker
from tests.streams.traffic import Reader, Sender, drained

SESSION_S = 3


class Site:
    """Kafka, Redis and some workers. Each fault leaves at least one worker running."""

    def __init__(self, connection, kafka, redis, folder):
        self.connection, self.kafka, self.redis, self.folder = connection, kafka, redis, folder
        self.workers = []
        self.started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.started:
            worker.kill()

    def add_worker(self, wait=True):
        log_file = self.folder / f"worker-{len(self.started)}.log"
        worker = Worker(self.connection, log_file, "--session-timeout", SESSION_S)
        self.started.append(worker)
        self.workers.append(worker)
        return worker.start(wait)

    def kill_worker(self):
        self.workers.pop(0).kill()
        self.add_worker()

    def freeze_worker(self):
        """Past its session timeout, so that it wakes to find that another has its partitions."""
        frozen = self.workers[-1]
        frozen.freeze()
        self.add_worker()
        time.sleep(1)
        frozen.wake()
        time.sleep(2)
        while len(self.workers) > 2:
            assert self.workers.pop(0).stop() == 0

    def add_and_remove_workers(self):
        self.add_worker()
        time.sleep(1)
        assert self.workers.pop(0).stop() == 0

    def restart_kafka(self):
        self.kafka.kill()
        self.kafka.start()

    def restart_redis(self):
        self.redis.kill()
        time.sleep(1)
        self.redis.start()

    def freeze_redis(self):
        """A save times out, and is then carried out after all."""
        self.redis.freeze()
        time.sleep(6)
        self.redis.wake()

    @contextmanager
    def flowing(self, events, per_second):
        """Send events at this pace while the block runs, then whatever is left, and wait for the workers."""
        sender, hurry = Sender(self.connection), threading.Event()

        def send():
            for start in range(0, len(events), 5):
                sender.send(events[start : start + 5], wait=False)
                hurry.wait(5 / per_second)

        thread = threading.Thread(target=send)
        thread.start()
        try:
            time.sleep(1)
            yield
        finally:
            hurry.set()
            thread.join()
        sender.flush()
        drained(self.connection, timeout=600)

    def audit(self, events, expected):
        """Count each way in which the outcome differs from `expected`, the decisions of a run without faults."""
        database = Database(self.connection)
        runs = Runs(database)
        steps = Counter(event["run_id"] for event in events if event["type"] in STEP_TYPES)
        wanted = Counter(made.id for made in expected)
        published = {made["id"] for made in Reader(self.connection).all() if made["run_id"] in steps}
        stored = Counter(made.id for run_id in steps for made in runs.decisions(run_id))
        summaries = {run_id: runs.summary(run_id) for run_id in steps}
        return {
            "decisions lost": len(wanted.keys() - published),
            "decisions invented": len(published - wanted.keys()),
            "decisions stored twice or never": (stored - wanted).total() + (wanted - stored).total(),
            "runs with a wrong step count": sum(not s or s.spent.steps != steps[r] for r, s in summaries.items()),
            "workers that died": sum(not worker.alive for worker in self.workers),
        }

    def steps_counted(self):
        return sum(hour.steps for hour in Statistics(Database(self.connection)).hours(24))


FAULTS = (
    Site.kill_worker,
    Site.freeze_worker,
    Site.add_and_remove_workers,
    Site.restart_kafka,
    Site.restart_redis,
    Site.freeze_redis,
)
