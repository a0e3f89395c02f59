"""From findings to decisions: hint, then block, then pause, and back down on progress."""

from __future__ import annotations

from typing import Any

import msgspec
from xxhash import xxh3_128_hexdigest

from rerail.detectors import standing
from rerail.detectors.base import Finding
from rerail.detectors.signals.attempts import TOOL_BYTES
from rerail.detectors.signals.own_words import MARK
from rerail.detectors.signals.texts import name_key, shown_text
from rerail.detectors.wording import tools
from rerail.masking import mask_text
from rerail.models.decision import Call, Decision
from rerail.models.settings import Settings, Strongest
from rerail.models.state import Blocked, Ladder, Pause, RunState

MAX_BLOCKS = 24
MAX_BLOCK_TEXTS = 4
MAX_LADDERS = 8
MAX_RELAPSES = 6
MAX_EVIDENCE = 48


class Responder:
    """Makes the decisions that one event causes."""

    __slots__ = ("actor", "decisions", "now", "settings", "state", "version")

    def __init__(self, settings: Settings, version: int, state: RunState, actor: str | None, now: float | None) -> None:
        self.settings, self.version, self.state, self.actor, self.now = settings, version, state, actor, now
        self.decisions: list[Decision] = []

    def climb(self, detector: str, finding: Finding, top: Strongest, turn: int) -> None:
        """A stuck step. Parallel calls count once, since the agent had no chance to react between them."""
        state, options = self.state, self.settings.ladder
        state.looped = True
        ladder = state.ladders.get(name_key(self.actor))
        if ladder is None:
            ladder = Ladder(detector, finding.steps[0], turn)
            state.ladders = dict([*state.ladders.items(), (name_key(self.actor), ladder)][-MAX_LADDERS:])
            call = finding.attempts[-1].key ^ name_key(self.actor) if finding.attempts else 0
            state.relapses = [*state.relapses, call][-MAX_RELAPSES:]
            if call and top != "hint" and state.relapses.count(call) > 2:  # two hints bought only a moment each
                ladder.strikes = options.block_after
            if not (ladder.strikes and self._block(detector, finding, ladder.onset)):
                self._intervene("hint", detector, finding, ladder.onset, finding.message)
            return
        if top == "hint" or (turn and turn == ladder.turn):
            return
        ladder.turn, ladder.strikes = turn, ladder.strikes + 1
        if ladder.strikes < options.block_after:
            return
        if top == "block":
            ladder.strikes = options.block_after
        if ladder.strikes > options.block_after + options.pause_after:
            ladder.strikes = options.block_after
            reason = f"The run has been stuck since step {ladder.onset}."
            self._stop(top, detector, finding, ladder.onset, reason, looping=True)
        else:
            self._block(detector, finding, ladder.onset)

    def act(self, detector: str, finding: Finding, action: Strongest) -> None:
        """A finding that does not climb goes straight to its action."""
        onset = finding.steps[0]
        if action in ("pause", "abort"):
            self._stop(action, detector, finding, onset, finding.message, looping=False)
        elif action == "alert":
            self.emit("alert", detector, finding.message, onset=onset, evidence=_evidence(finding))
        elif not (action == "block" and self._block(detector, finding, onset)):
            self._intervene("hint", detector, finding, onset, finding.message)

    def step_down(self, everyone: bool = False) -> None:
        """The actor made progress; or, for `everyone`, the user spoke."""
        state = self.state
        if state.pause and state.pause.looping and (everyone or state.pause.actor in (None, self.actor)):
            self.resume("The run is making progress again.")
        for actor in dict.fromkeys(block.actor for block in state.blocks if everyone or block.actor == self.actor):
            state.blocks = [block for block in state.blocks if block.actor != actor]
            ladder = state.ladders.get(name_key(actor))
            self.emit(
                "unblock",
                ladder.detector if ladder else state.detector,
                "Blocked calls are allowed again.",
                actor=actor,
            )
        if everyone:
            state.ladders.clear()
        elif state.ladders.pop(name_key(self.actor), None):
            standing.drop(state, "hint", self.actor)
        if 0 in state.ladders and state.ladders[0].detector == "handoff_loop":  # anyone's work breaks a ring
            del state.ladders[0]

    def refuse(self, call: Call, like: Blocked) -> None:
        """Answer an agent that asked before making a blocked call, or a rewording of one."""
        ladder = self.state.ladders.get(name_key(self.actor))
        ttl_s = self.settings.ladder.block_ttl_s
        self.emit(
            "block",
            ladder.detector if ladder else self.state.detector,
            f"This call to {call.tool} repeats one that is blocked. Take a different approach.",
            onset=ladder.onset if ladder else None,
            evidence={"steps": [like.step]},
            calls=[call],
            ttl_s=ttl_s if like.until is None or self.now is None else like.until - self.now,
            on_timeout="unblock",
            binding=False,  # the block that it follows from stands already
        )

    def pause(self, pause: Pause, message: str, ttl_s: float, **fields: Any) -> Decision:
        made = self.emit(
            "pause", pause.detector, message, onset=pause.onset, ttl_s=ttl_s, on_timeout=pause.on_timeout, **fields
        )
        pause.id, pause.until = made.id, None if self.now is None else self.now + ttl_s
        self.state.pause = pause
        return made

    def resume(self, message: str, **fields: Any) -> None:
        state = self.state
        assert state.pause
        self.emit("resume", state.pause.detector, message, onset=state.pause.onset, **fields)
        if state.updated is not None and self.now is not None:
            state.updated = self.now  # the wait was not the agent's silence
        state.pause = None

    def time_out(self) -> None:
        """End an unanswered pause. The id derives from the pause, so it is the same whichever event notices."""
        pause = self.state.pause
        assert pause
        fields: dict[str, Any] = {"cause": pause.id, "actor": pause.actor, "for_operator": pause.detector is None}
        began = "" if pause.onset is None else f" The trouble began at step {pause.onset}."
        if pause.on_timeout == "abort":
            self.abort(pause.detector, f"Nobody answered the pause.{began}", onset=pause.onset, **fields)
        else:
            self.resume(f"Nobody answered the pause, so the run goes on.{began}", **fields)

    def abort(self, detector: str | None, message: str, **fields: Any) -> None:
        self.emit("abort", detector, message, **fields)
        self.state.aborted, self.state.pause = True, None

    def emit(
        self,
        action: str,
        detector: str | None,
        message: str,
        *,
        cause: str | None = None,
        for_operator: bool = False,
        binding: bool = True,
        **fields: Any,
    ) -> Decision:
        state = self.state
        fields.setdefault("actor", self.actor)
        name = f"{state.run_id}\n{cause or state.cause}\n{action}\n{detector}\n{fields['actor']}"
        twins = sum((made.would or made.action) == action and made.detector == detector for made in self.decisions)
        message = " ".join(mask_text(message).split())
        if action != "alert" and message:
            message = f"{MARK} {message}"
        if state.shadow and action not in ("alert", "ok") and not for_operator:
            action, fields["would"] = "alert", action
        made = Decision(
            v=1,
            id=xxh3_128_hexdigest(f"{name}\n{twins}".encode(errors="replace"))[:24],
            run_id=state.run_id,
            agent=state.agent,
            action=action,
            step=state.step,
            detector=detector,
            message=message,
            ts=self.now,
            settings_version=self.version,
            **fields,
        )
        self.decisions.append(made)
        if binding:
            standing.enter(state, made)
        return made

    def _intervene(self, action: str, detector: str, finding: Finding, onset: int, message: str, **fields: Any) -> None:
        self._record(detector, onset)
        self.emit(action, detector, message, onset=onset, evidence=_evidence(finding), **fields)

    def _record(self, detector: str, onset: int) -> None:
        state = self.state
        state.detector = detector
        if state.spent_before is None:
            state.onset, state.spent_before = onset, msgspec.structs.replace(state.spent)

    def _block(self, detector: str, finding: Finding, onset: int) -> bool:
        state, ttl_s = self.state, self.settings.ladder.block_ttl_s
        held = {block.key for block in state.blocks if block.actor == self.actor}
        fresh = {
            attempt.key: attempt
            for attempt in finding.attempts
            if attempt.key and attempt.key not in held and 0 < len(attempt.tool) < TOOL_BYTES
        }
        spared = self.settings.tools
        attempts = [a for a in fresh.values() if not (spared.exempts(a.tool) or spared.polls(a.tool))][-MAX_BLOCKS:]
        if not attempts:
            return False
        until = None if self.now is None else self.now + ttl_s
        for attempt in attempts:
            text = shown_text(attempt) if attempt.whole else ""
            state.blocks.append(Blocked(self.actor, name_key(attempt.tool), attempt.key, attempt.step, text, until))
        del state.blocks[:-MAX_BLOCKS]
        for block in state.blocks[:-MAX_BLOCK_TEXTS]:
            block.text = ""
        calls = [Call(a.tool, msgspec.json.decode(a.shown) if a.whole else None) for a in attempts]
        message = f"Repeating these calls to {tools(attempts)} is now blocked. {finding.message}"
        self._intervene("block", detector, finding, onset, message, calls=calls, ttl_s=ttl_s, on_timeout="unblock")
        return True

    def _stop(self, action: str, detector: str, finding: Finding, onset: int, reason: str, looping: bool) -> None:
        options, evidence = self.settings.ladder, _evidence(finding)
        self._record(detector, onset)
        if action == "abort":
            self.abort(detector, reason, onset=onset, evidence=evidence)
            return
        pause = Pause("", None, options.on_timeout, detector, onset, self.actor, looping)
        self.pause(pause, f"Paused for a person to look. {reason}", options.pause_ttl_s, evidence=evidence)
        if not self.state.shadow:
            message = f"A run is paused and waits {options.pause_ttl_s:g} s for you. {reason}"
            self.emit("alert", detector, message, onset=onset, evidence=evidence)


def _evidence(finding: Finding) -> dict[str, Any]:
    return {"steps": finding.steps[-MAX_EVIDENCE:], **finding.values}
