"""The lengths of finished runs, which all workers share."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping

from rerail.detectors.baselines import KEPT_LENGTHS, MAX_KINDS, fit_baseline
from rerail.models.summary import Baseline
from rerail.streams.store.database import Commands, Database


class Baselines(Mapping[str, Baseline]):
    """Reads a kind's lengths on first use. What other workers learn is seen after the next `refresh`."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._keys = database.keys
        self._lengths: dict[str, deque[int]] = {}

    def __getitem__(self, agent: str) -> Baseline:
        if lengths := self._of(agent):
            return fit_baseline(lengths)
        raise KeyError(agent)

    def __iter__(self) -> Iterator[str]:
        return (agent for agent, lengths in self._lengths.items() if lengths)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def learn(self, agent: str, length: int, commands: Commands) -> None:
        self._of(agent).append(length)
        commands.add("RPUSH", self._keys.lengths + agent, length)
        commands.add("LTRIM", self._keys.lengths + agent, -KEPT_LENGTHS, -1)

    def refresh(self) -> None:
        self._lengths.clear()

    def trim(self) -> None:
        """Forget the kinds that have gone unseen the longest, so that endless names cannot fill Redis."""
        with self._database.client() as client:
            if old := client.zrange(self._keys.kinds, 0, -MAX_KINDS - 1):
                client.delete(*(self._keys.lengths.encode() + agent for agent in old))
                client.zrem(self._keys.kinds, *old)

    def _of(self, agent: str) -> deque[int]:
        if agent not in self._lengths:
            with self._database.client() as client:
                stored = client.lrange(self._keys.lengths + agent, 0, -1)
            self._lengths[agent] = deque(map(int, stored), KEPT_LENGTHS)
        return self._lengths[agent]
