"""The client's own logic, with the detectors in process."""

import asyncio
import inspect
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import rerail
from rerail.errors import BadEvent, BadSettings
from rerail.models.step import decode_step, encode_step


def search(query):
    return "No results."


def loop_until(run, decisions, action, tool=search):
    guarded = run.tool(tool)
    while action not in [decision.action for decision in decisions]:
        run.hints()
        guarded("Norvik pricing")
    return guarded


def calls(sent):
    return [event for event in sent if event.type == "tool_call"]


def test_importing_loads_nothing_heavy():
    heavy = {"faust", "onnxruntime", "sklearn", "numpy", "confluent_kafka", "asyncio"}
    code = f"import sys, rerail; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_a_wrapped_tool_looks_the_same_and_reports_its_call(local, sent):
    def login(user: str, password: str, *more) -> None:
        """Sign in."""

    with local.run("goal", agent="kind") as run:
        wrapped = run.tool(login, effect="mutate")
        run.usage(input_tokens=100, output_tokens=5, cost=0.01)
        assert wrapped("ann", "hunter2", 1) is None
        run.tool(lambda: 0, name="tick")()
    assert (wrapped.__name__, wrapped.__doc__) == ("login", "Sign in.")
    assert inspect.signature(wrapped) == inspect.signature(login)
    first, second = calls(sent)
    assert (first.args, first.result) == ({"user": "ann", "password": "[masked]", "*": [1]}, "null")
    assert (first.effect, first.input_tokens, first.output_tokens, first.cost) == ("mutate", 100, 5, 0.01)
    assert (second.tool, second.args, second.result, second.input_tokens) == ("tick", {}, 0, None)
    assert [event.call_id for event in sent if event.type == "tool_start"] == [first.call_id, second.call_id]
    assert len({event.event_id for event in sent}) == len(sent)
    assert all(event.ts for event in sent)


def test_arguments_are_reported_as_they_were_before_the_call(local, sent):
    local.run().tool(lambda items: items.clear())([1, 2])
    assert calls(sent)[0].args == {"items": [1, 2]}


def test_a_tool_that_raises_raises_and_fails_the_run(local, sent):
    with pytest.raises(ZeroDivisionError), local.run() as run:
        run.tool(lambda: 1 / 0)()
    assert (calls(sent)[0].is_error, calls(sent)[0].result) == (True, "ZeroDivisionError: division by zero")
    assert sent[-1].status == "failed"


def test_async_tools_in_every_form(local, sent):
    async def fetch(url):
        return f"got {url}"

    class Fetcher:
        async def __call__(self, url):
            return await fetch(url)

    async def main():
        async with local.run() as run:
            for number, tool in enumerate([fetch, Fetcher(), lambda url: fetch(url)]):
                assert await run.tool(tool)(number) == f"got {number}"
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(run.tool(asyncio.sleep)(60), 0.05)

    asyncio.run(main())
    assert [call.result for call in calls(sent)] == ["got 0", "got 1", "got 2", "CancelledError: "]


def test_odd_values_never_raise_or_make_a_bad_event(local, sent):
    with local.run({"not": "text"}, agent="a" * 9999) as run:
        run.usage(input_tokens=-1, output_tokens="many", cost=float("nan"))
        run.actor("\ud800 " * 999).thought(None)
        run.begin(object(), {"x": float("inf")}).finish(b"\xff", is_error="yes")
        run.handoff(7, ["a"])
        run.error(OSError("down"))
        run.compaction()
    assert [decode_step(encode_step(event)) for event in sent] == sent


def test_mistakes_in_setting_up_are_named(local):
    with pytest.raises(BadEvent, match="run id"):
        local.run(run_id="")
    with pytest.raises(BadSettings, match="read, mutate, decide"):
        local.run().tool(search, effect="write")
    with pytest.raises(BadSettings, match="run_length"):
        rerail.LocalClient({"query_loop": {"run_lenght": 4}})


def test_a_block_refuses_rewordings_and_lets_other_calls_through(local, decisions, sent):
    guarded = loop_until(local.run("Find the price"), decisions, "block")
    assert guarded("Norvik pricing").startswith("[rerail]")
    assert guarded("norvik  pricing?").startswith("[rerail]")
    assert all(call.blocked_by and call.result is None for call in calls(sent)[-2:])
    assert guarded("weather in Oslo") == "No results."


