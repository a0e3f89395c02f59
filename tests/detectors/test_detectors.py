"""Each detector's settings work as their names say."""

import pytest

from rerail.detectors.core import due_at, summarize
from tests.detectors.steps import (
    AGAIN,
    COMPACTION,
    NOW,
    actions,
    call,
    control,
    failure,
    handoff,
    prose,
    reading,
    says,
    thought,
    user,
)

START, END = {"type": "run_start"}, {"type": "run_end"}
REWORDINGS = ["how to reset my password", "how do I reset a password", "password reset instructions"] * 2
TAX = [
    f"Read the {part} of the tax module to see how invoice totals are rounded to cents"
    for part in ("imports", "constants", "tests", "helpers", "docs")
]
COOKING = (
    "sourdough starter feeding schedule|best flour for pizza dough|how long to braise lamb shanks|vegan pancake "
    "recipe|sharpening a chef's knife|pickled cucumber brine ratio|tempering dark chocolate|ramen broth from pork "
    "bones|grilling salmon with lemon|wine to pair with risotto"
).split("|")


def found(decisions):
    return [(made.step, made.detector, made.action) for made in decisions]


@pytest.mark.parametrize("run_length", [2, 3, 5, 9])
def test_run_length_is_the_number_of_identical_calls(judge, run_length):
    judge.set(query_loop={"run_length": run_length})
    assert found(judge(*[AGAIN] * 12))[0] == (run_length - 1, "query_loop", "hint")


@pytest.mark.parametrize(("similarity", "first"), [(0.7, [(2, "query_loop", "hint")]), (0.995, [])])
def test_without_the_nothing_new_condition_similarity_alone_decides(judge, similarity, first):
    judge.set(query_loop={"require_nothing_new": False, "similarity": similarity})
    steps = [call("search", query, prose(number)) for number, query in enumerate(REWORDINGS[:3])]
    assert found(judge(*steps)) == first


@pytest.mark.parametrize(("similarity", "flagged"), [(0.7, True), (0.995, False)])
def test_similarity_says_what_a_rewording_is(judge, similarity, flagged):
    judge.set(query_loop={"similarity": similarity}, context_stall={"action": "off"})
    queries = [f"reset my account password {word}" for word in ("today", "online", "quickly", "safely", "again")]
    assert bool(judge(*(call("search", query, prose(1)) for query in queries))) == flagged


@pytest.mark.parametrize(("floor", "first"), [(100, [(5, "context_stall", "hint")]), (60, [])])
def test_the_floor_of_new_tokens(judge, floor, first):
    judge.set(context_stall={"min_new_tokens": floor})
    assert found(judge(*({"type": "tool_call", "tool": "t", "input_tokens": 900 + 60 * n} for n in range(6)))) == first


def test_sensitivity_zero_leaves_only_the_certain_cases(judge):
    steps = [failure("bash", f"ssh {flag} archive ls", "Permission denied") for flag in ("-v", "-T", "-A", "-q", "-x")]
    early = judge(*steps)[0].step
    judge.run_id = "other"
    judge.set(sensitivity=0)
    assert early < judge(*steps)[0].step == 4


@pytest.mark.parametrize("tools", [{"exempt": ["sea*"]}, {"polling": ["search"]}])
def test_listed_tools_may_repeat(judge, tools):
    judge.set(tools=tools)
    assert judge(*[AGAIN] * 20) == []


def test_a_mutating_tool_between_repeats_breaks_the_loop(judge):
    judge.set(tools={"mutating": ["apply"]})
    assert judge(*[s for name in "abcdefg" for s in (call("apply", name, prose(1)), AGAIN)]) == []


def test_settings_are_per_kind_of_agent_and_a_run_can_be_off(judge):
    judge.set(agents={"patient": {"query_loop": {"run_length": 6}}})
    assert judge(*[AGAIN | {"agent": "patient"}] * 6)[0].step == 5
    judge.run_id = "off"
    assert judge(START | {"off": True}, *[AGAIN] * 20) == []


def test_thoughts_in_a_row(judge):
    judge.set(thought_chain={"max_thoughts": 3})
    thoughts = [thought(prose(number)) for number in range(3)]
    assert judge(*thoughts[:2], reading(1), *thoughts[:2]) == []
    assert found(judge(thoughts[2])) == [(5, "thought_chain", "hint")]


def teach(judge, runs, steps):
    for number in range(runs):
        judge.run_id = f"{len(steps)}-{number}"
        judge(START | {"agent": "clerk"}, *steps, END)
    judge.run_id = f"after {judge.run_id}"


def test_length_earns_one_hint_once_there_is_a_baseline_that_loops_do_not_move(judge):
    long = [START | {"agent": "clerk"}, *map(reading, range(200))]
    teach(judge, 19, [*map(reading, range(6))])
    assert judge(*long) == []
    teach(judge, 1, [*map(reading, range(7))])
    teach(judge, 30, [AGAIN] * 100)
    (hint,) = judge(*long)
    assert (hint.step, hint.detector, hint.action, hint.evidence["median"]) == (30, "step_spike", "hint", 6)
    judge.run_id = "nameless"
    assert judge(*long[1:]) == []


