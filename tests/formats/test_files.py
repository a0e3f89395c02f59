import gzip
import io
import json
import sys
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rerail.errors import BadFile
from rerail.formats import files
from rerail.formats.files import read_steps

EVENTS = [{"run_id": "r", "type": "tool_call", "tool": "search", "args": {"q": f"价格 {n}"}} for n in range(30)]
LINES = "".join(json.dumps(event, ensure_ascii=False) + "\n" for event in EVENTS)


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content):
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        Path("f").write_bytes(content.encode() if isinstance(content, str) else content)
        problems = []
        return list(read_steps(Path("f"), problems.append)), problems

    return read


def calls(steps):
    return [(step.tool, step.args, step.result) for step in steps if step.type == "tool_call"]


SPELLINGS = {
    "lines": LINES,
    "bom": "\ufeff" + LINES,
    "two files with boms, joined": "\ufeff" + LINES.replace("\n", "\n\ufeff", 1),
    "crlf": LINES.replace("\n", "\r\n"),
    "blank lines": "\n \n" + LINES.replace("\n", "\n\n"),
    "no last newline": LINES.strip(),
    "gzip": gzip.compress(LINES.encode()),
    "array": json.dumps(EVENTS),
    "indented array": "\ufeff\n" + json.dumps(EVENTS, indent=2),
    "array with an event a line": "[\n" + LINES.strip().replace("\n", ",\n") + "\n]",
    "jq": "\n".join(json.dumps(event, indent=2) for event in EVENTS),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_events(read, spelling):
    steps, problems = read(SPELLINGS[spelling])
    assert ([step.args for step in steps], problems) == ([event["args"] for event in EVENTS], [])


@pytest.mark.parametrize("bad", ['{"run_id": "r", "args":', "a title", '{"run_id": "r", "type": "nap"}', "[" * 99999])
@pytest.mark.parametrize("at", [0, 7, 30])
def test_a_bad_line_is_reported_and_costs_nothing_else(read, bad, at):
    lines = LINES.splitlines()
    lines.insert(at, bad)
    steps, problems = read("\n".join(lines))
    assert len(steps) == 30
    assert [problem.split(": ")[0] for problem in problems] == [f"f:{at + 1}"]


def test_a_bad_item_of_an_array_is_named(read):
    steps, problems = read([EVENTS[0], {"type": "thought"}, EVENTS[1]])
    assert (len(steps), problems) == (2, ["f:1: item 2: Object missing required field `run_id`"])


def test_nan_and_half_an_emoji_are_read(read):
    steps, problems = read('{"run_id": "r", "type": "thought", "content": "cut \\ud83d", "cost": NaN}')
    assert (steps[0].content, steps[0].cost, problems) == ("cut ?", None, [])


@pytest.mark.parametrize(
    "content",
    [
        b"",
        "a,b\n1,2\n" * 2000,
        '{\n"name": "x"\n}',
        '{\n"messages": [',
        LINES.encode("utf-16"),
        bytes(range(256)),
        '{"resourceSpans": []}',
        '{"run_id": "r", "type": "run_start"}',
    ],
    ids=range(8),
)
def test_an_unknown_or_empty_file_names_the_accepted_formats(read, content):
    with pytest.raises(BadFile, match="OTLP JSON, OpenAI chat messages, agent-run"):
        read(content)


def test_files_that_cannot_be_read_name_the_cause(read, monkeypatch):
    with pytest.raises(BadFile, match="cut short"):
        read(gzip.compress(LINES.encode())[:-20])
    with pytest.raises(BadFile, match="absent: No such file"):
        list(read_steps(Path("absent"), print))
    monkeypatch.setattr(files, "MAX_DOCUMENT_BYTES", 1 << 20)
    with pytest.raises(BadFile, match="1 MiB at most"):
        read(gzip.compress(b"[" + b" " * (8 << 20)))


def test_standard_input_and_progress(monkeypatch):
    stored, counts = gzip.compress(LINES.encode()), []
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stored)))
    assert len(list(read_steps(Path("-"), pytest.fail, counts.append))) == 30
    assert counts[-1] == len(stored)


