"""Counts over all runs: by hour, and of how often interventions worked."""

from __future__ import annotations

import time
from collections import defaultdict

from rerail.models.summary import Spend
from rerail.streams.store.database import Commands, Database
from rerail.streams.store.keys import HOUR_S, Keys
from rerail.streams.store.records import Hour, Recovery

KEPT_HOURS = 31 * 24


class Tally:
    """What one batch adds to the counts."""

    def __init__(self) -> None:
        self._hours: defaultdict[tuple[float, str], float] = defaultdict(float)
        self._recoveries: defaultdict[str, int] = defaultdict(int)

    def step(self, at: float) -> None:
        self._hours[at // HOUR_S, "steps"] += 1

    def finding(self, at: float, detector: str) -> None:
        self._hours[at // HOUR_S, f"finding:{detector}"] += 1

    def spent_stuck(self, at: float, before: Spend, after: Spend) -> None:
        for name in Spend.__struct_fields__:
            self._hours[at // HOUR_S, f"stuck:{name}"] += getattr(after, name) - getattr(before, name)

    def recovery(self, detector: str, action: str, recovered: bool) -> None:
        self._recoveries[f"{detector}:{action}:{int(recovered)}"] += 1

    def write(self, keys: Keys, commands: Commands) -> None:
        for (hour, name), amount in self._hours.items():
            if amount > 0:
                commands.add("HINCRBYFLOAT", f"{keys.hour}{hour:.0f}", name, amount)
        for hour in {hour for hour, _ in self._hours}:
            commands.add("EXPIRE", f"{keys.hour}{hour:.0f}", KEPT_HOURS * HOUR_S)
        for name, count in self._recoveries.items():
            commands.add("HINCRBY", keys.recoveries, name, count)


class Statistics:
    def __init__(self, database: Database) -> None:
        self._database = database

    def hours(self, count: int = 24) -> list[Hour]:
        """The latest hours, oldest first, up to and with the present one."""
        now = int(time.time() // HOUR_S)
        wanted = range(now - min(count, KEPT_HOURS) + 1, now + 1)
        with self._database.client() as client:
            reads = client.pipeline(transaction=False)
            for hour in wanted:
                reads.hgetall(f"{self._database.keys.hour}{hour}")
            return [_hour(hour, fields) for hour, fields in zip(wanted, reads.execute(), strict=True)]

    def recoveries(self) -> list[Recovery]:
        with self._database.client() as client:
            counts = {name.decode(): int(n) for name, n in client.hgetall(self._database.keys.recoveries).items()}
        kinds = sorted({tuple(name.rsplit(":", 2)[:2]) for name in counts})
        return [Recovery(d, a, counts.get(f"{d}:{a}:1", 0), counts.get(f"{d}:{a}:0", 0)) for d, a in kinds]


def _hour(hour: int, fields: dict[bytes, bytes]) -> Hour:
    counts = defaultdict(float, {name.decode(): float(amount) for name, amount in fields.items()})
    findings = {name.removeprefix("finding:"): int(n) for name, n in counts.items() if name.startswith("finding:")}
    stuck = Spend(int(counts["stuck:steps"]), int(counts["stuck:tokens"]), counts["stuck:cost"])
    return Hour(hour * HOUR_S, int(counts["steps"]), findings, stuck)
