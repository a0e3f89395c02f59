"""The agent loop that plays a script, guarded by the client as any agent would be."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field

from rerail.cli.scripted.agents import Agent, Use
from rerail.client.run import Run
from rerail.models.decision import Decision

STEP_LIMIT = 50  # where a script that nobody corrects is cut off
PROMPT_TOKENS = 800


@dataclass
class Progress:
    """What one agent has done so far."""

    agent: Agent
    marks: list[str] = field(default_factory=list)  # one a step: "step", or the action that the step met
    decisions: list[Decision] = field(default_factory=list)
    tokens: int = 0
    doing: str = ""
    done: bool = False


def play(progress: Progress, run: Run | None, stop: threading.Event, pace_s: float = 0.0) -> None:
    """Play the agent's script to its end. Without a `run`, nobody tells it anything."""
    script, context, refusal = progress.agent.script(), PROMPT_TOKENS, ""
    while not progress.done and len(progress.marks) < STEP_LIMIT and not stop.is_set():
        hints = run.hints() if run else []
        stop.wait(pace_s)  # the model thinks
        told = " ".join([refusal, *hints]).strip()
        try:
            move = script.send(told) if progress.marks else next(script)
        except StopIteration as end:
            move, progress.done = end.value, True
        progress.doing = _shown(move) if isinstance(move, Use) else move
        read, written = context + _tokens(told), _tokens(progress.doing)
        refusal = ""
        if run:
            run.usage(read, written)
            if isinstance(move, Use):
                call = run.begin(move.tool, move.args, effect=move.effect)
                call.finish(move.result)
                refusal = call.refusal or ""
            else:
                (run.message if progress.done else run.thought)(move)
        context = read + written + (_tokens(move.result) if isinstance(move, Use) and not refusal else 0)
        progress.tokens += read + written
        progress.marks.append("block" if refusal else "step")


def _shown(use: Use) -> str:
    return f"{use.tool}({', '.join(map(repr, use.args.values()))})"


def _tokens(text: str) -> int:
    return len(text) // 4
