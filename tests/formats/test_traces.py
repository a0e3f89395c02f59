import json
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rerail.formats.otlp import Span
from rerail.formats.traces import Trail, by_run, trace_events
from rerail.formats.values import to_step

_ids = count(1)


def span(start, end, attributes=None, parent="root", id=None, status=0):
    return Span(
        "trace", id or f"s{next(_ids)}", parent, "span", start * 10**9, end * 10**9, status, "", attributes or {}
    )


def tool(start, end, call_id=None, content=True, **options):
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "search", "gen_ai.tool.call.id": call_id}
    if content:
        attributes |= {"gen_ai.tool.call.arguments": '{"q": "x"}', "gen_ai.tool.call.result": "nothing"}
    return span(start, end, attributes, **options)


def asks(*ids):
    parts = [{"type": "tool_call", "id": id, "name": "search", "arguments": {"q": "x"}} for id in ids]
    return {"role": "assistant", "parts": parts}


def says(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def model(start, end, history=(), answer=None, **options):
    prompt = [says("user", "Find x")]
    for id in history:
        prompt += [
            asks(id),
            {"role": "tool", "parts": [{"type": "tool_call_response", "id": id, "response": "nothing"}]},
        ]
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json.dumps(prompt),
        "gen_ai.output.messages": json.dumps([answer or says("assistant", "Done")]),
        "gen_ai.usage.input_tokens": 100 + len(history),
    }
    return span(start, end, attributes, **options)


def loop(ids, tools=lambda at, id: [tool(at, at + 3, id)]):
    spans = []
    for n, id in enumerate(ids):
        spans += [model(10 * n + 1, 10 * n + 2, ids[:n], asks(id)), *tools(10 * n + 3, id)]
    return [*spans, model(901, 902, ids), span(1, 999, parent="", id="root")]


def judged(*batches, trail=None):
    """The events that the core would count: it drops repeated ids."""
    trail, steps = trail or Trail(), {}
    for batch in batches:
        for run_id, spans in by_run(batch).items():
            for event in trace_events(run_id, spans, trail):
                steps.setdefault(event["event_id"], to_step(event))
    return list(steps.values())


def calls(steps):
    return [step for step in steps if step.type == "tool_call"]


def singly(spans):
    return [[one] for one in sorted(spans, key=lambda one: one.end)]


def nested(at, outer_id, inner_id):
    outer = tool(at, at + 3, outer_id)
    return [tool(at + 1, at + 2, inner_id, parent=outer.id), outer]


SHAPES = {
    "tool spans": lambda at, id: [tool(at, at + 3, id)],
    "tool spans without ids": lambda at, id: [tool(at, at + 3)],
    "no tool spans": lambda at, id: [],
    "nested": lambda at, id: nested(at, id, id),
    "nested without ids": lambda at, id: nested(at, None, None),
    "client and server": lambda at, id: [tool(at + 1, at + 2, parent="http"), tool(at, at + 3, id)],
    "two instrumentors": lambda at, id: [tool(at, at + 3, id), tool(at, at + 3, id)],
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("ids", [list("abcd"), ["call_0"] * 4], ids=["unique ids", "one id"])
@pytest.mark.parametrize("split", [lambda spans: [spans[::-1]], singly], ids=["one batch", "one by one"])
def test_each_call_counts_once(shape, ids, split):
    steps = judged(*split(loop(ids, SHAPES[shape])))
    assert [step.type for step in steps] == ["run_start", *["tool_call"] * 4, "message", "run_end"]
    assert {(step.tool, step.args["q"], step.result) for step in calls(steps)} == {("search", "x", "nothing")}
    assert [step.input_tokens for step in steps[1:-1]] == [100, 101, 102, 103, 104]
    turns = [step.turn for step in steps if step.turn]
    assert len(turns) == len(set(turns))
    assert (steps[0].goal, steps[-1].status) == ("Find x", "completed")


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.sampled_from(list(SHAPES)), st.randoms(use_true_random=False), st.integers(1, 6))
def test_late_repeated_and_shuffled_spans_never_add_a_call(shape, random, size):
    spans = loop(list("abcd"), SHAPES[shape])
    spans += random.sample(spans, 3)
    random.shuffle(spans)
    found = len(calls(judged(*(spans[at : at + size] for at in range(0, len(spans), size)))))
    assert 1 <= found <= 4
    assert found == 4 or shape in ("tool spans without ids", "nested without ids", "client and server")


