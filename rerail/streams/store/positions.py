"""How far each partition has been applied, and whose timers are due on it."""

from __future__ import annotations

from collections.abc import Iterable

from rerail.streams.store.database import Commands, Database

MAX_DUE = 500  # for each partition at one time


class Positions:
    """A position is saved with the states that it led to. So it, not Kafka's commit, says where to read on."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._keys = database.keys
        self._stored: dict[int, bytes] = {}
        self.topic_id = ""

    def load(self, topic_id: str, partitions: Iterable[int]) -> dict[int, int]:
        """The next offset of each partition that has a position. One from an earlier topic of this name means 0."""
        wanted = list(partitions)
        with self._database.client() as client:
            found = client.mget([f"{self._keys.position}{partition}" for partition in wanted]) if wanted else []
        self.topic_id = topic_id
        self._stored = {partition: raw or b"" for partition, raw in zip(wanted, found, strict=True)}
        fields = {partition: raw.decode().split() for partition, raw in self._stored.items() if raw}
        return {partition: int(offset) if topic == topic_id else 0 for partition, (topic, offset) in fields.items()}

    def known(self, partition: int) -> bool:
        return bool(self._stored[partition])

    def expected(self, partitions: Iterable[int]) -> dict[str, bytes]:
        return {f"{self._keys.position}{partition}": self._stored[partition] for partition in partitions}

    def advance(self, partition: int, offset: int, commands: Commands) -> None:
        """If the commands are then not run, `load` again."""
        self._stored[partition] = f"{self.topic_id} {offset} ".encode()
        commands.add("SET", f"{self._keys.position}{partition}", self._stored[partition])

    def due(self, partitions: Iterable[int], now: float) -> list[tuple[int, str]]:
        wanted = list(partitions)
        with self._database.client() as client:
            reads = client.pipeline(transaction=False)
            for partition in wanted:
                reads.zrangebyscore(f"{self._keys.timers}{partition}", "-inf", int(now * 1000), 0, MAX_DUE)
            found = zip(wanted, reads.execute(), strict=True)
        return [(partition, run_id.decode()) for partition, run_ids in found for run_id in run_ids]
