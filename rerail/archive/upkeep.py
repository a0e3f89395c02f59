"""Merging small files, and deleting rows whose lifetime is over."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rerail.archive.change import Change, changing
from rerail.archive.folder import File, Folder
from rerail.archive.parquet import read_groups
from rerail.archive.policy import LIFETIME_OF
from rerail.models.config import Config
from rerail.models.retention import Lifetimes

DAY_S = 86400
FULL_BYTES = 32 * 2**20
FAN_IN = 8

Flags = NDArray[np.bool_]


def sweep(folder: Folder) -> None:
    with folder.writing():
        folder.sweep()


def compact(folder: Folder, now: float) -> bool:
    """Make one merge, if there is one to make, and say so.

    Eight or more files of a like size are merged, so that a row is rewritten only a few times. Files of different days
    never are, which keeps expiry cheap. When a day is over, all of its small files become one.
    """
    with changing(folder) as change:
        alike: dict[tuple[str, float, int | None], list[File]] = defaultdict(list)
        for file in change.manifest.files:
            if file.bytes < FULL_BYTES:
                day = file.oldest // DAY_S
                tier = None if day < now // DAY_S else int(math.log(max(file.bytes / 8192, 1), FAN_IN))
                alike[file.table, day, tier].append(file)
        for (_, _, tier), files in alike.items():
            if len(files) >= (2 if tier is None else FAN_IN):
                merged: list[File] = []
                writer = change.new_file(files[0].table)
                while files and sum(file.bytes for file in merged) < FULL_BYTES:
                    merged.append(files.pop(0))
                    for rows in read_groups(folder.path_of(merged[-1]), writer.table):
                        writer.add_table(rows)
                change.commit(merged)
                return True
    return False


def expire(folder: Folder, config: Config, now: float) -> Iterator[int]:
    """Delete what has outlived the settings, a file at a time. Yields the rows deleted from each."""
    ages = _Ages(config, now)
    for file in folder.manifest().files:
        if file.oldest + ages.shortest <= now:
            with changing(folder) as change:
                deleted = _expire_file(change, file, ages) if file in change.manifest.files else 0
            yield deleted


def expiry_interval(config: Config) -> float:
    """Seconds between two looks: an hour, or less if some lifetime is under ten."""
    return min(3600.0, _Ages(config, 0).shortest / 10)


def _expire_file(change: Change, file: File, ages: _Ages) -> int:
    path, table = change.folder.path_of(file), file.table
    columns = {"runs": ["kept", "whole", "mutations"], "events": ["class", "effect"], "decisions": []}[table]
    fates = [getattr(ages, table)(rows) for rows in read_groups(path, table, ["agent", "archived", *columns])]
    if not any(expired.any() or thinned.any() for expired, thinned in fates):
        return 0
    if not all(expired.all() for expired, _ in fates):
        writer = change.new_file(table)
        for rows, (expired, thinned) in zip(read_groups(path, table), fates, strict=True):
            if thinned.any():
                rows = rows.set_column(rows.schema.get_field_index("whole"), "whole", pc.and_(rows["whole"], ~thinned))
            writer.add_table(rows.filter(~expired))
    change.commit([file])
    return sum(int(expired.sum()) for expired, _ in fates)


class _Ages:
    """For each table: which rows have expired, and which are summaries of runs that are no longer whole."""

    def __init__(self, config: Config, now: float) -> None:
        self._now = now
        self._agents = list(config.values.get("agents", {}))
        lifetimes = [config.for_agent(agent).archive.lifetime_days for agent in (*self._agents, None)]
        self._seconds = np.array([[days * DAY_S or np.inf for days in msgspec.structs.astuple(x)] for x in lifetimes])
        self.shortest = float(self._seconds.min())

    def events(self, rows: pa.Table) -> tuple[Flags, Flags]:
        """A mutation in a run that was kept whole has the longer of the two lifetimes."""
        over = self._over(rows)
        expired = np.logical_or.reduce([flags & _equals(rows["class"], name) for name, flags in over.items()])
        return expired & (over["mutation"] | ~_equals(rows["effect"], "mutate")), np.zeros(len(rows), bool)

    def runs(self, rows: pa.Table) -> tuple[Flags, Flags]:
        """A summary stays for as long as any whole step of its run does."""
        over = self._over(rows)
        outlived = np.logical_or.reduce([over[name] & _equals(rows["kept"], why) for why, name in LIFETIME_OF.items()])
        bare = (outlived | rows["kept"].is_null().to_numpy()) & (over["mutation"] | _equals(rows["mutations"], 0))
        return over["summary"] & bare, outlived & _equals(rows["whole"], True)

    def decisions(self, rows: pa.Table) -> tuple[Flags, Flags]:
        """Decisions belong to flagged runs, so they stay with the summaries of those."""
        over = self._over(rows)
        return over["summary"] & over["failure"], np.zeros(len(rows), bool)

    def _over(self, rows: pa.Table) -> dict[str, Flags]:
        owners = pc.index_in(rows["agent"], pa.array(self._agents, pa.string())).fill_null(len(self._agents))
        over = (self._now - rows["archived"].to_numpy())[:, None] >= self._seconds[owners.to_numpy()]
        return dict(zip(Lifetimes.__struct_fields__, over.T, strict=True))


def _equals(column: pa.ChunkedArray, value: object) -> Flags:
    return np.asarray(pc.equal(column, value).fill_null(False), bool)
