"""The settings tree. Each description here is the setting's documentation."""

from __future__ import annotations

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from rerail.models.retention import Retention

YEAR_S = 365 * 86400

Response = Annotated[
    Literal["off", "alert", "hint", "escalate"],
    Meta(description="`off`; `alert` people only; `hint` the agent; or `escalate` up the ladder"),
]


class Group(msgspec.Struct, frozen=True):
    """A table of the tree."""


class QueryLoop(Group, frozen=True):
    """Identical, reworded and cyclic calls that bring nothing new."""

    response: Response = "escalate"
    run_length: Annotated[int, Meta(ge=2, le=24, description="similar attempts that make a loop")] = 3
    similarity: Annotated[float, Meta(ge=0, le=1, description="cosine from which two calls are rewordings")] = 0.85


class LadderSettings(Group, frozen=True):
    """How rerail escalates: hint, block, pause."""

    pause_after: Annotated[int, Meta(ge=0, description="pause when stuck for more than this many steps after a block")] = 5
    block_ttl_s: Annotated[float, Meta(gt=0, le=YEAR_S, description="seconds for which a block holds")] = 900
    pause_ttl_s: Annotated[float, Meta(gt=0, le=YEAR_S, description="seconds that a pause waits for a person")] = 300
    on_timeout: Annotated[Literal["resume", "abort"], Meta(description="how an unanswered pause ends")] = "resume"


class Settings(Group, frozen=True):
    """Everything that can be tuned. `[agents.NAME]` overrides any of it for one kind of agent."""

    shadow: Annotated[bool, Meta(description="record everything and send nothing to agents")] = False
    sensitivity: Annotated[float, Meta(ge=0, le=1, description="higher catches more and errs more")] = 0.5
    ladder: LadderSettings = LadderSettings()
    query_loop: QueryLoop = QueryLoop()
    archive: Retention = Retention()
    plugins: dict[str, Any] = {}