def test_without_its_trail_a_server_still_counts_no_call_twice():
    spans = loop(list("abcd"), SHAPES["tool spans without ids"])
    assert sum(len(calls(judged([one], trail=Trail(forgetful=True)))) for one in spans) == 4


def test_parallel_calls_share_a_turn():
    steps = calls(judged([model(1, 2, answer=asks("a", "b")), tool(3, 5, "a"), tool(3, 4, "b")]))
    assert len(steps) == 2
    assert steps[0].turn == steps[1].turn is not None


def test_parallel_calls_without_ids_are_not_merged():
    assert len(calls(judged([tool(1, 9, parent="left"), tool(2, 8, parent="right")]))) == 2


def test_a_model_call_recorded_twice_counts_once():
    outer = span(1, 4, {"gen_ai.operation.name": "generate_content", "gen_ai.usage.input_tokens": 100})
    steps = judged(*singly([outer, model(2, 3, parent=outer.id)]))
    assert [(step.content, step.input_tokens) for step in steps if step.type == "message"] == [("Done", 100)]


@pytest.mark.parametrize(
    "attributes",
    [
        {"gen_ai.operation.name": "execute_tool"},
        {"openinference.span.kind": "TOOL", "input.value": "__REDACTED__", "output.value": "__REDACTED__"},
        {"gen_ai.operation.name": "execute_tool", "error.type": "ValueError"},
        {
            "gen_ai.operation.name": "execute_tool",
            "gcp.vertex.agent.tool_call_args": "{}",
            "gcp.vertex.agent.tool_response": "{}",
        },
    ],
)
def test_withheld_content_is_unknown(attributes):
    [step] = judged([span(1, 2, attributes)])
    assert (step.type, step.args, step.result) == ("tool_call", None, None)


def test_noise_makes_no_run():
    assert judged([span(1, 9, {"http.method": "GET"}, parent=""), span(2, 3, {"gen_ai.conversation.id": "c"})]) == []


def test_a_root_that_ends_before_its_background_work_does_not_end_the_run():
    assert [step.type for step in judged([span(1, 4, parent=""), tool(2, 3), tool(5, 6)])] == ["tool_call"] * 2


def test_a_failed_root_fails_the_run():
    assert judged([tool(2, 3)], [span(1, 4, parent="", status=2)])[-1].status == "failed"


def test_calls_that_are_traces_of_their_own_join_by_conversation():
    spans = [model(10 * n + 1, 10 * n + 2, "abc"[:n], asks("abcd"[n]), parent="") for n in range(4)]
    for one in spans:
        one.trace_id, one.attributes["session.id"] = one.id, "chat-1"
    steps = judged(*singly(spans))
    assert [(step.run_id, step.type) for step in steps] == [("chat-1", "run_start"), *[("chat-1", "tool_call")] * 3]


def test_other_agents_of_a_trace_are_actors():
    spans = [tool(1, 2), tool(3, 4)]
    spans[0].attributes["gen_ai.agent.name"], spans[1].attributes["gen_ai.agent.name"] = "lead", "coder"
    assert [(step.agent, step.actor) for step in judged(spans)] == [("lead", None), ("lead", "coder")]


def test_flattened_messages_keep_their_order_past_ten():
    attributes = {"openinference.span.kind": "LLM"}
    for n in range(12):
        attributes[f"llm.input_messages.{n}.message.role"] = "user" if n % 2 else "assistant"
        attributes[f"llm.input_messages.{n}.message.contents.0.message_content.type"] = "text"
        attributes[f"llm.input_messages.{n}.message.contents.0.message_content.text"] = f"line {n}"
    assert judged([span(1, 2, attributes)])[0].goal == "line 11"


KEYS = "gen_ai.input.messages gen_ai.output.messages gen_ai.prompt.0 gen_ai.prompt.0.role gen_ai.prompt. output.value "
KEYS += (
    "gen_ai.completion.0.tool_calls.0.name gen_ai.usage.input_tokens gen_ai.tool.name gen_ai.tool.call.id agent.name"
)
VALUES = [
    None,
    -1,
    1e300,
    "x" * 600,
    "[",
    '[{"parts": [{"type": "tool_call"}]}]',
    ["a"],
    {"tool_call_id": [], "content": 1},
]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.sampled_from(["chat", "execute_tool"]), st.dictionaries(st.sampled_from(KEYS.split()), st.sampled_from(VALUES))
)
def test_odd_attributes_give_valid_events(operation, attributes):
    assert judged([span(1, 2, attributes | {"gen_ai.operation.name": operation})])
