"""Memory with very many open runs, the fleet page over them, two workers sharing a load, and one long run.

python -m benchmarks.worker_scale FOLDER
"""

import time
from itertools import cycle, islice

from benchmarks.runs import events
from benchmarks.worker_rig import arguments, count_steps, interleaved, rig, work_off
from rerail.detectors.embedding import load_embedder
from rerail.streams.store import Database, Runs
from tests.streams.driver import Driver
from tests.streams.traffic import Sender, drained, novel

MB = 1024 * 1024


def left_open(runs, count):
    """First every recorded run in full, then their first steps under new names; none of them ends."""
    for number, run in enumerate(islice(cycle(runs), count)):
        steps = run["steps"] if number < len(runs) else run["steps"][:2]
        yield from list(events(run | {"run_id": f"open-{number}", "steps": steps}))[:-1]


def memory(servers, runs, count):
    connection = servers.connection()
    database = Database(connection)
    with servers.worker(connection) as worker, database.client() as redis:
        print(f"a worker starts with {worker.peak_memory / MB:,.0f} MB", flush=True)
        Sender(connection).send(left_open(runs, count))
        drained(connection, timeout=1800)
        fleet, keys = Runs(database), database.keys
        print(f"with {sum(fleet.fleet().counts.values()):,} open runs its peak is {worker.peak_memory / MB:,.0f} MB")
        print(f"Redis then holds {redis.info('memory')['used_memory'] / MB:,.0f} MB")

        whole = [f"open-{number}" for number in range(min(len(runs), count))]
        sizes = {
            part: sum(redis.memory_usage(getattr(keys, part) + run_id, 0) or 0 for run_id in whole) / len(whole)
            for part in ("state", "summary", "journal", "decisions")
        }
        mean = sum(len(run["steps"]) for run in runs) / len(runs)
        print(f"bytes for a run of {mean:.0f} steps:", ", ".join(f"{part} {n:,.0f}" for part, n in sizes.items()))
        print(f"the largest stored state has {max(redis.strlen(keys.state + run_id) for run_id in whole):,} bytes")
        for name, filters in {"unfiltered": {}, "with a filter that nothing matches": {"agent": "none"}}.items():
            began = time.perf_counter()
            fleet.fleet(**filters)
            print(f"a fleet page, {name}: {1000 * (time.perf_counter() - began):,.0f} ms", flush=True)


def sharing(servers, runs):
    connection, traffic = servers.connection(), list(interleaved(runs, 1000))
    with servers.worker(connection) as first, servers.worker(connection) as second:
        first.wait_until(lambda: first.log.count("reading partitions") == 2)
        seconds = work_off(connection, traffic, first, second)
        partitions = [worker.log.rpartition("reading partitions")[2].count("[") for worker in (first, second)]
    shares = " and ".join(f"{spent / sum(seconds):.0%}" for spent in seconds)
    print(f"two workers took {partitions[0]} and {partitions[1]} partitions, and {shares} of the CPU time;")
    print(f"together {count_steps(traffic) / sum(seconds):,.0f} steps per CPU-second")


def long_run(servers):
    """The worker's own code in this process, saving after every step."""
    driver = Driver(servers.connection(), load_embedder())
    steps = [novel("long", number, event_id=number) for number in range(10_200)]
    for first, last in ((0, 100), (100, 300), (300, 10_000), (10_000, 10_200)):
        timed, began = first in (100, 10_000), time.process_time()
        driver.feed(steps[first:last], batch=1 if timed else 1000)
        if timed:
            cost = 1e6 * (time.process_time() - began) / (last - first)
            with driver.database.client() as redis:
                size = redis.strlen(driver.database.keys.state + "long")
            print(f"from step {first:,} of a run, a batch of one costs {cost:,.0f} µs; its state has {size:,} bytes")


def main():
    runs, options = arguments(__doc__, open=100_000)
    with rig() as servers:
        memory(servers, runs, options.open)
        sharing(servers, runs)
        long_run(servers)


if __name__ == "__main__":
    main()
