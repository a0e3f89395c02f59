"""Score first interventions against the runs' labels."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from benchmarks.runs import Json
from rerail.detectors.tuning import GRACE


def verdict(run: Json) -> str | None:
    return run.get("label", {}).get("verdict")


def labelled(runs: list[Json]) -> list[Json]:
    return [run for run in runs if verdict(run) in ("stuck", "healthy")]


@dataclass
class Figures:
    in_time: int = 0
    stuck: int = 0
    false_alarms: int = 0
    healthy: int = 0

    def __str__(self) -> str:
        caught = f"{self.in_time / max(1, self.stuck):6.1%} ({self.in_time}/{self.stuck})"
        wrong = f"{self.false_alarms / max(1, self.healthy):5.1%} ({self.false_alarms}/{self.healthy})"
        return f"in time {caught:17} false alarms {wrong}"


def figures(runs: list[Json], first: Mapping[str, int]) -> Figures:
    """`first` gives the step of each run's first intervention, if it had one."""
    result = Figures()
    for run in labelled(runs):
        step = first.get(run["run_id"])
        if verdict(run) == "stuck":
            result.stuck += 1
            result.in_time += step is not None and step <= run["label"]["onset"] + GRACE
        else:
            result.healthy += 1
            result.false_alarms += step is not None
    return result
