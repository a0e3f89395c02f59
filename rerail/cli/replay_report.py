"""What `rerail replay` tells a person: where each run got stuck, and what it spent from there on."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from rerail.detectors.core import summarize
from rerail.detectors.signals.own_words import MARK
from rerail.models.decision import Decision
from rerail.models.state import RunState
from rerail.models.summary import Spend
from rerail.text import printable

SHOWN_DECISIONS = 12


@dataclass
class _Flagged:
    state: RunState
    decisions: list[Decision] = field(default_factory=list)
    unshown: int = 0


class Report:
    """Prints each flagged run as it ends, so memory follows the open runs and not the file."""

    def __init__(self) -> None:
        self._open: dict[str, _Flagged] = {}
        self._runs = self._steps = self._stuck = 0
        self._detectors: Counter[str] = Counter()
        self._wasted = Spend()

    def add(self, state: RunState, decisions: list[Decision]) -> None:
        if state.reading:
            self._steps += 1
            self._runs += state.spent.steps == 1
        for made in decisions:
            if made.action != "ok":
                flagged = self._open.setdefault(state.run_id, _Flagged(state))
                if len(flagged.decisions) < SHOWN_DECISIONS:
                    flagged.decisions.append(made)
                else:
                    flagged.unshown += 1
        if state.ended and state.run_id in self._open:
            self._print(self._open.pop(state.run_id))

    def finish(self) -> None:
        for flagged in self._open.values():
            self._print(flagged)
        if not self._steps:
            return
        print(f"{_some(self._runs, 'run')}, {_some(self._steps, 'step')}. {self._stuck or 'None'} got stuck.")
        if self._stuck:
            print(f"Spent after the first intervention: {_spend(self._wasted)}.")
        if self._detectors:
            print("Runs by detector: " + ", ".join(f"{name} {n:,}" for name, n in self._detectors.most_common()) + ".")

    def _print(self, flagged: _Flagged) -> None:
        run = summarize(flagged.state)
        lines = [f"{run.run_id}{f' ({run.agent})' if run.agent else ''}: {_some(run.spent.steps, 'step')}"]
        if run.goal:
            lines.append(f"  goal: {run.goal[:110]}")
        for made in flagged.decisions:
            action = f"would {made.would}" if made.would else made.action
            lines.append(f"  step {made.step}: {action}, {made.detector or 'operator'}")
            lines.append(f"    {made.message.removeprefix(MARK).strip()}")
            if made.evidence:
                lines.append("    evidence: " + "; ".join(f"{name} {value}" for name, value in made.evidence.items()))
        if flagged.unshown:
            lines.append(f"  and {flagged.unshown:,} more decisions; --json prints them all")
        if run.spent_stuck:
            lines.append(
                f"  stuck from step {run.onset}; spent after the first intervention: {_spend(run.spent_stuck)}"
            )
            self._stuck += 1
            self._wasted.steps += run.spent_stuck.steps
            self._wasted.tokens += run.spent_stuck.tokens
            self._wasted.cost += run.spent_stuck.cost
        self._detectors.update({made.detector for made in flagged.decisions if made.detector})
        print("\n".join(map(printable, lines)), end="\n\n")


def _some(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _spend(spend: Spend) -> str:
    parts = [_some(spend.steps, "step"), spend.tokens and _some(spend.tokens, "token")]
    return ", ".join(part for part in [*parts, spend.cost and f"cost {spend.cost:,.4f}"] if isinstance(part, str))
