"""Everything that rerail keeps in Redis."""

from rerail.streams.store.database import Database
from rerail.streams.store.feed import Feed
from rerail.streams.store.records import Entry, Fleet, Hour, Outcome, Recovery, Revision
from rerail.streams.store.runs import Runs
from rerail.streams.store.settings import LiveSettings
from rerail.streams.store.statistics import Statistics

__all__ = [
    "Database",
    "Entry",
    "Feed",
    "Fleet",
    "Hour",
    "LiveSettings",
    "Outcome",
    "Recovery",
    "Revision",
    "Runs",
    "Statistics",
]
