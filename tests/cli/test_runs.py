import json

import pytest
from click.testing import CliRunner

from rerail.cli.app import main
from rerail.streams.embedded import Stack
from rerail.streams.store import Database, Runs
from tests.services import environment, wait_for
from tests.streams.traffic import Reader, Sender, end, novel, repeat, start

HOSTILE = "evil\x1b[2J\n[bold]"


@pytest.fixture(scope="module")
def connection(embedder):
    with Stack(embedder=embedder) as stack:
        stuck = [start("stuck", agent="buyer"), *[repeat("stuck")] * 14]
        hostile = [start(HOSTILE, goal=HOSTILE, agent=HOSTILE), *[repeat(HOSTILE, tool=HOSTILE, result=HOSTILE)] * 3]
        others = [start("fine"), novel("fine", 0), start("steered"), start("over"), end("over")]
        Sender(stack.connection).send(stuck + hostile + others)
        settled = {"running": 2, "aborted": 0, "hinted": 1, "blocked": 0, "paused": 1, "ended": 1}
        wait_for(lambda: Runs(Database(stack.connection)).fleet().counts == settled)
        yield stack.connection


@pytest.fixture
def runs(connection):
    def run(*words, code=0):
        result = CliRunner().invoke(main, ["runs", *words], env=environment(connection))
        assert result.exit_code == code, result.output
        return result.output

    return run


def test_list_puts_the_stuck_first_and_filters(runs):
    assert runs("list").splitlines()[1].split()[:3] == ["stuck", "buyer", "paused"]
    assert "Only the first 1" in runs("list", "--limit", "1")
    assert "No run to show" in runs("list", "--agent", "nobody")
    assert json.loads(runs("list", "--agent", "buyer", "--json"))["spent"]["steps"] == 14
    assert json.loads(runs("list", "--phase", "Ended", "--json"))["run_id"] == "over"


def test_show_has_the_steps_and_decisions(runs):
    shown = runs("show", "stuck")
    assert 'search {"q":"widget price"} -> No results' in shown
    assert "step 2: hint, query_loop, no progress" in shown
    whole = json.loads(runs("show", "stuck", "--json", "--steps", "2"))
    assert [step["reading"]["step"] for step in whole["steps"]] == [12, 13]
    assert whole["decisions"][0]["action"] == "hint"


def test_agents_text_cannot_drive_the_terminal(runs):
    for output in (runs("list"), runs("show", HOSTILE)):
        assert "evil [2J [bold]" in output
        assert "\x1b" not in output


def test_pause_resume_and_abort_reach_the_agent_with_name_and_masked_note(runs, connection):
    runs("pause", "steered", "--seconds", "600", "--by", "ada")
    wait_for(lambda: "paused" in runs("show", "steered"))
    runs("resume", "steered", "--note", "Log in with password=hunter2hunter2", "--by", "bo")
    runs("abort", "steered", "--by", "cy")

    decisions = Reader(connection)
    assert decisions.wait(run_id="steered", action="pause", by="ada")["ttl_s"] == 600
    assert "password=[masked]" in decisions.wait(run_id="steered", action="resume", by="bo")["message"]
    decisions.wait(run_id="steered", action="abort", by="cy")
    assert "hunter2" not in json.dumps(Reader(connection, connection.steps_topic).all())


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["show", "nobody"], "no run 'nobody'"),
        (["pause", "nobody"], "no run 'nobody'"),
        (["abort", "over"], "has ended"),
        (["resume", "fine"], "not paused"),
    ],
)
def test_what_cannot_be_done_is_refused(runs, words, said):
    assert said in runs(*words, code=1)
