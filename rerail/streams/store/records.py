"""What the store holds and hands out. Types that are stored by position take a new field last, with a default."""

from __future__ import annotations

from typing import Any, Literal

import msgspec

from rerail.models.summary import Reading, RunSummary, Spend

pack = msgspec.msgpack.Encoder().encode
unpack_summary = msgspec.msgpack.Decoder(RunSummary).decode


class Entry(msgspec.Struct, array_like=True, gc=False):
    """One step in a run's journal. Its text is masked and cut."""

    reading: Reading  # `reading.step` is the step's number
    type: str
    at: float  # log time
    actor: str | None = None
    tool: str | None = None
    parent_step: int | None = None
    turn: int | str | None = None
    args: str | None = None
    result: str | None = None
    content: str | None = None
    is_error: bool | None = None
    blocked_by: str | None = None
    input_tokens: int | None = None
    role: str | None = None
    to: str | None = None


class Mark(msgspec.Struct, array_like=True):
    """Something that followed a decision."""

    decision_id: str
    kind: Literal["ack", "progress", "none"]
    at: float
    step: int


class Outcome(msgspec.Struct):
    """What came of one decision."""

    applied_at: float | None = None  # when the agent acknowledged it
    progress: bool | None = None  # None while it is too early to say, and for what is no intervention
    progress_step: int | None = None


class Fleet(msgspec.Struct):
    """A page of runs."""

    runs: list[RunSummary]
    counts: dict[str, int]  # of all runs by phase, whatever the filters
    more: bool  # further runs may match


class Hour(msgspec.Struct):
    start: int  # Unix seconds
    steps: int = 0
    findings: dict[str, int] = {}  # by detector
    spent_stuck: Spend = msgspec.field(default_factory=Spend)


class Recovery(msgspec.Struct):
    """How often progress followed one kind of intervention. Those still being watched are in neither count."""

    detector: str
    action: str
    recovered: int = 0
    not_recovered: int = 0


class Revision(msgspec.Struct):
    """One version of the settings."""

    version: int
    values: dict[str, Any]  # only what differs from the defaults
    by: str
    at: float
    note: str = ""
    file: str | None = None  # a digest of the settings file that was last applied