@pytest.mark.parametrize("budget", [{"steps": 10}, {"tokens": 1000}, {"cost": 2.5}])
def test_a_budget_escalates_despite_progress(judge, budget):
    judge.set(budget=budget)
    steps = [reading(number, input_tokens=60, output_tokens=40, cost=0.25) for number in range(30)]
    assert actions(judge(*steps[:18])) == [(10, "hint"), (16, "pause"), (16, "alert")]
    assert actions(judge(control("resume"), *steps[18:21])) == [(17, "resume"), (20, "hint")]


def test_token_spike_after_step_five(judge):
    def steps(*sizes):
        return [reading(number, input_tokens=size) for number, size in enumerate(sizes)]

    assert judge(*steps(*[1000] * 5, 9000)) == []
    judge.run_id = "later"
    assert found(judge(*steps(*[1000] * 6, 3000, 9000))) == [(7, "token_spike", "alert")]


def test_any_detector_can_intervene(judge):
    judge.set(token_spike={"action": "pause"})
    made = judge(*(reading(n, input_tokens=9000 if n == 6 else 1000) for n in range(9)))
    assert found(made) == [(6, "token_spike", "pause"), (6, "token_spike", "alert")]


def test_context_bloat_needs_size_and_repetition(judge):
    judge.set(context_bloat={"max_tokens": 5000})

    def run(page):
        steps = (call("get", f"page/{n}", page(n), input_tokens=1000 * (n + 1)) for n in range(8))
        return [made for made in judge(*steps) if made.detector == "context_bloat"]

    assert run(lambda n: prose(n, 500)) == []
    judge(COMPACTION)
    (alert,) = run(lambda n: prose("menu", 420) + prose(n + 50, 80))
    assert (alert.step, alert.action) == (14, "alert")
    assert "Compact" in alert.message


def test_skipped_step(judge):
    judge.set(skipped_step={"rules": [{"require": "validate", "before": "publish*", "each_time": True}]})

    def use(tool, **fields):
        return call(tool, {"n": prose(judge.state.spent.steps, 2)}, "ok", **fields)

    judge(START)
    broken = [
        bool(judge(use(tool, is_error=failed)))
        for tool, failed in [("validate", True), ("publish", False), ("validate", False), *[("publish_all", False)] * 2]
    ]
    assert broken == [False, True, False, False, True]
    judge.run_id = "joined midway"
    assert judge(call("publish", {}, "ok", step=40)) == []


@pytest.mark.parametrize(("kept", "expected"), [(3, [(5, "handoff_loss", "alert")]), (50, [])])
def test_handoff_loss(judge, kept, expected):
    made = []
    for number, (actor, to) in enumerate(("ab", "bc", "cd")):
        made += judge(reading(number, actor=actor), handoff(actor, to, f"I found that {prose(number, kept)}"))
        assert judge.state.reading.carried == pytest.approx(kept / 80, abs=0.12)
    assert found(made) == expected


def test_a_silent_run_is_reported_once_and_then_abandoned(judge):
    judge(reading(1), now=NOW)
    assert judge.monitor.tick(NOW + 599) == []
    assert found(judge.monitor.tick(NOW + 600)) == [(0, "silent_run", "alert")]
    assert due_at(judge.monitor.config, judge.state) == NOW + 3600
    assert judge.monitor.tick(NOW + 3600) == []
    assert (summarize(judge.state).phase, judge.state.status) == ("ended", "abandoned")
    judge(reading(2), now=NOW + 9000)
    assert summarize(judge.state).phase == "running"


@pytest.mark.parametrize("last", [{"type": "tool_start", "tool": "build"}, says(None, "Which one?"), END])
def test_a_run_that_waits_for_a_call_or_its_user_is_not_silent(judge, last):
    judge(reading(1), last, now=NOW)
    assert judge.monitor.tick(NOW + 3000) == []


def work(queries):
    return [call("search", query, f"{query}: {prose(query, 4)}") for query in queries]


def test_goal_drift(judge):
    made = judge(START | {"goal": "Fix the rounding of invoice totals in the tax module"}, *work(TAX), *work(COOKING))
    assert found(made) == [(14, "goal_drift", "hint")]
    assert made[0].onset == 5
    assert "rounding of invoice totals" in made[0].message


def test_a_new_request_is_no_drift(judge):
    goal = START | {"goal": "Fix the rounding of invoice totals in the tax module"}
    assert judge(goal, *work(TAX), user("Forget that. Help me plan a dinner party."), *work(COOKING)) == []


def test_drift_is_scored_as_often_as_set(judge):
    judge.set(goal_drift={"every": 2})
    judge(START | {"goal": "Fix the rounding of invoice totals in the tax module"})
    scored = []
    for step in work(TAX[:4]):
        judge(step | {"content": prose(step["args"], 9)})
        scored.append(judge.state.reading.drift is not None)
    assert scored == [False, True, False, True]


def test_a_raised_floor_takes_in_results_that_are_new(judge):
    judge.set(context_stall={"min_new_tokens": 500})
    assert found(judge(*(call(f"get_{name}", {}, prose(name)) for name in "abc"))) == [(2, "context_stall", "hint")]


def test_an_exempt_tool_does_not_hide_a_loop(judge):
    judge.set(tools={"exempt": ["log"]})
    assert judge(*(step for n in range(3) for step in (AGAIN, call("log", {"line": n}, "ok"))))[0].step == 4
