import dataclasses
import datetime
import enum
import random
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, SecretStr

from rerail.client import values
from rerail.models.step import Step, decode_step, encode_step


@dataclasses.dataclass
class Page:
    title: str
    body: bytes


class Login(BaseModel):
    user: str
    pin: SecretStr


class Colour(enum.Enum):
    RED = "red"


class Row:
    def __init__(self):
        self.total = 3


class Response:
    def __init__(self):
        self.status, self._body = 200, "differs each time"

    def __repr__(self):
        return "<Response [200]>"


class Broken:
    def __str__(self):
        raise RuntimeError


def over_the_wire(value):
    raw = encode_step(Step("r", "tool_call", args=values.arguments(value), result=values.result(value)))
    assert len(raw) < 500_000
    return decode_step(raw).result


def prose(seed, lines):
    rng = random.Random(seed)
    return "".join(f"{rng.getrandbits(64):x} {rng.getrandbits(64):x}\n" for _ in range(lines))


@pytest.mark.parametrize(
    ("value", "sent"),
    [
        (None, "null"),
        ("", ""),
        (b"password=hunter2 \xff", "password=[masked] \\xff"),
        ([float("nan"), float("inf"), 2**70], ["nan", "inf", 2**70]),
        ("a\ud800", "a?"),
        ({1: (2, {3}), None: Colour.RED}, {"1": [2, [3]], "None": "red"}),
        (Page("t", b"b"), {"title": "t", "body": "b"}),
        (Login(user="u", pin=SecretStr("1234")), {"user": "u", "pin": "**********"}),
        ([datetime.date(2027, 1, 2), Path("a")], ["2027-01-02", "a"]),
        (np.arange(3), [0, 1, 2]),
        (KeyError("k"), "KeyError: 'k'"),
        (Row(), {"total": 3}),
    ],
)
def test_a_value_arrives_as_its_content(value, sent):
    assert over_the_wire(value) == sent


@pytest.mark.parametrize("value", [Response(), object(), iter([1]), Broken(), [Response()], np.zeros((600, 800))])
def test_a_result_that_hides_its_content_is_unknown(value):
    assert over_the_wire(value) is None


def test_a_generator_is_not_consumed():
    numbers = (number for number in range(3))
    over_the_wire([numbers])
    assert list(numbers) == [0, 1, 2]


def test_cycles_depth_and_bulk_are_bounded():
    cycle = [1]
    cycle += [cycle, cycle]
    assert over_the_wire(cycle) == [1, "…", "…"]
    deep, wide = [], ["x" * 1000]
    for _ in range(5000):
        deep = [deep]
    for _ in range(30):
        wide = [wide, wide]
    for value in deep, wide, 10**20000, list(range(10**6)), "\x00" * 20_000_000, {"\x01" * 50_000: 1}:
        assert over_the_wire(value)


def test_a_cut_result_still_shows_what_is_new():
    header, footer = prose(1, 1000), prose(2, 1000)
    page, other = (values.result(header + prose(seed, 5000) + footer) for seed in (3, 4))
    again = values.result("served at 9:00:00.123\n" + header + prose(3, 5000) + footer)
    assert len(page) <= values.MAX_CHARS
    assert len(set(other.splitlines()) - set(page.splitlines())) > 200
    assert len(set(again.splitlines()) - set(page.splitlines())) < 10


def test_one_changed_character_changes_a_cut_value():
    text = prose(1, 10_000)
    assert values.result(text) != values.result(text[:150_000] + "!" + text[150_001:])


def test_large_arguments_keep_their_names():
    sent = values.arguments({"path": "a.py", "content": prose(1, 10_000)})
    assert sent["path"] == "a.py"
    assert len(sent["content"]) <= values.MAX_CHARS


def test_no_cut_exposes_part_of_a_credential():
    key = "-----BEGIN PRIVATE KEY-----\n" + "SECRET00\n" * 3000 + "-----END PRIVATE KEY-----"
    for text in prose(1, 2000) + key, "." * (values.MAX_READ - 20) + " a://user:SECRET00" + "0" * 50 + "@host":
        assert "SECRET" not in values.result(text)


leaves = st.none() | st.integers() | st.floats() | st.binary() | st.text(st.characters()) | st.decimals()
keys = st.text(st.characters()) | st.integers() | st.binary()


@settings(derandomize=True, deadline=None, database=None)
@given(st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(keys, inner), max_leaves=20))
def test_any_value_makes_a_valid_event_with_a_known_result(value):
    assert over_the_wire(value) is not None
