"""Finding the archived rows of some runs, at a cost that hardly grows with the archive."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from numpy.typing import NDArray

from rerail.archive.change import Change
from rerail.archive.folder import File, Folder, sync
from rerail.archive.parquet import read_groups
from rerail.archive.tables import Table

INDEXED_ROWS = 10_000  # a smaller file is simply read


def find(change: Change, table: Table, run_ids: list[str]) -> Iterator[dict[str, Any]]:
    """Nearly always there are none."""
    wanted, keys = pa.array(run_ids, pa.string()), _keys(run_ids)
    for file in change.manifest.files if run_ids else ():
        if file.table == table and (file.rows < INDEXED_ROWS or _holds_any(change.folder, file, keys)):
            path = change.folder.path_of(file)
            columns = enumerate(read_groups(path, table, ["run_id"]))
            if groups := [group for group, ids in columns if pc.any(pc.is_in(ids["run_id"], wanted)).as_py()]:
                for rows in read_groups(path, table, groups=groups):
                    yield from rows.filter(pc.is_in(rows["run_id"], wanted)).to_pylist()


def _holds_any(folder: Folder, file: File, keys: NDArray[np.uint64]) -> bool:
    """Ask the file's sorted hashes, which are made when they are first needed."""
    index = folder.index_of(file.name)
    if not index.exists():
        groups = read_groups(folder.path_of(file), file.table, ["run_id"])
        draft = folder.private / "ids.tmp"
        draft.write_bytes(np.sort(np.concatenate([_keys(ids["run_id"].to_pylist()) for ids in groups])).tobytes())
        sync(draft)
        draft.replace(index)
    held = np.memmap(index, "<u8", "r")
    return bool((held.take(held.searchsorted(keys), mode="clip") == keys).any())


def _keys(run_ids: list[str]) -> NDArray[np.uint64]:
    return np.array([xxhash.xxh3_64_intdigest(run_id.encode()) for run_id in run_ids], "<u8")
