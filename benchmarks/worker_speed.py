"""Steps per CPU-second of a worker on Apache Kafka, against the plain build; and its decisions against `replay`'s.

    python -m benchmarks.worker_speed FOLDER

Each case has a new process, so caches are cold. Start-up is not counted, for either build.
"""

import json
import subprocess
import sys
from importlib.util import find_spec

from benchmarks.worker_rig import arguments, count_steps, interleaved, rig, work_off
from tests.services import Process, environment
from tests.streams.traffic import Reader


def measure(servers, name, traffic, partitions=12):
    connection = servers.connection(partitions)
    with servers.worker(connection) as worker:
        before = servers.redis.cpu_seconds
        (seconds,) = work_off(connection, traffic, worker)
    steps = count_steps(traffic)
    redis = 1e6 * (servers.redis.cpu_seconds - before) / steps
    print(f"{name:<44}{steps / seconds:>8,.0f} steps per CPU-second; Redis adds {redis:.0f} µs a step", flush=True)
    return steps / seconds, connection


def plain(servers, traffic, batch):
    connection = servers.connection()
    command = [sys.executable, "-m", "benchmarks.worker_plain", batch]
    with Process(command, servers.folder / f"plain-{batch}.log", environment(connection)) as process:
        process.wait_until(lambda: "reading partitions" in process.log)
        (seconds,) = work_off(connection, traffic, process)
    rate = count_steps(traffic) / seconds
    print(f"{f'plain build, in batches of {batch}':<44}{rate:>8,.0f} steps per CPU-second", flush=True)
    return rate


def compare(servers, connection, traffic):
    file = servers.folder / "events.jsonl"
    file.write_text("".join(json.dumps(event) + "\n" for event in traffic))
    lines = subprocess.check_output([sys.executable, "-m", "rerail", "replay", "--json", file], text=True).splitlines()

    def comparable(decisions):
        """Only a worker has log times; and what a baseline holds depends on the order across partitions."""
        return sorted(json.dumps(m | {"ts": 0}, sort_keys=True) for m in decisions if m.get("detector") != "step_spike")

    ours, theirs = comparable(Reader(connection).all()), comparable(map(json.loads, lines))
    differ = sorted(set(ours) ^ set(theirs))
    print(f"decisions, step_spike aside: {len(ours):,} from the worker, {len(theirs):,} from replay")
    print(f"{len(differ)} differ", *differ[:5], sep="\n")
    return ours == theirs


def main():
    runs, options = arguments(__doc__, sample=250)
    traffic = list(interleaved(runs, 1000))
    stuck = [run for run in runs if (run.get("label") or {}).get("verdict") == "stuck"]
    print(f"{len(runs):,} runs, {count_steps(traffic):,} steps; the plain build gets the first {options.sample} runs")
    with rig() as servers:
        rate, connection = measure(servers, "worker, 1,000 runs open at a time", traffic)
        same = compare(servers, connection, traffic)
        measure(servers, "worker, only the stuck runs", list(interleaved(stuck, 1000)))
        measure(
            servers,
            "worker, one step of a run in each batch",
            list(interleaved(runs, len(runs), in_turn=True)),
            partitions=1,
        )
        if find_spec("sentence_transformers"):
            sample = list(interleaved(runs[: options.sample], 1000))
            best = max(plain(servers, sample, batch) for batch in (1, 512))
            print(f"worker against the faster plain build: {rate / best:.1f} times")
        else:
            print("the plain build needs the sentence-transformers extra")
    sys.exit(not same)


if __name__ == "__main__":
    main()
