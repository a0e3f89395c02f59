"""One atomic change of the archive."""

from __future__ import annotations

import contextlib
import secrets
from collections.abc import Iterator

from rerail.archive.folder import File, Folder, sync
from rerail.archive.parquet import ParquetWriter
from rerail.archive.tables import Table


@contextlib.contextmanager
def changing(folder: Folder) -> Iterator[Change]:
    """What is not committed when the block ends is undone."""
    with folder.writing():
        change = Change(folder)
        try:
            yield change
        finally:
            if change.touched:
                folder.sweep()


class Change:
    """New files, and files that they replace."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.manifest = folder.manifest()
        self.touched = False
        self._writers: list[ParquetWriter] = []

    def new_file(self, table: Table) -> ParquetWriter:
        self.touched = True
        name = f"{self.manifest.id}-{secrets.token_hex(8)}.parquet"
        self._writers.append(ParquetWriter(self.folder.path / table / name, table))
        return self._writers[-1]

    def commit(self, replaced: list[File] | None = None) -> int:
        """Make it count, durably. Returns the size of the new files."""
        self.touched = True
        added = []
        for writer in self._writers:
            writer.close()
            if writer.rows:
                sync(writer.path)
                sync(writer.path.parent)
                size = writer.path.stat().st_size
                added.append(File(writer.table, writer.path.name, writer.rows, size, writer.oldest, writer.newest))
        gone = set(replaced or ())
        for file in gone:
            self.folder.path_of(file).touch()  # starts its wait for readers
        self.manifest.files = [file for file in self.manifest.files if file not in gone] + added
        self.folder.save(self.manifest)
        self._writers = []
        return sum(file.bytes for file in added)
