"""The tree and its folding, run in the browser."""

import random

import pytest


@pytest.fixture
def outline(console):
    page = console()
    return lambda steps: page.evaluate(
        "async steps => (await import('./console/static/outline.js')).outline(steps)",
        [{"step": number, **step} for number, step in enumerate(steps)],
    )


def script(letters):
    """A small letter is a call, which repeats the last one like it. `?` is a fresh thought; a capital, a set one."""
    steps = []
    for number, letter in enumerate(letters):
        if letter.islower():
            before = letters.rfind(letter, 0, number)
            steps.append({"type": "tool_call", "tool": letter} | ({"repeat_of": before} if before >= 0 else {}))
        else:
            steps.append({"type": "thought", "content": str(number) if letter == "?" else letter})
    return steps


def folds(rows):
    return [(row["indexes"][0], row["period"], len(row["indexes"])) for row in rows if row["period"]]


def test_repeats_fold_into_their_shortest_cycle(outline):
    wanted = {
        "aa": [],
        "xaaaay": [(1, 1, 4)],
        "abababab": [(0, 2, 8)],
        "abcabcab": [(0, 3, 6)],
        "aabaabaab": [(0, 3, 9)],
        "?a?a?a?": [(0, 2, 6)],
        "??????": [],
        "ABABAB": [(0, 2, 6)],
        "abcdefg": [],
    }
    assert {letters: folds(outline(script(letters))) for letters in wanted} == wanted


def test_steps_that_only_look_alike_do_not_fold(outline):
    assert not folds(outline([{"type": "tool_call", "tool": "next_page", "args": "{}", "result": "Page…"}] * 5))
    assert not folds(outline([{"type": "thought", "content": "A long opening…"}] * 5))
    assert not folds(outline([{"type": "message", "role": "user", "content": "go on"}] * 5))


def test_children_go_under_their_parent(outline):
    def placed(parents):
        steps = [{"type": "tool_call"} | ({} if parent is None else {"parent_step": parent}) for parent in parents]
        return [(row["indexes"][0], row["depth"]) for row in outline(steps)]

    assert placed([None, None, 0, 1, 0, 2]) == [(0, 0), (2, 1), (5, 2), (4, 1), (1, 0), (3, 1)]
    assert placed([1, 1, 99]) == [(0, 0), (1, 0), (2, 0)]  # a later step, itself, an unknown one
    assert {depth for _, depth in placed([None, *range(5000)])} == {0, 1}


def test_every_step_is_listed_once_and_no_new_call_is_hidden(outline):
    chance = random.Random(7)
    for _ in range(60):
        pieces = ("".join(chance.choices("abcd?A", k=chance.randint(1, 4))) * chance.randint(1, 5) for _ in range(6))
        steps = script("".join(pieces))
        for step in chance.sample(steps, chance.randint(0, 4)):
            step["parent_step"] = chance.randrange(len(steps))
        rows = outline(steps)
        assert sorted(index for row in rows for index in row["indexes"]) == list(range(len(steps)))
        for row in rows:
            tools = [steps[index].get("tool") for index in row["indexes"]]
            assert tools[row["period"] :] == tools[: len(tools) - row["period"]]
