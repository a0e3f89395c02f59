"""Other detectors on the same runs, from their own packages: `python -m benchmarks.peers FOLDER`.

Needs the `peers` extra, and so Python 3.12.
"""

from __future__ import annotations

import json
import logging
import os
import sys
from collections.abc import Iterator
from pathlib import Path

os.environ.setdefault("OPENHANDS_SUPPRESS_BANNER", "1")
os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")  # or importing OpenHands downloads a price list

from agentbelt_loop import LoopDetected, LoopDetector, LoopPolicy
from openhands.sdk.conversation.stuck_detector import StuckDetector
from openhands.sdk.event import ActionEvent, AgentErrorEvent, Event, MessageEvent, ObservationEvent
from openhands.sdk.llm import Message, MessageToolCall, TextContent
from openhands.sdk.tool import Action, Observation

from benchmarks.labels import figures, labelled
from benchmarks.runs import Json, load_runs

logging.disable(logging.WARNING)


class RecordedAction(Action):
    arguments: str


class RecordedObservation(Observation):
    pass


class History(list[Event]):
    """As much of a conversation's state as the detector reads."""

    def active_branch(self, limit: int) -> list[Event]:
        return self[-limit:]


def text(value: object) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, sort_keys=True)


def openhands_events(step: Json, thoughts: bool = True) -> Iterator[Event]:
    """A thought by itself gives none: as a message it would trip the monologue rule in many healthy runs."""
    content = [TextContent(text=step.get("content") or "")]
    if step["type"] == "thought":
        return
    if step["type"] not in ("tool_call", "error"):
        user = step.get("role") == "user"
        message = Message(role="user" if user else "assistant", content=content)
        yield MessageEvent(source="user" if user else "agent", llm_message=message)
        return
    names = {"tool_name": step.get("tool", "error"), "tool_call_id": "call"}
    arguments = text(step.get("args", step.get("content")))
    yield ActionEvent(
        thought=content if thoughts else [],
        action=RecordedAction(arguments=arguments),
        tool_call=MessageToolCall(id="call", name=names["tool_name"], arguments=arguments, origin="completion"),
        llm_response_id="response",
        **names,
    )
    if step.get("is_error") or step["type"] == "error":
        yield AgentErrorEvent(error=text(step.get("result")), **names)
    else:
        observation = RecordedObservation.from_text(text(step.get("result")))
        yield ObservationEvent(observation=observation, action_id="action", **names)


def openhands(run: Json, favoured: bool = False) -> list[int]:
    """The steps at which it calls the run stuck. `favoured` hides thoughts, which must be equal, and counts nudges."""
    history, flagged = History(), []
    detector = StuckDetector(history)
    for number, step in enumerate(run["steps"]):
        history += openhands_events(step, thoughts=not favoured)
        if detector.is_stuck() or (favoured and detector.get_action_error_nudge()):
            flagged.append(number)
    return flagged


def agentbelt(run: Json) -> list[int]:
    detector = LoopDetector(LoopPolicy())
    for number, step in enumerate(run["steps"]):
        if step["type"] == "tool_call":
            args = step.get("args")
            detector.record(
                "run", step["tool"], args if isinstance(args, dict) else {"input": args}, step.get("result")
            )
            try:
                detector.check("run")
            except LoopDetected:
                return [number]
    return []


def main(folder: str) -> None:
    runs = labelled(load_runs(Path(folder)))
    detectors = {
        "OpenHands": openhands,
        "OpenHands, favoured": lambda run: openhands(run, favoured=True),
        "agentbelt-loop": agentbelt,
    }
    for name, detect in detectors.items():
        first = {run["run_id"]: flagged[0] for run in runs if (flagged := detect(run))}
        print(f"{name:28} {figures(runs, first)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
