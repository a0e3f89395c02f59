"""Runs that were kept whole, as JSON lines."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import msgspec

from rerail.archive.query import read_archive, read_runs
from rerail.models.step import STEP_TYPES, encode_step


def event_lines(folder: Path, where: str) -> Iterator[bytes]:
    """One step event a line, as agents publish them."""
    return (encode_step(event) + b"\n" for event in read_archive(folder, where))


def run_lines(folder: Path, where: str) -> Iterator[bytes]:
    """An evaluation set: one run a line, with its goal, its outcome, what rerail found in it, and its steps."""
    for run, events in read_runs(folder, where):
        goal, steps = None, []
        for event in events:
            goal = goal or event.goal
            if event.type in STEP_TYPES:
                steps.append({k: v for k, v in msgspec.to_builtins(event).items() if k not in ("run_id", "agent")})
        success = {"completed": True, "failed": False}.get(run["status"])
        yield msgspec.json.encode(run | {"goal": goal, "success": success, "steps": steps}) + b"\n"
