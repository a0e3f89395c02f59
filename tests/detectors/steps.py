"""Short ways to write runs, and to judge them."""

import random

import msgspec

from rerail.detectors.monitor import Monitor
from rerail.models.config import Config
from rerail.models.decision import INTERVENTIONS
from rerail.models.step import decode_step

SYLLABLES = [consonant + vowel for consonant in "bdfgklmprstvz" for vowel in "aeiou"]
NOW = 1_800_000_000.0


def prose(seed, words=120):
    """Text that shares next to nothing with that of any other seed."""
    chance = random.Random(str(seed))
    return " ".join("".join(chance.choices(SYLLABLES, k=3)) for _ in range(words))


def call(tool, args, result, **fields):
    return {"type": "tool_call", "tool": tool, "args": args, "result": result, **fields}


def failure(tool, args, result, **fields):
    return call(tool, args, result, is_error=True, **fields)


def thought(content, **fields):
    return {"type": "thought", "content": content, **fields}


def user(content):
    return {"type": "message", "role": "user", "content": content}


def says(actor, content):
    return {"type": "message", "role": "assistant", "actor": actor, "content": content}


def handoff(actor, to, content):
    return {"type": "handoff", "actor": actor, "to": to, "content": content}


def control(action, **fields):
    return {"type": "control", "action": action, **fields}


def reading(number, **fields):
    return call("read", {"path": f"notes/{number}.md"}, prose(number), **fields)


COMPACTION = {"type": "compaction"}
AGAIN = call("search", {"query": "Norvik pricing"}, prose("pricing"))


def event(fields, run_id="run"):
    return decode_step(msgspec.json.encode({"run_id": run_id, **fields}))


class Judge:
    """One run at a time on a monitor. Calling it with events gives the decisions that they caused."""

    def __init__(self, embedder, settings=None):
        self.monitor = Monitor(Config(settings), embedder)
        self.run_id = "run"

    def __call__(self, *events, now=None):
        return [made for fields in events for made in self.monitor.feed(event(fields, self.run_id), now)]

    def set(self, **changes):
        self.monitor.config = self.monitor.config.with_values(changes)

    @property
    def state(self):
        return self.monitor.runs[self.run_id]


def actions(decisions):
    return [(made.step, made.action) for made in decisions]


def first_intervention(decisions):
    return next((made for made in decisions if made.action in INTERVENTIONS), None)
