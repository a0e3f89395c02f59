"""What a detector is given, and what it gives back."""

from __future__ import annotations

from typing import Any, ClassVar

import msgspec

from rerail.detectors.embedding import Embedder
from rerail.detectors.signals.kinship import Kinship
from rerail.models.settings import Settings, Strongest
from rerail.models.state import Attempt, RunState
from rerail.models.step import STEP_TYPES, Step


class Finding(msgspec.Struct):
    """Trouble in a run. The message may reach the agent, so it never holds a tool's result."""

    message: str
    steps: list[int]  # the evidence, oldest first
    values: dict[str, Any] = {}  # what was measured
    attempts: list[Attempt] = []  # the calls to refuse, if it comes to a block
    action: Strongest | None = None  # in place of the detector's usual one


class View(msgspec.Struct, gc=False):
    """The step just taken, already entered in the run's state."""

    settings: Settings
    state: RunState
    step: Step
    embedder: Embedder
    kind: str  # the event's type; "report" for the message in which an agent answers a handoff
    kin: Kinship | None = None  # on calls and errors
    suspect: bool = False  # the learned scorer takes this attempt for part of a loop


class Detector:
    """One kind of trouble. It holds no state of its own, so that one instance serves every run."""

    name: ClassVar[str]
    types: ClassVar[frozenset[str]] = STEP_TYPES | {"report"}  # the events that it looks at
    climbs: ClassVar[bool] = False  # its findings go up the ladder, rather than straight to its action
    of_team: ClassVar[bool] = False  # its findings concern the whole run, not the actor of the step
    quiet_steps: ClassVar[int] = 20  # after speaking, if it does not climb

    def action(self, settings: Settings) -> Strongest:
        action: Strongest = getattr(settings, self.name).action
        return action

    def check(self, view: View) -> Finding | None:
        raise NotImplementedError
