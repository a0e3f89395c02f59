"""The archive on disk: Parquet files, and a manifest that says which of them count.

Every change is one atomic replacement of the manifest, made under a lock. So a reader sees each run once, whatever
is being written, merged or expired, and whenever a writer was killed.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import secrets
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, get_args

import msgspec

from rerail.archive.tables import Table
from rerail.errors import BadFile, BadState, RerailError, Unavailable

VERSION = 1
MANIFEST = "rerail-archive.json"
LONGEST_READ_S = 86400  # a replaced file waits this long, at most, for readers to finish
_FILE_NAME = r"[0-9a-f]{8}-[0-9a-f]{16}\.parquet"


class DiskFailure(RerailError):
    """The disk is full or failing. Nothing is acked, and the archive is as it was before."""


class File(msgspec.Struct, frozen=True):
    table: Table
    name: Annotated[str, msgspec.Meta(pattern=rf"^{_FILE_NAME}\Z")]
    rows: int
    bytes: int
    oldest: float  # when its first and last rows were archived
    newest: float


class _Versioned(msgspec.Struct):
    version: int


class Manifest(_Versioned):
    id: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{8}\Z")]  # begins the name of each file that is ours to delete
    files: list[File]


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = Path(path).absolute()
        self.private = self.path / ".rerail"

    @classmethod
    def create(cls, path: Path) -> Folder:
        """Open the archive, or begin one. The folder may hold other files; they are never touched."""
        folder = cls(path)
        with folder.guarded():
            folder.path.mkdir(mode=0o750, parents=True, exist_ok=True)
            folder.private.mkdir(exist_ok=True)
            (folder.private / "readers.lock").touch()
            for table in get_args(Table):
                (folder.path / table).mkdir(exist_ok=True)
            with folder.writing():
                if not (folder.path / MANIFEST).exists():
                    if any(re.fullmatch(_FILE_NAME, file.name) for file in (folder.path / "runs").iterdir()):
                        raise BadState(f"{folder.path} holds archived runs but no {MANIFEST}: restore that file")
                    folder.save(Manifest(VERSION, secrets.token_hex(4), []))
        folder.manifest()
        return folder

    def manifest(self) -> Manifest:
        try:
            raw = (self.path / MANIFEST).read_bytes()
            if msgspec.json.decode(raw, type=_Versioned).version > VERSION:
                raise BadState(f"the archive in {self.path} was written by a later release of rerail")
            return msgspec.json.decode(raw, type=Manifest)
        except (FileNotFoundError, NotADirectoryError):
            advice = "`rerail archiver` or `rerail replay FILE --archive DIR` makes one"
            raise BadFile(f"there is no archive in {self.path}; {advice}") from None
        except (OSError, ValueError, msgspec.DecodeError) as error:
            raise BadState(f"{self.path / MANIFEST} cannot be read: {error}") from None

    def save(self, manifest: Manifest) -> None:
        draft = self.private / "manifest.tmp"
        draft.write_bytes(msgspec.json.encode(manifest))
        sync(draft)
        draft.replace(self.path / MANIFEST)
        sync(self.path)

    def path_of(self, file: File) -> Path:
        return self.path / file.table / file.name

    def index_of(self, name: str) -> Path:
        """Where the run ids of a large file are cached."""
        return self.private / f"{name}.ids"

    @contextlib.contextmanager
    def reading(self) -> Iterator[Manifest]:
        """The archive as it is now. Its files stay in place until the block ends."""
        with contextlib.ExitStack() as held:
            with contextlib.suppress(OSError):  # a copy without the private folder has no writer to hold off
                fcntl.flock(held.enter_context((self.private / "readers.lock").open("rb")), fcntl.LOCK_SH)
            yield self.manifest()

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Be the only writer."""
        with self.guarded(), self._locked("writer.lock", fcntl.LOCK_EX):
            yield

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """Give the errors of the disk and of the spool their place in rerail's tree."""
        try:
            yield
        except (OSError, sqlite3.DatabaseError) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise Unavailable(f"another archiver, which holds the spool in {self.path}") from error
            raise DiskFailure(f"cannot write the archive in {self.path}: {error}") from error

    def busy(self) -> bool:
        """Whether `writing` would have to wait."""
        try:
            with self._locked("writer.lock", fcntl.LOCK_EX | fcntl.LOCK_NB):
                return False
        except BlockingIOError:
            return True

    def sweep(self) -> None:
        """While `writing`, delete our files that no longer count: replaced ones, and what a killed writer left."""
        manifest = self.manifest()
        live = {file.name for file in manifest.files}
        try:
            with self._locked("readers.lock", fcntl.LOCK_EX | fcntl.LOCK_NB):
                before = float("inf")  # a reader that starts after this point gets the present manifest
        except BlockingIOError:
            before = time.time() - LONGEST_READ_S
        for table in get_args(Table):
            for path in (self.path / table).glob(f"{manifest.id}-*"):
                if path.name not in live and re.fullmatch(_FILE_NAME, path.name) and path.stat().st_mtime < before:
                    self.index_of(path.name).unlink(missing_ok=True)
                    path.unlink()

    @contextlib.contextmanager
    def _locked(self, name: str, how: int) -> Iterator[None]:
        with (self.private / name).open("ab") as lock:
            fcntl.flock(lock, how)
            yield


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
