"""What the core remembers about one run. Bounded, versioned, and free of unmasked text."""

from __future__ import annotations

from typing import Literal

import msgspec

from rerail.errors import BadState
from rerail.models.summary import Baseline, Reading, Spend

FORMAT = 1


class Record(msgspec.Struct, array_like=True, gc=False):
    """Stored by position: a new field goes last, with a default."""


class Attempt(Record):
    """A call or an error, reduced to what later steps are compared with. A key of 0 is unknown."""

    index: int  # how many steps came before it
    step: int
    actor: int
    turn: int
    tool: str
    key: int = 0  # of the tool and its arguments
    words: bytes = b""  # of the arguments
    shown: str = ""  # the arguments, masked: JSON if `whole`, else their first words
    whole: bool = False
    exact: int = 0  # of the result
    stable: int = 0  # of the result without its times, ids and attempt counters
    gist: bytes = b""  # words at the result's two ends
    failed: bool = False
    new_tokens: int | None = None
    new_share: float | None = None
    changed: bool = False  # it probably altered the world
    shows: bool = False  # that is known only from its answer being different this time
    excused: bool = False  # a wait, a poll that advanced, or the next item of a batch
    repeat: bool = False  # it made an earlier call again, to the same end
    checks: bool = False  # it did so for the first time since a change
    stalled: bool = False
    likeness: float = 0.0  # to the closest earlier call


class Remark(Record):
    """A thought, message or handoff since the last call."""

    step: int
    actor: int
    words: bytes
    shown: str
    aloud: bool  # said to another agent or to the user
    to: int  # of a handoff
    echo: bool = False  # it adds nothing to the remarks before it


class Blocked(Record):
    actor: str | None
    tool: int
    key: int
    step: int
    text: str  # empty where rewordings are not refused
    until: float | None


class Ladder(Record):
    """One actor's place on the way from hint to pause."""

    detector: str
    onset: int
    turn: int
    strikes: int = 0  # stuck steps since the hint


class Pause(Record):
    id: str
    until: float | None
    on_timeout: Literal["resume", "abort"]
    detector: str | None  # None if an operator asked for it
    onset: int | None
    actor: str | None = None
    looping: bool = False  # progress ends it


class Standing(Record):
    id: str
    action: str
    actor: str | None
    decision: bytes  # JSON


class Stretch(Record):
    """The steps between two drift scores."""

    first: int
    steps: int = 0
    words: bytes = b""
    text: str = ""
    departures: int = 0  # steps other than a repeat or the next item of a batch
    overlap: float = 0.0


class Topic(Record):
    """What the run is for, and what it has been about lately."""

    goal: str = ""
    goal_words: bytes = b""
    request: str = ""  # the user's latest message
    request_words: bytes = b""
    trail: list[bytes] = []  # words of stretches that were on topic
    anchor: str = ""  # the text of the first of them
    stretch: Stretch | None = None
    doubtful: Stretch | None = None  # the one before, if it seemed off topic
    findings: int = 0


class RunState(msgspec.Struct, omit_defaults=True):
    run_id: str
    agent: str | None = None
    baseline: Baseline | None = None
    began: bool = False  # a run_start has come
    whole: bool = False  # seen from its first step
    off: bool = False
    shadow: bool = False
    aborted: bool = False
    ended: Literal["run_end", "idle"] | None = None
    status: str | None = None
    started: float | None = None
    updated: float | None = None

    events: int = 0
    cause: str = ""  # names the latest event; decision ids derive from it
    event_ids: bytes = b""
    step: int = 0
    spent: Spend = msgspec.field(default_factory=Spend)
    metered: int = 0  # steps that reported tokens
    in_flight: list[int] = []
    awaits_user: bool = False

    attempts: list[Attempt] = []
    horizon: int = 0  # attempts before this index are forgiven
    compactions: list[int] = []  # the indexes of the last two
    seen: bytes = b""
    seen_age: int = 0
    remarks: list[Remark] = []
    thoughts: int = 0  # in a row
    thoughts_from: int = 0
    last_thought: bytes = b""
    clock: float | None = None  # the agent's time at its latest step
    gap: float = 0.0
    pace: float = 0.0  # the usual gap before a call not made before
    waited: int = 0  # the index of the first step after the latest wait
    context: int | None = None  # the latest `input_tokens`
    context_actor: int = 0
    read_tokens: int = 0  # of tool output since the last compaction
    read_new: int = 0
    topic: Topic = msgspec.field(default_factory=Topic)
    rules_unmet: list[int] = []
    learned: dict[int, bytes] = {}  # by actor, since its last handoff
    lossy: list[int] = []  # steps of the latest lossy handoffs in a row
    plugins: dict[str, bytes] = {}

    ladders: dict[int, Ladder] = {}  # by actor
    relapses: list[int] = []  # the calls of the latest loops that were hinted
    blocks: list[Blocked] = []
    pause: Pause | None = None
    standing: list[Standing] = []
    spoke: dict[str, int] = {}  # by detector: the index of its latest finding
    over_budget: int = 0  # steps
    budgets_spent: int = 0
    detector: str | None = None
    onset: int | None = None
    spent_before: Spend | None = None  # at the first intervention
    looped: bool = False

    reading: Reading | None = None


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(RunState).decode


def encode_state(state: RunState) -> bytes:
    return bytes([FORMAT]) + _encode(state)


def decode_state(raw: bytes) -> RunState:
    if raw[:1] != bytes([FORMAT]):
        raise BadState(f"the run's state has format {list(raw[:1])}; this release reads format {FORMAT}")
    try:
        return _decode(memoryview(raw)[1:])
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadState(f"the run's state is damaged: {error}") from None
