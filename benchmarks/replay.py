"""`rerail replay` against OpenHands' detector, and how it scales: `python -m benchmarks.replay FOLDER`.

Needs the `peers` extra, and so Python 3.12. The command is timed whole, with start-up and a cold cache; OpenHands is
timed in process, without its start-up.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from benchmarks.labels import verdict
from benchmarks.runs import Json, events, load_runs
from rerail.detectors.embedding import load_embedder
from rerail.detectors.monitor import Monitor
from rerail.models.config import Config
from rerail.models.state import encode_state
from rerail.models.step import Step

LONG_RUN = 10_000
# Peak memory is inherited across fork, so a small process in between does the measuring.
MEASURE = """
import os, subprocess, sys
_, status, used = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def replay(runs: Iterable[Json]) -> tuple[int, float, float]:
    """Steps, CPU seconds and peak MB of the command."""
    steps = 0
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "events.jsonl")
        with path.open("wb") as out:
            for run in runs:
                steps += len(run["steps"])
                out.writelines(msgspec.json.encode(event) + b"\n" for event in events(run))
        command = [sys.executable, "-c", MEASURE, sys.executable, "-m", "rerail", "replay", "--json", os.fspath(path)]
        seconds, megabytes = map(float, subprocess.check_output(command).split())
    return steps, seconds, megabytes


def copies(runs: list[Json], times: int) -> Iterator[Json]:
    return (run | {"run_id": f"{copy}/{run['run_id']}"} for copy in range(times) for run in runs)


def openhands_rates(runs: list[Json]) -> tuple[float, float]:
    """Steps per CPU-second of its check alone, and with making its events from lines of JSON."""
    from benchmarks.peers import History, StuckDetector, openhands_events

    steps, making, checking = 0, 0.0, 0.0
    for run in runs:
        lines, history = [json.dumps(step) for step in run["steps"]], History()
        start = time.process_time()
        made = [list(openhands_events(json.loads(line))) for line in lines]
        middle = time.process_time()
        detector = StuckDetector(history)
        for own in made:
            history += own
            detector.is_stuck()
        checking += time.process_time() - middle
        making += middle - start
        steps += len(lines)
    return steps / checking, steps / (making + checking)


def long_run(runs: list[Json]) -> None:
    """One run made of real calls, the same 400 at its start and its end, with every step judged."""
    calls = [step for run in runs if verdict(run) == "healthy" for step in run["steps"] if step.get("result")]
    calls = calls[:100] + calls[-400:] + (calls * 2)[100 : LONG_RUN - 400] + calls[-400:]
    monitor = Monitor(Config({"ladder": {"pause_after": 10**9}}), load_embedder())
    monitor.feed(Step("long", "run_start", goal=runs[0]["goal"]))
    seconds, largest = [], 0
    for number, call in enumerate(calls):
        step = msgspec.convert(call | {"run_id": "long", "event_id": number}, Step)
        start = time.perf_counter()
        monitor.feed(step)
        largest = max(largest, len(encode_state(monitor.runs["long"])))
        seconds.append(time.perf_counter() - start)
    early, late = (sorted(part)[200] * 1e6 for part in (seconds[100:500], seconds[-400:]))
    print(f"one long run: median {early:.0f} µs a step from step 100, {late:.0f} µs from step {LONG_RUN:,}")
    print(f"  ({late / early:.2f} times), saving its state included; largest state {largest / 1024:.1f} KB")


def main(folder: str) -> None:
    runs = load_runs(Path(folder))
    stuck = [run for run in runs if verdict(run) == "stuck"]
    cases = {"one run": runs[:1], "stuck runs only": stuck, "all runs": runs, "all runs, 10 times": copies(runs, 10)}
    measured = {name: replay(case) for name, case in cases.items()}
    check, peer = openhands_rates(runs)
    print(f"OpenHands: {peer:,.0f} steps per CPU-second from JSON; {check:,.0f} for its check alone")
    for name, (steps, seconds, megabytes) in measured.items():
        rate = steps / seconds
        ratios = f"{rate / peer:.2f} of OpenHands, {rate / check:.2f} of its check alone"
        print(f"{name:20} {steps:8,} steps {seconds:7.2f} s {megabytes:4.0f} MB {rate:8,.0f} a CPU-second: {ratios}")
    long_run(runs)


if __name__ == "__main__":
    main(*sys.argv[1:])
