"""Recorded runs for the benchmarks: a folder of `*.jsonl.gz` files, one run a line (see docs/accuracy.md)."""

from __future__ import annotations

import gzip
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]


def load_runs(folder: Path) -> list[Json]:
    """Every run of the folder, in a fixed order that mixes the sources."""
    runs: list[Json] = []
    for path in sorted(Path(folder).glob("*.jsonl.gz")):
        with gzip.open(path, "rt", encoding="utf-8") as lines:
            runs += map(json.loads, lines)
    if not runs:
        raise SystemExit(f"{folder} holds no runs in *.jsonl.gz files")
    return sorted(runs, key=lambda run: hashlib.sha256(run["run_id"].encode()).digest())


def events(run: Json, outcome: bool = True) -> Iterator[Json]:
    """The run as step events; with `outcome`, its end says whether it failed."""
    names = {"run_id": run["run_id"], "agent": run["agent"]}
    yield names | {"type": "run_start", "goal": run["goal"]}
    for number, step in enumerate(run["steps"]):
        yield names | {"step": number} | step
    end = names | {"type": "run_end"}
    yield end | {"status": "failed" if run["success"] is False else "completed"} if outcome else end
