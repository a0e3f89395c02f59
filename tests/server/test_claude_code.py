from concurrent.futures import ThreadPoolExecutor

import pytest

from rerail.server import claude_code
from tests.server.helpers import new_id, steps_in_kafka, summary
from tests.services import wait_for

SEARCH = {"tool_name": "Grep", "tool_input": {"pattern": "price"}}
FOUND = {"tool_response": {"filenames": [], "numFiles": 0}}


class Session:
    def __init__(self, http, agent=None):
        self.http, self.id, self.params = http, new_id(), {"agent": agent} if agent else {}

    def hook(self, event, **fields):
        body = {"session_id": self.id, "hook_event_name": event, "cwd": "/src", **fields}
        sent = self.http.post("/v1/hooks/claude-code", json=body, params=self.params)
        assert sent.status_code == 200
        output = sent.json()
        specific = output.pop("hookSpecificOutput", {"hookEventName": event})
        assert specific.pop("hookEventName") == event
        assert specific.get("permissionDecision") in (None, "deny", "ask")
        return output | specific

    def search(self, **fields):
        fields = SEARCH | {"tool_use_id": new_id()} | fields
        return self.hook("PreToolUse", **fields) or self.hook("PostToolUse", **fields, **FOUND)

    def act(self, action, phase, **body):
        self.http.post(f"/v1/runs/{self.id}/{action}", json=body).raise_for_status()
        summary(self.http, self.id, phase=phase)


@pytest.fixture
def session(http, monkeypatch):
    monkeypatch.setattr(claude_code, "VERDICT_S", 60)
    monkeypatch.setattr(claude_code, "PATIENCE_S", 80)
    session = Session(http)
    session.hook("UserPromptSubmit", prompt="Find where the price is set")
    summary(http, session.id, goal="Find where the price is set")
    return session


def test_a_loop_is_hinted_blocked_and_paused(session):
    outputs = [session.search() for _ in range(5)]
    assert outputs[:2] == [{}, {}]
    assert outputs[2]["additionalContext"].startswith("[rerail]")
    assert wait_for(lambda: session.search().get("permissionDecision")) == "deny"
    assert session.search(tool_name="Read", tool_input={"file_path": "a.py"}).get("permissionDecision") is None
    wait_for(lambda: [session.search(), summary(session.http, session.id)][1]["phase"] == "paused")
    assert session.search()["permissionDecision"] == "deny"
    assert session.search(tool_name="Bash")["permissionDecision"] == "ask"


def test_a_note_reaches_the_model_once_among_parallel_calls(session):
    session.act("pause", "paused")
    assert session.search()["permissionDecision"] == "ask"
    session.act("resume", "running", note="Look in billing.")
    with ThreadPoolExecutor(6) as pool:
        outputs = list(pool.map(lambda _: session.hook("PreToolUse", **SEARCH), range(6)))
    assert ["Look in billing." in output["additionalContext"] for output in outputs if output] == [True]


def test_an_abort_holds_until_the_next_prompt(session):
    session.act("abort", "aborted")
    assert [session.search()["continue"], session.hook("PostToolUse", **SEARCH)["continue"]] == [False, False]
    assert session.hook("UserPromptSubmit", prompt="Try the docs") == {}
    summary(session.http, session.id, phase="running", goal="Try the docs")
    assert session.search() == {}
    session.hook("SessionEnd")
    summary(session.http, session.id, phase="ended")


def test_sub_agents_that_each_search_once_are_no_loop(session):
    assert [session.search(agent_id=f"sub-{number}") for number in range(5)] == [{}] * 5


def test_asking_again_in_a_new_prompt_is_no_loop(session):
    for _ in range(5):
        assert session.search() == {}
        session.hook("Stop", last_assistant_message="Not there yet.")
        session.hook("UserPromptSubmit", prompt="I changed it, look again")


def test_shadow_mode_tells_claude_code_nothing(session):
    session.http.patch("/v1/settings", json={"agents": {"quiet": {"shadow": True}}}).raise_for_status()

    def shadowed():
        quiet = Session(session.http, "quiet")
        quiet.search()
        return summary(quiet.http, quiet.id).get("shadow") and quiet

    quiet = wait_for(shadowed)
    assert [quiet.search() for _ in range(16)] == [{}] * 16
    assert summary(quiet.http, quiet.id)["phase"] == "paused"


def test_without_a_worker_calls_go_ahead_and_are_reported_masked(serve, connection):
    session = Session(serve(connection))
    run = {"tool_name": "Bash", "tool_input": {"command": "export API_KEY=hunter2-9f8e7d6c5b4a"}, "tool_use_id": "t"}
    assert session.hook("PreToolUse", **run) == session.hook("PostToolUseFailure", **run, error="exit 1") == {}
    assert session.hook("PermissionRequest", **run) == {}
    (_, start), (_, done) = steps_in_kafka(connection)
    assert (start["type"], done["is_error"], done["result"]) == ("tool_start", True, "exit 1")
    assert "hunter2" not in str([start, done])
