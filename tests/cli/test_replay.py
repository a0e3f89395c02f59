import json
import os
import subprocess
import sys

from click.testing import CliRunner

from rerail.cli.app import main
from tests.detectors.steps import AGAIN, reading

STUCK = [{"type": "run_start", "goal": "Find\x1b[2J the 价格"}, *[AGAIN | {"input_tokens": 100, "cost": 0.5}] * 6]


def write(path, **runs):
    path.write_text("".join(json.dumps({"run_id": name, **step}) + "\n" for name in runs for step in runs[name]))
    return str(path)


def replay(*arguments):
    return CliRunner().invoke(main, ["replay", *arguments])


def test_the_report_says_where_a_run_got_stuck_and_what_that_cost(tmp_path):
    result = replay(write(tmp_path / "runs.jsonl", stuck=STUCK, fine=[reading(1)]))
    assert result.exit_code == 0
    assert "step 2: hint, query_loop" in result.stdout
    assert "evidence: steps [0, 1, 2]" in result.stdout
    assert "stuck from step 0; spent after the first intervention: 3 steps, 300 tokens, cost 1.5" in result.stdout
    assert "2 runs, 7 steps. 1 got stuck." in result.stdout
    assert "fine" not in result.stdout and "\x1b" not in result.stdout


def test_json_is_only_decisions_and_follows_the_settings(tmp_path):
    (tmp_path / "rerail.toml").write_text("query_loop.run_length = 5")
    result = replay("--json", "--settings", str(tmp_path / "rerail.toml"), write(tmp_path / "runs.jsonl", stuck=STUCK))
    (hint,) = map(json.loads, result.stdout.splitlines())
    assert (hint["v"], hint["run_id"], hint["step"], hint["action"]) == (1, "stuck", 4, "hint")


def test_bad_input_is_named_and_the_rest_is_read(tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    path = write(tmp_path / "runs.jsonl", stuck=[*STUCK[:2], {"type": "nonsense"}, *STUCK[2:]])
    result = replay("--json", str(tmp_path / "notes.txt"), path)
    assert result.exit_code == 1
    assert "notes.txt is in no accepted format" in result.stderr and "runs.jsonl:3:" in result.stderr
    assert [json.loads(line)["action"] for line in result.stdout.splitlines()] == ["hint", "block"]


def test_an_archive_that_it_wrote_replays_the_same(tmp_path):
    first = replay("--json", write(tmp_path / "runs.jsonl", stuck=STUCK), "--archive", str(tmp_path / "kept"))
    assert first.stdout and replay("--json", str(tmp_path / "kept")).stdout == first.stdout


def test_standard_input_and_a_terminal_that_takes_only_ascii(tmp_path):
    write(tmp_path / "runs.jsonl", stuck=STUCK)
    printed = subprocess.check_output(
        [sys.executable, "-m", "rerail", "replay", "-"],
        input=(tmp_path / "runs.jsonl").read_bytes(),
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
    )
    assert b"the ??" in printed
