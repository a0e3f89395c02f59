"""From publishing a step to receiving the decision on it, at a steady rate over many open runs.

    python -m benchmarks.worker_latency FOLDER

Every step asks for a reply, so every step is timed, and the worker publishes far more than it otherwise would.
"""

import json
import statistics
import threading
import time
from itertools import islice

from benchmarks.worker_rig import arguments, interleaved, rig
from rerail.models.step import STEP_TYPES
from tests.streams.traffic import Reader, Sender

WARM_UP_S = 15  # for the JVM


def main():
    runs, options = arguments(__doc__, rate=500, open=1000, seconds=40)
    steps = (event for event in interleaved(runs, options.open) if event["type"] in STEP_TYPES)
    traffic = list(islice(steps, options.rate * (WARM_UP_S + options.seconds)))
    encoded = [json.dumps(step | {"event_id": number, "reply": True}) for number, step in enumerate(traffic)]
    sent, answered = {}, {}

    with rig() as servers, servers.worker(connection := servers.connection()) as worker:
        sender, consumer = Sender(connection, {"linger.ms": 1}), Reader(connection).consumer

        def publish():
            began = time.perf_counter()
            for number, step in enumerate(traffic):
                time.sleep(max(began + number / options.rate - time.perf_counter(), 0))
                sent[number] = time.perf_counter()
                sender.raw(encoded[number], step["run_id"])

        cpu = worker.cpu_seconds
        threading.Thread(target=publish, daemon=True).start()
        while len(answered) < len(traffic) and (message := consumer.poll(30)):
            answered.setdefault(json.loads(message.value()).get("reply_to"), time.perf_counter())
            answered.pop(None, None)
        busy = (worker.cpu_seconds - cpu) * options.rate / len(traffic)

    timed = [1000 * (answered[number] - sent[number]) for number in range(options.rate * WARM_UP_S, len(traffic))]
    cuts = statistics.quantiles(timed, n=100)
    print(f"{len(timed):,} steps at {options.rate}/s over {options.open:,} open runs; worker at {busy:.0%} of a core")
    print(f"p50 {cuts[49]:.1f} ms, p90 {cuts[89]:.1f} ms, p99 {cuts[98]:.1f} ms, max {max(timed):.1f} ms")


if __name__ == "__main__":
    main()