def test_lines_stream_in_flat_memory(tmp_path):
    (path := tmp_path / "big").write_text(LINES * 3000, encoding="utf-8")
    tracemalloc.start()
    try:
        assert sum(1 for _ in read_steps(path, pytest.fail)) == 90_000
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 5
    finally:
        tracemalloc.stop()


def asks(*wanted, content=None):
    made = [{"id": id, "function": {"name": "get", "arguments": json.dumps({"n": n})}} for id, n in wanted]
    return {"role": "assistant", "content": content, "tool_calls": made}


def answers(id, content):
    return {"role": "tool", "tool_call_id": id, "content": content}


CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": [{"type": "text", "text": "Add them"}]},
    asks(("a", 1), ("b", 2), content="Fetching both."),
    answers("b", "two"),
    answers("a", "one"),
    asks(("a", 3)),
    answers("a", "three"),
    {"role": "assistant", "content": "Six."},
    {"role": "user", "content": "And the next?"},
    asks(("c", 4)),
]


@pytest.mark.parametrize(
    "content",
    [
        CHAT,
        {"messages": CHAT},
        {"id": 1, "history": CHAT},
        json.dumps(CHAT, indent=1),
        "\n".join(map(json.dumps, CHAT)),
    ],
    ids=range(5),
)
def test_chat_pairs_results_with_calls(read, content):
    steps, _ = read(content)
    assert calls(steps) == [("get", {"n": n}, result) for n, result in enumerate(["one", "two", "three", None], 1)]
    assert (steps[0].goal, steps[1].type, steps[1].content) == ("Add them", "thought", "Fetching both.")
    assert steps[2].turn == steps[3].turn != steps[4].turn
    assert [(step.role, step.content) for step in steps[5:7]] == [("assistant", "Six."), ("user", "And the next?")]


def test_each_conversation_of_a_file_is_a_run(read):
    steps, _ = read("\n".join(json.dumps({"messages": CHAT}) for _ in range(3)))
    assert [step.run_id for step in steps if step.type == "run_start"] == ["f", "f#2", "f#3"]


@pytest.mark.parametrize(
    "messages",
    [
        [
            {"role": "assistant", "function_call": {"name": "get", "arguments": '{"n": 1}'}},
            {"role": "function", "name": "get", "content": "one"},
        ],
        [
            {"type": "function_call", "id": "fc", "call_id": "a", "name": "get", "arguments": '{"n": 1}'},
            {"type": "function_call_output", "call_id": "a", "output": "one"},
        ],
        [
            {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "get", "input": {"n": 1}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "one"}]},
        ],
    ],
    ids=["function_call", "responses", "anthropic"],
)
def test_chat_dialects(read, messages):
    steps, _ = read(messages)
    assert (calls(steps), len(steps)) == ([("get", {"n": 1}, "one")], 3)


AGENT_RUN = {
    "id": "run-1",
    "agent_id": "coder",
    "status": "timeout",
    "started_at": "2027-01-01T00:00:00Z",
    "steps": [
        {"type": "reasoning", "output_preview": "Look first."},
        {"type": "tool_call", "tool_name": "ls", "input_preview": '{"dir": "a"}'},
        {"type": "tool_call", "tool_name": "cat", "input_preview": "x" * 200 + "..."},
        {"type": "tool_result", "tool_name": "cat", "success": False, "error": "denied"},
        {"type": "tool_result", "tool_name": "ls", "success": True, "output_preview": "x.py"},
        {"type": "tool_call", "tool_name": "ls", "output_preview": "y.py"},
    ],
}


