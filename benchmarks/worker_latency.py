"""From publishing a step to receiving the decision on it, at a steady rate over many open runs.

    python -m benchmarks.worker_latency FOLDER

One step in `--every` asks for a reply; those, and all that draw a decision, are timed. It needs an otherwise idle
machine, and says how idle it was.
"""

import json
import os
import statistics
import threading
import time
from itertools import islice
from pathlib import Path

from benchmarks.worker_rig import arguments, interleaved, rig
from rerail.models.step import STEP_TYPES
from tests.streams.traffic import Reader, Sender

WARM_UP_S = 20  # for the JVM


def machine_seconds():
    user, nice, system, *_ = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK")


def main():
    runs, options = arguments(__doc__, rate=500, open=1000, seconds=40, every=5)
    steps = (event for event in interleaved(runs, options.open) if event["type"] in STEP_TYPES)
    traffic = list(islice(steps, options.rate * (WARM_UP_S + options.seconds)))
    keys = [(step["run_id"], step["step"]) for step in traffic]
    asks = set(keys[:: options.every])
    encoded = [json.dumps(s | {"event_id": s["step"], "reply": k in asks}) for s, k in zip(traffic, keys, strict=True)]
    del runs, steps, traffic
    sent, answers = {}, {}

    with rig() as servers, servers.worker(connection := servers.connection()) as worker:
        sender, consumer = Sender(connection, {"linger.ms": 1}), Reader(connection).consumer
        marks = []

        def mark():
            ours = {"worker": worker, "Kafka": servers.kafka, "Redis": servers.redis}
            spent = {name: process.cpu_seconds for name, process in ours.items()} | {"this script": time.process_time()}
            marks.append(spent | {"anything else": machine_seconds() - sum(spent.values())})

        def publish():
            began = time.perf_counter()
            for number, key in enumerate(keys):
                if number == options.rate * WARM_UP_S:
                    mark()
                time.sleep(max(began + number / options.rate - time.perf_counter(), 0))
                sent[key] = time.time()
                sender.producer.produce(connection.steps_topic, encoded[number], key[0])
            mark()

        thread = threading.Thread(target=publish, daemon=True)
        thread.start()
        while asks and (message := consumer.poll(30)):
            made = json.loads(message.value())
            answers.setdefault(key := (made["run_id"], made["step"]), (made["ts"], message.timestamp()[1], time.time()))
            asks.discard(key)
        thread.join()

    assert not asks, f"{len(asks)} steps were never answered"
    timed = [(sent[key], *answers[key]) for key in keys[options.rate * WARM_UP_S :] if key in answers]
    print(f"{len(timed):,} decisions timed, at {options.rate} steps/s over {options.open:,} open runs")
    legs = {
        "published to received": [1000 * (got - began) for began, _, _, got in timed],
        "of that, from log to log": [decided - 1000 * logged for _, logged, decided, _ in timed],
    }
    for name, times in legs.items():
        cuts = statistics.quantiles(times, n=100)
        print(f"{name}: p50 {cuts[49]:.1f} ms, p90 {cuts[89]:.1f} ms, p99 {cuts[98]:.1f} ms, max {max(times):.1f} ms")
    cores = {name: (marks[1][name] - spent) / options.seconds for name, spent in marks[0].items()}
    print("cores used:", ", ".join(f"{name} {share:.2f}" for name, share in cores.items()))


if __name__ == "__main__":
    main()
