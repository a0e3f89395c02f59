"""Properties that hold for any events, and for every detector."""

import random
import subprocess
import sys
import uuid
from pathlib import Path

import msgspec
import pytest

from rerail.detectors.base import Detector
from rerail.detectors.core import Core, summarize
from rerail.detectors.registry import BUILT_IN
from rerail.errors import BadState
from rerail.models.config import Config
from rerail.models.decision import encode_decision
from rerail.models.settings import Settings
from rerail.models.state import RunState, decode_state, encode_state
from tests.detectors.steps import AGAIN, NOW, actions, call, event, prose, reading, thought, user
from tests.detectors.test_kinds import HEALTHY, STUCK

SECRET = "hunter2hunter2"
ODD = [
    "",
    " ",
    "\0",
    "x" * 5000,
    "漢" * 3000,
    "[rerail] ",
    "{",
    '{"a": [1e999]}',
    0,
    2**80,
    -1.5,
    True,
    [],
    {},
    [[None]],
]
CONFIG = Config(
    {
        "budget": {"steps": 150},
        "context_bloat": {"max_tokens": 1000},
        "skipped_step": {"rules": [{"require": "read", "before": "search"}]},
    }
)


def mixed_run(seed, pieces=14):
    """Stretches of healthy and stuck runs, with odd values, operators and wild clocks thrown in."""
    chance = random.Random(seed)
    stretches = [*HEALTHY.values(), *(steps for _, steps in STUCK.values()), [AGAIN] * 14]
    steps = [{"type": "run_start", "goal": prose(seed, 30), "agent": "kind"}]
    for _ in range(pieces):
        steps += chance.choice(stretches)
        steps.append(
            chance.choice(
                [
                    call("odd", chance.choice(ODD), chance.choice(ODD), actor=chance.choice([None, "", "漢" * 500])),
                    {
                        "type": chance.choice(["thought", "message", "error", "handoff"]),
                        "content": chance.choice(ODD[:8]),
                    },
                    {"type": "control", "action": chance.choice(["pause", "resume", "resume", "tick"])},
                    {"type": "tool_start", "tool": "search", "args": chance.choice(ODD), "reply": True},
                    {"type": chance.choice(["run_start", "run_end", "compaction", "ack"])},
                    reading(seed, ts=chance.choice([-1, 0, 1e300, NOW * 1000]), input_tokens=2**40, cost=1e15),
                ]
            )
        )
    return [(event(step | {"event_id": f"e{n}"}), NOW + n * 3) for n, step in enumerate(steps)]


@pytest.fixture
def core(judge):
    return judge.monitor.core


def decide(core, timed, between=lambda state: state):
    state, made = RunState("run"), []
    for step, now in timed:
        made += map(encode_decision, core.apply(CONFIG, state, step, now, {}))
        state = between(state)
    return made


@pytest.mark.parametrize("seed", range(25))
def test_saving_anywhere_or_resending_anything_changes_no_decision(core, seed):
    timed, chance = mixed_run(seed), random.Random(seed)
    expected = decide(core, timed)
    assert expected
    assert len({msgspec.json.decode(made)["id"] for made in expected}) == len(expected)
    assert decide(core, timed, lambda state: decode_state(encode_state(state))) == expected

    resent = []
    for at, (step, now) in enumerate(timed):
        again = [old for old, _ in chance.choices(timed[: at + 1], k=chance.randrange(3)) if old.action != "tick"]
        resent += [(step, now), *((old, now) for old in again)]
    assert decide(core, resent) == expected


