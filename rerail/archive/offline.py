"""The archiver's policy over recorded runs, for `rerail replay --archive`."""

from __future__ import annotations

import time
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from rerail.archive.folder import Folder
from rerail.archive.keeper import Counts, archive_runs
from rerail.archive.spool import Entry, Spool, entry
from rerail.archive.upkeep import compact
from rerail.models.config import Config
from rerail.models.decision import Decision
from rerail.models.step import Step

BUFFER_BYTES = 2**20


class Report(Counts):
    """What was kept and what that saved. `str()` of it is fit to print."""

    def __str__(self) -> str:
        lines = []
        if self.bytes_in:
            total, thinned = self.runs.total(), self.runs["thinned"]
            reasons = ", ".join(f"{n:,} {why}" for why, n in self.runs.most_common() if why != "thinned")
            lines += [
                f"Archived {total:,} runs: {thinned:,} thinned, {total - thinned:,} whole{reasons and ': '}{reasons}.",
                "Steps: " + ", ".join(f"{self.steps[fate]:,} {fate}" for fate in ("whole", "thinned", "dropped")) + ".",
                f"Kept {_size(self.bytes_kept)} of {_size(self.bytes_in)} of JSON, which saves "
                f"{max(0, 1 - self.bytes_kept / self.bytes_in):.0%}; as Parquet, with summaries, it is "
                f"{_size(self.bytes_written)}.",
            ]
        if self.capped:
            lines.append(f"Dropped by a cap: {', '.join(f'{n:,} {why}' for why, n in self.capped.most_common())}.")
        if self.runs["abandoned"] > self.runs.total() / 2:
            lines.append("Runs without a run_end count as abandoned; archive.keep_abandoned = false thins them.")
        if self.known:
            lines.append(f"In the archive already, and left as they were: {self.known:,} runs.")
        return "\n".join(lines) or "There was nothing to archive."


class Recorder:
    """Give it every step and the decisions that it caused, then call `finish`. Nothing is archived before that."""

    def __init__(self, folder: Path, config: Config) -> None:
        self._folder, self._config = Folder.create(folder), config
        self._spool = Spool()
        self._buffer: list[Entry] = []
        self._buffer_bytes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._spool.close()

    def add(self, step: Step | None, decisions: Iterable[Decision] = ()) -> None:
        for value in (step, *decisions):
            if value is not None and (one := entry(value)):
                self._buffer.append(one)
                self._buffer_bytes += len(one.body)
        if self._buffer_bytes >= BUFFER_BYTES:
            self._flush()

    def finish(self) -> Report:
        self._flush()
        report = Report()
        while archive_runs(self._folder, self._spool, self._config, None, report):
            pass
        while compact(self._folder, time.time()):
            pass
        return report

    def _flush(self) -> None:
        with self._folder.guarded(), self._spool.transaction():
            self._spool.add(self._config, self._buffer)
        self._buffer, self._buffer_bytes = [], 0


def _size(count: int) -> str:
    return f"{count / 1e6:,.1f} MB" if count >= 1e6 else f"{count / 1e3:,.1f} kB"
