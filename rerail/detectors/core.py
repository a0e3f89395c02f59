"""The one core: (settings, run state, event) -> decisions. The same events give the same decisions, however batched."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence

from rerail.detectors import lifecycle, standing
from rerail.detectors.base import Detector, Finding, View
from rerail.detectors.embedding import Embedder
from rerail.detectors.ladder import Responder
from rerail.detectors.lifecycle import due_at, lesson, summarize
from rerail.detectors.registry import all_detectors
from rerail.detectors.signals import attempts, measure, rewording, texts, words
from rerail.detectors.signals.own_words import cleaned
from rerail.detectors.signals.scorer import shipped_scorer
from rerail.detectors.silent_run import silent_at
from rerail.masking import mask
from rerail.models.config import Config
from rerail.models.decision import Call, Decision
from rerail.models.settings import Settings, Strongest
from rerail.models.state import Pause, RunState
from rerail.models.step import STEP_TYPES, Step
from rerail.models.summary import Baseline

__all__ = ["Core", "due_at", "lesson", "summarize"]

log = logging.getLogger(__name__)

Plan = dict[str, list[tuple[Detector, Strongest]]]


class Core:
    def __init__(self, embedder: Embedder, detectors: Sequence[Detector] | None = None) -> None:
        self.embedder = embedder
        self.scorer = shipped_scorer()
        self.detectors = all_detectors() if detectors is None else detectors
        self._plans: dict[int, tuple[Settings, Plan]] = {}
        self._faulty: set[str] = set()

    def apply(
        self, config: Config, state: RunState, step: Step, now: float | None, baselines: Mapping[str, Baseline]
    ) -> list[Decision]:
        """Enter one event in the run's state. `now` is the event's time in the log, never the wall clock."""
        state.reading = None
        if step.type == "ack":
            standing.acknowledge(state, step.decision_id)
            return []
        if not lifecycle.admit(state, step, now, baselines):
            return []
        settings = config.for_agent(state.agent)
        respond = Responder(settings, config.version, state, step.actor and words.cut(step.actor, 80), now)
        if state.pause or state.ladders or state.blocks or state.shadow != settings.shadow:
            _expire(respond, settings, state, now)

        if step.type in STEP_TYPES:
            if own := cleaned(step):
                self._step(respond, settings, state, own, now)
        elif step.type == "control":
            self._control(respond, settings, state, step, now)
        elif step.type == "tool_start":
            lifecycle.call_began(state, step)
            if step.reply and state.blocks and not state.shadow:
                self._vet(respond, settings, state, step)
        elif step.type == "run_start":
            lifecycle.begin(settings, state, step)
        else:
            lifecycle.end(state, step.status, "run_end")

        if step.reply:
            if step.type == "run_start":
                respond.emit("ok", None, "", standing=standing.in_force(state, now))
            elif all(made.action == "alert" for made in respond.decisions):
                respond.emit("ok", None, "")
            for made in respond.decisions:
                made.reply_to = step.event_id
        return respond.decisions

    def _step(self, respond: Responder, settings: Settings, state: RunState, step: Step, now: float | None) -> None:
        lifecycle.count(settings, state, step, now)
        if state.aborted or state.off or state.run_id in settings.off_runs:
            return

        view = View(settings, state, step, self.embedder, step.type)
        turn = texts.name_key(step.turn)
        if step.blocked_by is not None:
            self._retry(respond, view, turn)
            return
        measure.measure(view, self.scorer)
        stuck = self._judge(respond, view, turn)
        assert state.reading
        state.reading.progress = progress = not stuck and measure.is_progress(view)
        if progress and (state.ladders or state.blocks):
            respond.step_down(everyone=step.role == "user")

    def _judge(self, respond: Responder, view: View, turn: int) -> bool:
        """Ask each detector. One loop is one finding, so the first that climbs silences the others that do."""
        state, stuck = view.state, False
        for detector, action in self._plan(view.settings).get(view.kind, ()):
            if stuck and detector.climbs:
                continue
            try:
                finding = detector.check(view)
            except Exception as error:
                self._report(detector, error)
                continue
            if finding is None:
                continue
            stuck = stuck or detector.climbs
            if state.pause or state.aborted:
                continue
            actor = respond.actor
            respond.actor = None if detector.of_team else actor
            action = "alert" if state.ended or action == "alert" else finding.action or action
            if detector.climbs and action != "alert":
                respond.climb(detector.name, finding, action, turn)
            elif state.spent.steps - state.spoke.get(detector.name, -detector.quiet_steps) >= detector.quiet_steps:
                if detector.quiet_steps:
                    state.spoke[detector.name] = state.spent.steps
                respond.act(detector.name, finding, action)
            respond.actor = actor
        return stuck

    def _retry(self, respond: Responder, view: View, turn: int) -> None:
        """A refused call brings no result to judge, but trying it again is the loop going on."""
        state = view.state
        ladder = state.ladders.get(texts.name_key(respond.actor))
        if ladder and not state.pause:
            action = next((d.action(view.settings) for d in self.detectors if d.name == ladder.detector), None)
            if action and action not in ("off", "alert"):
                steps = sorted({block.step for block in state.blocks} | {state.step})
                respond.climb(ladder.detector, Finding("", steps, {"kind": "blocked call retried"}), action, turn)

    def _vet(self, respond: Responder, settings: Settings, state: RunState, step: Step) -> None:
        if step.tool is None or step.args is None or settings.tools.exempts(step.tool):
            return
        tool, key = texts.name_key(step.tool), texts.call_key(step.tool, step.args)
        held = [block for block in state.blocks if block.tool == tool and block.actor == respond.actor]
        args = mask(step.args)
        like = next((block for block in held if block.key == key), None)
        text = texts.text_of(args)
        brief = len(text) <= attempts.SHOWN_BYTES
        if like is None and brief and step.effect != "mutate" and not settings.tools.mutates(step.tool):
            enough = settings.query_loop.similarity
            like = next((block for block in held if rewording.rewords(block.text, text, self.embedder, enough)), None)
        if like:
            respond.refuse(Call(step.tool, args if brief else None), like)

    def _control(self, respond: Responder, settings: Settings, state: RunState, step: Step, now: float | None) -> None:
        if state.ended:
            return
        if step.action == "tick":
            if now is None or state.pause or state.updated is None:
                return
            silent = silent_at(settings, state)
            if silent is not None and now >= silent:
                self._judge(respond, View(settings, state, step, self.embedder, step.type), 0)
                state.spoke["silent_run"] = state.spent.steps
            if now >= state.updated + settings.idle_after_s and not state.pause:
                lifecycle.end(state, "abandoned", "idle")
            return
        note = texts.excerpt(step.content or "", 1000)
        if state.aborted and not state.shadow:
            return
        if step.action == "abort":
            respond.abort(None, f"An operator aborted the run. {note}", by=step.by, for_operator=True)
        elif step.action == "pause":
            pause = Pause("", None, settings.ladder.on_timeout, None, None)
            ttl_s = step.ttl_s or settings.ladder.pause_ttl_s
            respond.pause(pause, f"An operator paused the run. {note}", ttl_s, by=step.by, for_operator=True)
        elif state.pause:
            real = not state.shadow or state.pause.detector is None
            respond.resume(f"An operator resumed the run. {note}", by=step.by, for_operator=real)

    def _plan(self, settings: Settings) -> Plan:
        """The detectors that are on, by event type."""
        if id(settings) not in self._plans:
            if len(self._plans) > 1000:
                self._plans.clear()
            plan: Plan = {}
            for detector in self.detectors:
                if (action := detector.action(settings)) != "off":
                    for kind in detector.types:
                        plan.setdefault(kind, []).append((detector, action))
            self._plans[id(settings)] = settings, plan  # holding the settings keeps their id taken
        return self._plans[id(settings)][1]

    def _report(self, detector: Detector, error: Exception) -> None:
        if detector.name not in self._faulty:
            self._faulty.add(detector.name)
            reason = texts.excerpt(repr(error), 300)
            log.error(
                "The detector %s raised %s. Steps that it fails on are skipped by it alone.", detector.name, reason
            )


def _expire(respond: Responder, settings: Settings, state: RunState, now: float | None) -> None:
    """Before the event is judged: end what has run out, and what a switch of shadow mode or `off_runs` undoes."""
    if now is not None:
        if state.pause and state.pause.until is not None and now >= state.pause.until:
            respond.time_out()
        state.blocks = [block for block in state.blocks if block.until is None or block.until > now]
    if state.shadow != settings.shadow or state.run_id in settings.off_runs:
        if state.pause and state.pause.detector:
            respond.resume("rerail no longer holds this run.")
        respond.step_down(everyone=True)
        state.aborted = state.aborted and not state.shadow
        state.shadow = settings.shadow
