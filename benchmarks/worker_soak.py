"""Recorded runs through Apache Kafka and two workers, under random faults. It takes about five minutes.

python -m benchmarks.worker_soak FOLDER
"""

import random
import sys
import tempfile
import time
from collections import Counter
from itertools import count, cycle, islice
from pathlib import Path

from benchmarks.worker_rig import arguments, count_steps, interleaved
from rerail.connection import Connection
from rerail.detectors.embedding import load_embedder
from rerail.models.config import Config
from rerail.streams.store import Database, LiveSettings
from rerail.streams.topics import create_topics
from tests.services import Kafka, Redis
from tests.streams.faults import FAULTS, Site
from tests.streams.traffic import replayed

# A baseline depends on the order of runs across partitions, and silence on the clock: neither is fixed by the log.
SETTINGS = {"step_spike": {"action": "off"}, "silent_run": {"action": "off"}}


def copies(runs, steps):
    for copy in count():
        for run in runs:
            yield run | {"run_id": f"{copy}-{run['run_id']}"}
            steps -= len(run["steps"])
            if steps <= 0:
                return


def main():
    runs, options = arguments(__doc__, steps=200_000, faults=20, seed=0)
    traffic = [event | {"ts": 1e9} for event in interleaved(copies(runs, options.steps), 500)]
    expected = replayed(traffic, load_embedder(), Config(SETTINGS))
    faults = list(islice(cycle(FAULTS), options.faults))
    random.Random(options.seed).shuffle(faults)
    share = -(-len(traffic) // len(faults))

    with (
        tempfile.TemporaryDirectory() as name,
        Kafka(Path(name, "kafka")) as kafka,
        Redis(Path(name, "redis")) as redis,
    ):
        connection = Connection(kafka.address, redis.url)
        create_topics(connection)
        LiveSettings(Database(connection)).change(SETTINGS, "soak")
        with Site(connection, kafka, redis, Path(name)) as site:
            site.add_worker()
            site.add_worker()
            for number, fault in enumerate(faults):
                began = time.monotonic()
                with site.flowing(traffic[number * share : (number + 1) * share], per_second=1000):
                    fault(site)
                print(f"{fault.__name__}: caught up after {time.monotonic() - began:.0f} s", flush=True)
            audit = site.audit(traffic, expected)
            audit["steps counted twice or never"] = abs(site.steps_counted() - count_steps(traffic))

    print(f"{count_steps(traffic):,} steps, {len(expected):,} decisions; {dict(Counter(f.__name__ for f in faults))}")
    print(*(f"{name}: {number}" for name, number in audit.items()), sep="\n")
    sys.exit(any(audit.values()))


if __name__ == "__main__":
    main()
