"""The live settings: numbered versions, each with who made it and when."""

from __future__ import annotations

import hashlib
import logging
import time
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from rerail.errors import BadSettings, BadState
from rerail.models.config import Config
from rerail.streams.store.database import Commands, Database
from rerail.streams.store.records import Revision

KEPT_VERSIONS = 1000

log = logging.getLogger(__name__)


class LiveSettings:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._keys = database.keys
        self._known: tuple[bytes, Config] | None = None

    def current(self) -> Config:
        """The version in force: one round trip to Redis."""
        raw, known = self._read(), self._known
        if known is None or raw != known[0]:
            known = self._known = (raw, _config(_decode(raw)))
        return known[1]

    def follow(self) -> Config:
        """`current` for a long-running process, which keeps what it last knew if that is lost or unusable."""
        raw, known = self._read(), self._known
        if known is None:
            return self.current()
        if raw == known[0]:
            return known[1]
        if not raw:
            log.warning("Redis has lost the settings; putting version %d back", known[1].version)
            self._store(b"", known[0])
            return known[1]
        try:
            self._known = (raw, _config(_decode(raw)))
        except (BadSettings, BadState) as error:
            log.error("staying on settings version %d: %s", known[1].version, error)
            self._known = (raw, known[1])
        return self._known[1]

    def history(self, limit: int = KEPT_VERSIONS) -> list[Revision]:
        """Newest first. Version 0, the defaults, is not listed."""
        with self._database.client() as client:
            return [_decode(raw) for raw in client.lrange(self._keys.history, 0, limit - 1)]

    def change(self, changes: Mapping[str, Any], by: str, note: str = "") -> Config:
        """Lay `changes` over the version in force. A value of `None` restores the default."""
        return self._revise(lambda old: _config(old).with_values(changes).values, by, note)

    def replace(self, values: Mapping[str, Any], by: str, note: str = "") -> Config:
        """Make a new version with these values alone."""
        return self._revise(lambda _: values, by, note)

    def rollback(self, version: int | None, by: str) -> Config:
        """Make a new version with the values of an earlier one; by default, of the one before this."""
        known: dict[int, dict[str, Any]] = {0: {}} | {revision.version: revision.values for revision in self.history()}
        wanted = max(known) - 1 if version is None else version
        if wanted not in known:
            raise BadSettings("the settings have never been changed" if version is None else f"no version {version}")
        return self.replace(known[wanted], by, f"back to version {wanted}")

    def seed(self, config: Config, by: str) -> Config:
        """Apply a settings file, unless this same one was the last applied: a restart must not undo live changes."""
        digest = hashlib.sha256(msgspec.json.encode(config.values, order="sorted")).hexdigest()
        return self._revise(lambda old: old.values if old.file == digest else config.values, by, "from a file", digest)

    def _revise(
        self, values: Callable[[Revision], Mapping[str, Any]], by: str, note: str, file: str | None = None
    ) -> Config:
        while True:
            raw = self._read()
            old = _decode(raw)
            config = Config(values(old), old.version + 1)
            new = Revision(config.version, config.values, by, time.time(), note, file or old.file)
            if (new.values, new.file) == (old.values, old.file):
                return _config(old)
            if self._store(raw, msgspec.json.encode(new)):
                return config

    def _read(self) -> bytes:
        with self._database.client() as client:
            return client.get(self._keys.settings) or b""

    def _store(self, old: bytes, new: bytes) -> bool:
        commands = Commands()
        commands.add("SET", self._keys.settings, new)
        commands.add("LPUSH", self._keys.history, new)
        commands.add("LTRIM", self._keys.history, 0, KEPT_VERSIONS - 1)
        return self._database.write({self._keys.settings: old}, commands) is None


def _decode(raw: bytes) -> Revision:
    try:
        return msgspec.json.decode(raw, type=Revision) if raw else Revision(0, {}, "", 0.0)
    except msgspec.DecodeError as error:
        raise BadState(f"the settings in Redis are damaged: {error}") from None


def _config(revision: Revision) -> Config:
    try:
        return Config(revision.values, revision.version)
    except BadSettings as error:
        raise BadSettings(f"settings version {revision.version} in Redis: {error}") from None