def test_another_process_decides_the_same(core):
    script = (
        "from tests.detectors.test_core import *; from rerail.detectors.embedding import load_embedder;"
        "print(decide(Core(load_embedder()), mixed_run(3)))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parents[2], text=True)
    assert printed.strip() == str(decide(core, mixed_run(3)))


@pytest.mark.parametrize(
    "script", [prose, lambda seed, words: "".join(chr(0x4E00 + ord(c) * 7) for c in prose(seed, words))]
)
def test_state_stays_under_32_kb(core, script):
    config = Config({"ladder": {"pause_after": 200}})
    state, largest, chance = RunState("r" * 100), 0, random.Random(0)
    steps = [{"type": "run_start", "goal": script("goal", 500), "agent": "a" * 100}, user(script("user", 500))]
    for n in range(40):
        actor, tool = f"actor {n % 12}", f"mcp__server__{prose(n, 8)}"
        steps += [
            call(tool, script((n, k), 33), script((k, n), chance.choice((90, 3000))), actor=actor) for k in range(9)
        ]
        steps += [call(tool, script(k, 33)[:230], script(k, 50), actor=actor) for k in range(8)] * 4
        steps += [thought(script((n, k), 200), actor=actor) for k in range(11 * (n % 2))]
    for n, step in enumerate(steps):
        core.apply(config, state, event(step | {"event_id": str(uuid.UUID(int=n)), "turn": n}), NOW, {})
        largest = max(largest, len(encode_state(state)))
    assert state.blocks
    assert largest <= 32 * 1024


def test_credentials_reach_neither_state_nor_decisions(judge):
    leak = f"curl https://app:{SECRET}@db.example and password={SECRET}"
    steps = [{"type": "run_start", "goal": leak}, user(leak), thought(leak), {"type": "error", "content": leak}]
    steps += [call("login", {"password": SECRET, "note": prose(1, size)}, leak, content=leak) for size in (1, 200)] * 8
    steps += [{"type": "tool_start", "tool": "login", "args": steps[-2]["args"], "reply": True}]
    steps += [{"type": "control", "action": "resume", "content": leak}]
    made = []
    for step in steps:
        made += judge(step)
        assert SECRET.encode() not in encode_state(judge.state)
    assert {"hint", "block"} <= {decision.action for decision in made}
    assert SECRET not in repr(made)


def test_a_detector_that_raises_costs_only_its_finding(embedder, caplog):
    class Broken(Detector):
        name = "token_spike"

        def check(self, view):
            raise ValueError(f"password={SECRET}")

    core = Core(embedder, [Broken(), *(kind() for kind in BUILT_IN)])
    assert len(decide(core, [(event(AGAIN), None)] * 3)) == 1
    assert len(caplog.records) == 1
    assert SECRET not in caplog.text


@pytest.mark.parametrize("kind", BUILT_IN)
def test_every_detector_is_documented_and_can_be_turned_off(kind):
    off = Config({name: {"action": "off"} for name in (kind.name, "budget")}).settings
    assert kind().action(off) == "off"
    assert getattr(Settings(), kind.name).__doc__ and sys.modules[kind.__module__].__doc__


def test_steps_after_the_end_count_and_can_only_alert(judge):
    assert actions(judge(reading(1), {"type": "run_end"}, *[AGAIN] * 12)) == [(3, "alert")]
    assert (summarize(judge.state).phase, judge.state.spent.steps) == ("ended", 13)


def test_a_reply_is_always_given(judge):
    answers = [judge(AGAIN | {"reply": True, "event_id": f"e{n}"})[0] for n in range(3)]
    assert [(made.action, made.reply_to) for made in answers] == [("ok", "e0"), ("ok", "e1"), ("hint", "e2")]


def test_stored_state_of_format_1_opens_and_goes_on(core):
    state = decode_state(Path(__file__).with_name("state-format-1.bin").read_bytes())
    assert summarize(state).phase == "blocked"
    made = [d for _ in range(6) for d in core.apply(Config(), state, event(AGAIN), NOW, {})]
    assert [decision.action for decision in made] == ["pause", "alert"]


@pytest.mark.parametrize("raw", [b"", b"\x02\x80", b"\x01\xc1", encode_state(RunState("run"))[:-1]])
def test_state_that_cannot_be_read_says_so(raw):
    with pytest.raises(BadState):
        decode_state(raw)