@pytest.mark.parametrize("content", [AGENT_RUN, [AGENT_RUN], {"runs": [AGENT_RUN]}], ids=range(3))
def test_agent_run(read, content):
    steps, _ = read(content)
    assert calls(steps) == [("ls", {"dir": "a"}, "x.py"), ("cat", None, "denied"), ("ls", None, "y.py")]
    assert [step.is_error for step in steps[2:5]] == [False, True, None]
    assert (steps[0].run_id, steps[0].agent, steps[0].ts, steps[-1].status) == ("run-1", "coder", 1798761600, "failed")


ATIF_STEP = {
    "source": "agent",
    "message": "Listing.",
    "tool_calls": [{"tool_call_id": "a", "function_name": "ls", "arguments": {"dir": "a"}}],
    "observation": {"results": [{"source_call_id": "a", "content": "x.py"}]},
    "metrics": {"prompt_tokens": 900},
}
ATIF = {
    "schema_version": "ATIF-v1.8",
    "session_id": "s",
    "agent": {"name": "coder"},
    "steps": [{"source": "user", "message": "Fix it"}, ATIF_STEP | {"is_copied_context": True}, ATIF_STEP],
}


def test_atif(read):
    steps, _ = read(ATIF)
    assert calls(steps) == [("ls", {"dir": "a"}, "x.py")]
    assert (steps[0].run_id, steps[0].goal) == ("s", "Fix it")
    assert [step.input_tokens for step in steps] == [None, 900, None, None]


def otlp(trace_id, span_id, group="resourceSpans", scope="scopeSpans"):
    attributes = {
        "gen_ai.operation.name": {"stringValue": "execute_tool"},
        "gen_ai.tool.name": {"stringValue": "get"},
        "gen_ai.tool.call.arguments": {"kvlistValue": {"values": [{"key": "n", "value": {"intValue": "1"}}]}},
    }
    span = {"traceId": trace_id, "spanId": span_id, "parentSpanId": "ab" * 8, "status": {"code": "STATUS_CODE_ERROR"}}
    span["attributes"] = [{"key": key, "value": value} for key, value in attributes.items()]
    return {group: [{scope: [{"spans": [span]}]}]}


def test_otlp_lines_in_any_spelling_join_into_one_run(read):
    batches = [
        otlp("AB" * 16, "01" * 8),
        otlp("ab" * 16, "01" * 8),
        otlp("q6urq6urq6urq6urq6urqw==", "AgICAgICAgI=", "batches", "instrumentationLibrarySpans"),
    ]
    steps, _ = read("\n".join(map(json.dumps, batches)))
    assert [(step.run_id, step.args, step.is_error) for step in steps] == [("ab" * 16, {"n": 1}, True)] * 2


JUNK = st.sampled_from(
    [None, True, -1, 1e300, 10**400, "", "x" * 600, [], [None], [[]], {}, {"type": []}, [{"type": {}}]]
)


def spoil(value, draw):
    if isinstance(value, dict | list) and value and draw(st.integers(0, 7)):
        key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
        value = value.copy()
        value[key] = spoil(value[key], draw)
        return value
    return draw(JUNK)


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.sampled_from([CHAT, AGENT_RUN, ATIF, otlp("ab" * 16, "01" * 8)]), st.data())
def test_a_value_of_the_wrong_shape_never_crashes(tmp_path_factory, document, data):
    path = tmp_path_factory.getbasetemp() / "spoiled.json"
    path.write_text(json.dumps(spoil(spoil(document, data.draw), data.draw)))
    try:
        assert list(read_steps(path, lambda _: None))
    except BadFile as error:
        assert "rerail reads" in str(error)


def test_a_resource_names_the_run_and_the_agent(read):
    document = otlp("ab" * 16, "01" * 8)
    names = {"service.name": "pricer", "rerail.run_id": "job-7"}
    attributes = [{"key": key, "value": {"stringValue": value}} for key, value in names.items()]
    document["resourceSpans"][0]["resource"] = {"attributes": attributes}
    assert [(step.run_id, step.agent) for step in read(document)[0]] == [("job-7", "pricer")]
