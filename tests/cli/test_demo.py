import json
import re
import subprocess
import sys

import httpx
import pytest

from tests.services import Process, wait_for

DEMO = [sys.executable, "-m", "rerail", "demo"]


def test_json_shows_all_four_detectors_and_the_whole_ladder():
    done = subprocess.run([*DEMO, "--json"], capture_output=True, text=True, check=True)
    decisions = [json.loads(line) for line in done.stdout.splitlines()]
    first = {decision["run_id"]: decision["detector"] for decision in reversed(decisions)}
    assert first == {
        "researcher": "query_loop",
        "coder": "context_stall",
        "planner": "thought_chain",
        "support": "step_spike",
        "deployer": "query_loop",
    }
    stubborn = dict.fromkeys(decision["action"] for decision in decisions if decision["run_id"] == "deployer")
    assert list(stubborn) == ["hint", "block", "pause", "alert", "resume", "unblock"]
    assert [decision["action"] for decision in decisions if decision["run_id"] != "deployer"] == ["hint"] * 4

    steps = re.findall(r"^(\w+) .* (\d+) +(\d+) +[\d,]+ +[\d,]+ *$", done.stderr, re.MULTILINE)
    saved = {name: int(without) - int(guarded) for name, without, guarded in steps}
    assert saved.pop("analyst") == 0
    assert len(saved) == 6
    assert min(saved.values()) > 0
    assert "WARNING" not in done.stderr
    assert "scripted" in done.stderr
    assert "WARNING" not in done.stderr


@pytest.mark.parametrize("answered", [True, False])
def test_it_can_stay_up_with_an_agent_waiting_for_the_user(tmp_path, answered):
    with Process([*DEMO, "--stay"], tmp_path / "demo.log") as demo:
        demo.wait_until(lambda: "waits for you" in demo.log)
        run = re.search(r"Console: (http://\S+)", demo.log)[1] + "v1/runs/deployer-2"
        wait_for(lambda: "paused" in httpx.get(run).text)
        if answered:
            httpx.post(f"{run}/resume", json={"note": "Ask for an exception."}).raise_for_status()
            demo.wait_until(lambda: "stays up" in demo.log)
            assert "exception." in demo.log
        assert demo.stop() == 0
        assert "Traceback" not in demo.log
