"""The name and shape of every Redis key."""

from __future__ import annotations

FORMAT = "v1"
HOUR_S = 3600

# The fleet page, from the bottom up. In `live`, a score is the rank times BAND, plus when the run last moved.
RANKS = {"running": 0, "aborted": 1, "hinted": 2, "blocked": 3, "paused": 4}
BAND = 10**10


class Keys:
    """A name that ends in a colon is followed by a run id, or by what its comment says."""

    def __init__(self, prefix: str) -> None:
        root = f"{prefix}:{FORMAT}:"
        self.state = root + "state:"  # a header (see `states`), then the run's state
        self.summary = root + "summary:"  # a RunSummary
        self.journal = root + "journal:"  # list of Entry
        self.decisions = root + "decisions:"  # stream of Decision
        self.marks = root + "marks:"  # list of Mark
        self.live = root + "live"  # sorted set of open runs
        self.ended = root + "ended"  # sorted set of runs, by when they ended
        self.position = root + "position:"  # by partition: the steps topic's id and the next offset to apply
        self.timers = root + "timers:"  # by partition: sorted set of runs, by when their next timer is due
        self.probe = root + "probe"  # written only to learn whether Redis takes writes
        self.kinds = root + "kinds"  # sorted set of agent names, by when they were last seen
        self.lengths = root + "lengths:"  # by agent name: list of the lengths of finished runs
        self.hour = root + "hour:"  # by hours since 1970: hash of counters
        self.recoveries = root + "recoveries"  # hash of counters
        self.labels = root + "labels"  # set of runs that an operator has marked; labels:RUN lists the marks. No expiry
        self.settings = root + "settings"  # the Revision in force
        self.history = root + "history"  # list of Revision, newest first