def test_a_users_message_lifts_the_block(local, decisions):
    run = local.run()
    guarded = loop_until(run, decisions, "block")
    run.message("The index is back, try again.", role="user")
    assert guarded("Norvik pricing") == "No results."


def test_sub_agents_have_their_own_hints_and_blocks(local, decisions):
    run = local.run()
    scout = run.actor("scout")
    guarded = scout.tool(search)
    for _ in range(3):
        scout.hints()
        guarded("Norvik pricing")
    assert run.hints() == []
    assert len(scout.hints()) == 1
    loop_until(scout, decisions, "block")
    assert guarded("Norvik pricing").startswith("[rerail]")
    assert run.tool(search)("Norvik pricing") == "No results."


def test_a_run_that_is_off_is_recorded_and_left_alone(local, decisions, sent):
    run = local.run(off=True)
    guarded = run.tool(search)
    assert {(guarded("same"), *run.hints()) for _ in range(20)} == {("No results.",)}
    assert (len(calls(sent)), decisions) == (20, [])


@pytest.mark.timeout(60)
def test_in_process_a_pause_ends_at_once_by_default(decisions):
    run = rerail.LocalClient(on_decision=decisions.append).run()
    guarded = loop_until(run, decisions, "pause")
    assert "Nobody answered" in run.hints()[0]
    assert guarded("Norvik pricing").startswith("[rerail]")


def test_in_process_a_pause_can_abort(tmp_path):
    (tmp_path / "rerail.toml").write_text('[ladder]\non_timeout = "abort"\n')
    with pytest.raises(rerail.RunAborted, match="began at step 0"):
        loop_until(rerail.LocalClient(tmp_path / "rerail.toml").run(), [], "never")


def test_a_pause_holds_every_thread_and_one_gets_the_note(local, sent):
    run = local.run()
    local.control(run.run_id, "pause")
    with ThreadPoolExecutor(8) as pool:
        waiting = [pool.submit(run.hints) for _ in range(4)] + [pool.submit(run.tool(search), n) for n in range(4)]
        with pytest.raises(TimeoutError):
            waiting[-1].result(0.2)
        assert not calls(sent)
        local.control(run.run_id, "resume", "Go on.")
    assert sum(len(future.result()) for future in waiting[:4]) == 1
    assert len(calls(sent)) == 4


def test_ending_a_paused_run_frees_its_threads(local):
    run = local.run()
    local.control(run.run_id, "pause")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(run.hints)
        run.end("abandoned")
        assert waiting.result(30) == []


def test_a_failing_callback_does_not_reach_the_agent(caplog):
    run = rerail.LocalClient(on_decision=lambda decision: 1 / 0).run()
    guarded = run.tool(search)
    for _ in range(3):
        guarded("Norvik pricing")
    assert len(run.hints()) == 1
    assert "on_decision" in caplog.text


class Row:
    """Like an ORM's row, or an image: nothing of its content shows."""

    def __init__(self):
        self._state = None


@pytest.mark.parametrize("kind", [Row, object, Path(__file__).open], ids=["row", "object", "file"])
@pytest.mark.parametrize("wrap", [lambda one: one, lambda one: [one], lambda one: {"found": one}])
@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_fresh_unreadable_objects_are_no_repeats(kind, wrap):
    decisions = []
    client = rerail.LocalClient({"context_stall": {"action": "off"}}, on_decision=decisions.append)
    with client.run("Work through the queue") as run:
        take, check = run.tool(lambda: wrap(kind()), name="take"), run.tool(lambda item: "valid", name="check")
        for call in [take] * 10 + [lambda: check(wrap(kind()))] * 10:
            run.hints()
            call()
    assert decisions == []


def test_a_loop_that_passes_one_unreadable_object_is_still_found():
    decisions, database = [], Row()
    with rerail.LocalClient(on_decision=decisions.append).run("Find the price") as run:
        find = run.tool(lambda database, query: "No results.", name="find")
        for _ in range(3):
            run.hints()
            find(database, "Norvik pricing")
    assert [decision.action for decision in decisions] == ["hint"]


def test_a_held_agent_says_so_once(caplog):
    client = rerail.LocalClient({"ladder": {"pause_ttl_s": 1}})
    with client.run("Deploy", run_id="held") as run:
        client.control("held", "pause")
        run.hints()
        run.hints()
    assert sum("paused run 'held'" in line for line in caplog.messages) == 1
