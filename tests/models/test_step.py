import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rerail.errors import BadEvent
from rerail.models.step import MAX_DEPTH, MAX_EVENT_BYTES, Step, decode_step, encode_step


def raw(**fields):
    return json.dumps({"run_id": "r", "type": "tool_call", **fields}).encode()


def nested(depth):
    return raw(args="X").replace(b'"X"', b"[" * depth + b"]" * depth)


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        (b"", "truncated"),
        (b"[1]", "Expected `object`"),
        (b'{"type": "thought"}', "run_id"),
        (raw(run_id=""), "run_id"),
        (raw(type="toolcall"), "toolcall"),
        (raw(input_tokens="many"), "input_tokens"),
        (raw(input_tokens=-1), "input_tokens"),
        (raw(cost=float("nan")), "malformed"),
        (raw(cost="nan"), "cost"),
        (raw(content="\ud800"), "surrogate|truncated"),
        (raw(content="X").replace(b"X", b"\xff"), "UTF-8"),
        (raw(agent="a" * 513), "agent"),
        (raw(type="control"), "needs an `action`"),
        (raw(type="control", action="stop"), "action"),
        (nested(MAX_DEPTH + 1), "nested"),
        (nested(100_000), "nested"),
        (raw(result="x" * MAX_EVENT_BYTES), "limit"),
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_bad_event_is_refused_with_its_reason(event, reason):
    with pytest.raises(BadEvent, match=reason):
        decode_step(event)


def test_what_producers_really_send_is_taken():
    step = decode_step(raw(step="3", input_tokens=12.0, content="a\0b", result=None, mine={"x": 1}))
    assert step == Step("r", "tool_call", step=3, input_tokens=12, content="a\0b")
    assert decode_step(nested(MAX_DEPTH)).args


def test_a_field_of_another_type_of_event_is_unknown_whatever_it_holds():
    assert decode_step(raw(action="search", label="retry", by=7, off="left")) == Step("r", "tool_call")


@pytest.mark.parametrize(
    ("given_ts", "ts"), [(1.8e9, 1.8e9), (1.8e12, 1.8e9), (1.8e15, 1.8e9), (1.8e18, 1.8e9), (-5, None), (1e300, None)]
)
def test_a_time_in_any_unit_is_seconds_and_a_wild_one_unknown(given_ts, ts):
    assert decode_step(raw(ts=given_ts)).ts == ts


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=5,
)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.dictionaries(st.sampled_from(Step.__struct_fields__), values, max_size=3))
def test_any_object_is_refused_or_survives_a_round_trip(fields):
    try:
        step = decode_step(raw(**fields))
    except BadEvent:
        return
    assert decode_step(encode_step(step)) == step
