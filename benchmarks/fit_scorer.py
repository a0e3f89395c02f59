"""Fit the loop scorer to labelled runs: `python -m benchmarks.fit_scorer FOLDER` rewrites `scorer.json`."""

from __future__ import annotations

import json
import random
import sys
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

from benchmarks.labels import labelled, verdict
from benchmarks.runs import Json, events, load_runs
from rerail.detectors.base import Detector, View
from rerail.detectors.core import Core
from rerail.detectors.embedding import Embedder, load_embedder
from rerail.detectors.registry import BUILT_IN
from rerail.detectors.signals import scorer
from rerail.detectors.signals.features import Features, features
from rerail.detectors.signals.scorer import Rule, Scorer
from rerail.detectors.tuning import GRACE
from rerail.models.config import Config
from rerail.models.state import RunState
from rerail.models.step import Step

FALSE_ALARMS = 0.006  # of healthy runs, leaving room under 2% for the other detectors
MARGIN = 0.4  # log odds, for kinds of agent that the data does not have
FOLDS = 5
SHORT_RUN = 8  # steps


@dataclass
class Example:
    """The steps of a run at which the scorer's word would decide, up to the last that is in time."""

    run: Json
    weight: float  # 1 for a run as recorded, less for an altered copy
    steps: list[int]
    rows: list[Features]
    certain: bool  # a plain rule fires anyway


class Probe(Detector):
    """Asks the loop detectors twice: with the scorer against, and with it in favour."""

    name = "query_loop"

    def __init__(self) -> None:
        self.loops = [kind() for kind in BUILT_IN if kind.climbs]
        self.example: Example

    def check(self, view: View) -> None:
        def fires(suspect: bool) -> bool:
            view.suspect = suspect
            return any(view.kind in loop.types and loop.check(view) for loop in self.loops)

        self.example.certain |= fires(False)
        if view.kin and scorer.is_open(view.kin) and fires(True):
            self.example.steps.append(view.state.step)
            self.example.rows.append(features(view.kin))


def variants(runs: list[Json]) -> Iterator[tuple[Json, float, int]]:
    """Each run, with a weight and a number of steps to skip.

    Two altered copies keep the model off shortcuts that this data offers and other agents do not: one has no
    reasoning beside its calls, and one, for short runs, comes after the calls of other, healthy runs.
    """
    chance, openings = random.Random(0), defaultdict(list)
    for run in runs:
        calls = [step for step in run["steps"] if step["type"] == "tool_call" and step.get("result")]
        if verdict(run) == "healthy" and calls:
            openings[run["source"]].append(calls[:3])
    for run in runs:
        yield run, 1.0, 0
        quiet = [step | {"content": None} if step["type"] == "tool_call" else step for step in run["steps"]]
        yield run | {"steps": quiet}, 0.4, 0
        if len(run["steps"]) <= SHORT_RUN and len(openings[run["source"]]) >= 3:
            before = [step for calls in chance.sample(openings[run["source"]], 3) for step in calls]
            label = run["label"] | {"onset": run["label"].get("onset", 0) + len(before)}
            yield run | {"steps": before + run["steps"], "label": label}, 0.3, len(before)


def examples(runs: list[Json], embedder: Embedder) -> list[Example]:
    probe, config, made = Probe(), Config(), []
    core = Core(embedder, [probe])
    for run, weight, skipped in variants(labelled(runs)):
        state, example = RunState(run["run_id"]), Example(run, weight, [], [], False)
        last = run["label"]["onset"] + GRACE if verdict(run) == "stuck" else len(run["steps"])
        for event in events(run | {"steps": run["steps"][: last + 1]}):
            probe.example = example if event.get("step", 0) >= skipped else Example(run, 0, [], [], False)
            core.apply(config, state, msgspec.convert(event, Step), None, {})
        made.append(example)
    return made


