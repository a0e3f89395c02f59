"""Cross-validated accuracy: `python -m benchmarks.accuracy FOLDER`.

Every run goes through the whole core at default settings, baselines included, judged by a scorer whose weights and
threshold were both fitted without it: without its task, and then without its whole source.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable
from pathlib import Path

import msgspec

from benchmarks.fit_scorer import examples, fit, fold
from benchmarks.labels import figures
from benchmarks.runs import Json, events, load_runs
from rerail.detectors.embedding import Embedder, load_embedder
from rerail.detectors.monitor import Monitor
from rerail.detectors.signals.scorer import Scorer
from rerail.models.config import Config
from rerail.models.decision import INTERVENTIONS
from rerail.models.step import Step

SENSITIVITIES = (0.0, 0.3, 0.4, 0.5, 0.6, 0.7)


def first_interventions(
    runs: list[Json], scorer_for: Callable[[Json], Scorer], embedder: Embedder, sensitivity: float
) -> dict[str, int]:
    monitor, first = Monitor(Config({"sensitivity": sensitivity}), embedder), {}
    for run in runs:
        monitor.core.scorer = scorer_for(run)
        for event in events(run, outcome=False):
            for made in monitor.feed(msgspec.convert(event, Step)):
                if made.action in INTERVENTIONS:
                    first.setdefault(made.run_id, made.step)
    return first


def main(folder: str) -> None:
    runs, embedder = load_runs(Path(folder)), load_embedder()
    data = examples(runs, embedder)

    def report(title: str, group: Callable[[Json], Hashable]) -> None:
        scorers = {held: fit([e for e in data if group(e.run) != held]) for held in set(map(group, runs))}
        print(title)
        for sensitivity in SENSITIVITIES:
            first = first_interventions(runs, lambda run: scorers[group(run)], embedder, sensitivity)
            print(f"  sensitivity {sensitivity:<12} {figures(runs, first)}", flush=True)
            for source in sorted({run["source"] for run in runs}) if sensitivity == 0.5 else ():
                print(f"    {source:22} {figures([run for run in runs if run['source'] == source], first)}")

    report("Held out by task", fold)
    report("Held out by source", lambda run: run["source"])


if __name__ == "__main__":
    main(*sys.argv[1:])
