"""What one batch changes in Redis, gathered so that it is written at once or not at all."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from rerail.detectors.core import due_at, summarize
from rerail.models.config import Config
from rerail.models.decision import INTERVENTIONS, Decision, encode_decision
from rerail.models.step import Step
from rerail.models.summary import Spend
from rerail.streams.store import journal
from rerail.streams.store.database import Commands
from rerail.streams.store.keys import BAND, HOUR_S, RANKS, Keys
from rerail.streams.store.records import Mark, pack
from rerail.streams.store.states import Run, Watch, dump
from rerail.streams.store.statistics import Tally

WATCHED_STEPS = 10  # progress counts as following an intervention if it comes within so many steps
MAX_WATCHES = 8
KEPT_DECISIONS = 10_000
KEPT_MARKS = 2000
KEPT_ENDED = 10_000  # in the list of ended runs
_RELIEFS = ("unblock", "resume")
ORPHAN_S = 7 * 24 * HOUR_S  # an open run that no worker has ended goes this long after its timer


@dataclass(frozen=True)
class Keeping:
    """What Redis keeps for people to look at."""

    journal: bool = True
    ended_s: int = 24 * HOUR_S  # how long an ended run stays
    clean_journal_s: int = HOUR_S  # how long its journal does, if nothing was found in it


class Changes:
    def __init__(self, keys: Keys, keeping: Keeping, config: Config) -> None:
        self.commands = Commands()
        self.steps = 0
        self._keys = keys
        self._keeping = keeping
        self._config = config
        self._tally = Tally()
        self._entries: defaultdict[str, list[bytes]] = defaultdict(list)
        self._kinds: set[str] = set()
        self._ended = False

    def applied(self, run: Run, step: Step, at: float, decisions: Sequence[Decision]) -> None:
        """Note an event that the core has just applied."""
        state, reading = run.state, run.state.reading
        if reading is not None:
            self.steps += 1
            self._tally.step(at)
            if self._keeping.journal:
                self._entries[state.run_id].append(journal.entry(step, reading, at))
            for watch in run.notes.watches:
                if watch.actor in (None, step.actor):
                    watch.steps += 1
                    if reading.progress or watch.steps >= WATCHED_STEPS:
                        self._settle(run, watch, at, reading.progress)
        elif step.type == "ack" and step.decision_id:
            self._mark(run, Mark(step.decision_id, "ack", at, state.step))
        if decisions:
            self._decided(run, step, at, decisions)
        if state.ended:  # an agent that takes a hint and gives its answer has recovered
            for watch in run.notes.watches:
                self._settle(run, watch, at, state.status == "completed" and not state.aborted)

    def moved(self, run: Run, partition: int) -> None:
        if run.header:
            self.commands.add("ZREM", f"{self._keys.timers}{run.partition}", run.state.run_id)
        run.partition = partition

    def save(self, run: Run, at: float) -> None:
        state, keys, add = run.state, self._keys, self.commands.add
        run_id, summary, due = state.run_id, summarize(state), due_at(self._config, state)
        if summary.spent_stuck:
            self._tally.spent_stuck(at, run.notes.counted or Spend(), summary.spent_stuck)
        run.notes.counted = summary.spent_stuck
        if state.agent and (state.ended or not run.header):
            self._kinds.add(state.agent)
        life = self._keeping.ended_s if state.ended else ORPHAN_S + int(max((due or at) - at, 0))
        add("SET", keys.summary + run_id, pack(summary), "EX", life)
        if due is None:
            add("ZREM", f"{keys.timers}{run.partition}", run_id)
        else:
            add("ZADD", f"{keys.timers}{run.partition}", int(due * 1000) + 1, run_id)
        if state.ended:
            self._ended = True
            add("ZREM", keys.live, run_id)
            add("ZADD", keys.ended, int(at), run_id)
        else:
            add("ZADD", keys.live, RANKS[summary.phase] * BAND + int(at), run_id)
            if run.notes.was_ended:
                add("ZREM", keys.ended, run_id)
        run.notes.was_ended = bool(state.ended)
        if entries := self._entries.get(run_id):
            add("RPUSH", keys.journal + run_id, *entries)
            run.notes.entries += len(entries)
            if run.notes.entries > journal.KEPT_STEPS:
                add("LTRIM", keys.journal + run_id, -journal.KEPT_STEPS, -1)
        if self._keeping.journal:
            clean = state.ended and not run.notes.flagged
            add("EXPIRE", keys.journal + run_id, min(life, self._keeping.clean_journal_s) if clean else life)
        if run.notes.decided:
            add("EXPIRE", keys.decisions + run_id, life)
            add("EXPIRE", keys.marks + run_id, life)
        add("SET", keys.state + run_id, dump(run), "EX", life)

    def finish(self) -> Commands:
        self._tally.write(self._keys, self.commands)
        if self._kinds:
            now = int(time.time())
            self.commands.add("ZADD", self._keys.kinds, *(word for kind in self._kinds for word in (now, kind)))
        if self._ended:
            self.commands.add("ZREMRANGEBYRANK", self._keys.ended, 0, -KEPT_ENDED - 1)
        return self.commands

    def _decided(self, run: Run, step: Step, at: float, decisions: Sequence[Decision]) -> None:
        run.notes.decided = True
        key = self._keys.decisions + run.state.run_id
        found = set()
        for decision in decisions:
            self.commands.add("XADD", key, "MAXLEN", "~", KEPT_DECISIONS, "*", "d", encode_decision(decision))
            refusal = step.type == "tool_start" and decision.action == "block"
            if not decision.detector or refusal:
                continue
            if decision.action in INTERVENTIONS or (decision.action == "alert" and decision.would not in _RELIEFS):
                found.add(decision.detector)
            if decision.action in INTERVENTIONS and decision.action != "abort":
                actor = decision.actor and step.actor
                for watch in run.notes.watches:
                    if watch.actor == actor:
                        self._settle(run, watch, at, False)
                new = Watch(decision.id, decision.detector, decision.action, actor)
                run.notes.watches = [*run.notes.watches, new][-MAX_WATCHES:]
        for detector in found:
            run.notes.flagged = True
            self._tally.finding(at, detector)

    def _settle(self, run: Run, watch: Watch, at: float, recovered: bool) -> None:
        run.notes.watches = [other for other in run.notes.watches if other is not watch]
        self._tally.recovery(watch.detector, watch.action, recovered)
        self._mark(run, Mark(watch.decision_id, "progress" if recovered else "none", at, run.state.step))

    def _mark(self, run: Run, mark: Mark) -> None:
        run.notes.decided = True
        self.commands.add("RPUSH", self._keys.marks + run.state.run_id, pack(mark))
        self.commands.add("LTRIM", self._keys.marks + run.state.run_id, -KEPT_MARKS, -1)