def fold(run: Json, salt: str = "") -> int:
    return zlib.crc32(f"{salt}{run['task_id']}".encode()) % FOLDS


def train(data: list[Example]) -> Scorer:
    """Steps from the onset on against the steps of healthy runs. Large sources are weighed down."""
    sizes = Counter(e.run["source"] for e in data if e.weight == 1 and verdict(e.run) == "stuck")
    rows, stuck, weights = [], [], []
    for example in data:
        own, weight = example.rows, example.weight
        if is_stuck := verdict(example.run) == "stuck":
            own = [row for step, row in zip(example.steps, own, strict=True) if step >= example.run["label"]["onset"]]
            weight *= (40 / max(20, sizes[example.run["source"]]) / max(1, len(own))) ** 0.5
        rows += own
        stuck += [is_stuck] * len(own)
        weights += [weight] * len(own)
    model = HistGradientBoostingClassifier(
        max_depth=2,
        max_iter=150,
        monotonic_cst=[1] * len(Features._fields),
        l2_regularization=5,
        max_bins=32,
        max_features=0.4,
        early_stopping=False,
        random_state=0,
    )
    table = np.array(rows, dtype=float)
    with threadpool_limits(1):
        model.fit(table, stuck, sample_weight=weights)
        flat = flatten(model)
        assert np.allclose([flat.weigh(row) for row in rows[:200]], model.decision_function(table[:200]), atol=0.01)
    return flat


def flatten(model: HistGradientBoostingClassifier) -> Scorer:
    """Write each tree as a constant, plus a weight for each test and for each pair of tests."""
    terms: defaultdict[frozenset[tuple[str, float]], float] = defaultdict(float)

    def expand(nodes: np.ndarray, at: int) -> dict[frozenset[tuple[str, float]], float]:
        node = nodes[at]
        if node["is_leaf"]:
            return {frozenset(): float(node["value"])}
        test = (Features._fields[node["feature_idx"]], float(node["num_threshold"]))
        below, above = expand(nodes, node["left"]), expand(nodes, node["right"])
        result = defaultdict(float, below)
        for sign, side in ((-1, below), (1, above)):
            for tests, value in side.items():
                result[tests | {test}] += sign * value
        return result

    for (tree,) in model._predictors:
        for tests, value in expand(tree.nodes, 0).items():
            terms[tests] += value
    bias = terms.pop(frozenset()) + model._baseline_prediction.item()
    rules: list[Rule] = [(round(w, 5), *min(tests), *max(tests)) for tests, w in terms.items() if abs(w) > 1e-5]
    return Scorer(bias, sorted(rules, key=lambda rule: rule[1:]))


def peak(model: Scorer, example: Example) -> float:
    return np.inf if example.certain else max(map(model.weigh, example.rows), default=-np.inf)


def fit(data: list[Example]) -> Scorer:
    """Train on all of `data`, with the threshold at which runs held out by task draw `FALSE_ALARMS`."""
    peaks = []
    for held in range(FOLDS):
        model = train([e for e in data if fold(e.run, "inner") != held])
        healthy = (e for e in data if e.weight == 1 and verdict(e.run) == "healthy")
        peaks += [peak(model, e) for e in healthy if fold(e.run, "inner") == held]
    peaks.sort(reverse=True)
    allowed = int(FALSE_ALARMS * len(peaks))
    model = train(data)
    return Scorer(round(model.bias - MARGIN - (peaks[allowed - 1] + peaks[allowed]) / 2, 4), model.rules)


def main(folder: str) -> None:
    model = fit(examples(load_runs(Path(folder)), load_embedder()))
    lines = ",\n".join(map(json.dumps, model.rules))
    path = Path(scorer.__file__).with_suffix(".json")
    path.write_text(f"[{model.bias}, [\n{lines}\n]]\n")
    print(f"wrote {len(model.rules)} rules to {path}")


if __name__ == "__main__":
    main(*sys.argv[1:])
