"""`rerail sql`, `export` and `replay --archive`, and the page that documents them."""

import csv
import io
import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner

from rerail.cli.app import main
from rerail.models.config import Config
from rerail.models.step import Step, encode_step
from tests.archive.runs import call, record, run
from tests.streams.traffic import novel

PAGE = (Path(__file__).parents[2] / "docs/archive.md").read_text()
QUERIES = dict(re.findall(r"### (.*)\n\n```sql\n([^`]*)```", PAGE))


def rerail(*arguments, **options):
    return CliRunner().invoke(main, [str(word) for word in arguments], catch_exceptions=False, **options)


def lines(result):
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """A folder with runs.jsonl, and the archive `traces` made from it by the real detectors."""
    folder = tmp_path_factory.mktemp("fleet")
    spiky = [call("spike", f"tool{n}", result=n, input_tokens=50_000 if n == 8 else 1000) for n in range(10)]
    looping = [call("loop", result="Error: no such page", is_error=True, input_tokens=10) for _ in range(7)]
    paging = [call("pages", "page", args=n, result=novel("p", n)["result"], effect="read") for n in range(6)]
    relay = []
    for n in range(3):
        relay.append(call("relay", "fetch", actor="scout", args=n, result=novel("r", n)["result"]))
        relay.append(Step("relay", "handoff", actor="scout", to="writer", content=f"Over to you, part {n}"))
    runs = [run(steps[0].run_id, *steps, agent=steps[0].run_id) for steps in (spiky, looping, paging, relay)]
    (folder / "runs.jsonl").write_bytes(b"".join(encode_step(e) + b"\n" for events in runs for e in events))
    found = lines(rerail("replay", "--json", folder / "runs.jsonl", "--archive", folder / "traces"))
    return folder, found


def test_the_documented_queries(fleet):
    folder, found = fleet
    rows = {title: lines(rerail("sql", "--json", "--archive", folder / "traces", q)) for title, q in QUERIES.items()}
    assert rows.pop("Token spikes after step 5") == [{"run_id": "spike", "step": 8, "tokens": 50_000, "average": 5900}]
    assert rows.pop("Tools called more than 5 times in a run") == [
        {"run_id": "loop", "tool": "search", "calls": 7},
        {"run_id": "pages", "tool": "page", "calls": 6},  # a thinned run counts too
    ]
    wasted = 6 - min(made["step"] for made in found if made["run_id"] == "loop")
    waste = {"agent": "loop", "runs": 1, "stuck": 1, "wasted_steps": wasted, "wasted_tokens": 10 * wasted}
    assert waste | {"wasted_cost": 0} in rows.pop("Waste per agent")
    (lossy,) = rows.pop("Lossy handoffs")
    assert (lossy["agent"], lossy["actor"], lossy["alerts"]) == ("relay", "scout", 1)
    assert lossy["share_carried"] < 0.3
    assert list(rows.values()) == [[{"tool": "search", "failed_calls": 7}]]


def test_the_documented_commands_and_settings(fleet):
    folder, found = fleet
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    script = "".join(re.findall(r"```sh\n([^`]*)```", PAGE))
    subprocess.run(["sh", "-ec", script], cwd=folder, env={**os.environ, "PATH": path}, check=True)
    assert lines(rerail("replay", "--json", folder / "events.jsonl")) == lines(
        rerail("replay", "--json", folder / "traces")
    )
    assert sorted(lines(rerail("replay", "--json", folder / "traces")), key=str) == sorted(found, key=str)
    runs = {one["run_id"]: one for one in map(json.loads, (folder / "evaluation.jsonl").read_text().splitlines())}
    assert set(runs) == {"loop", "relay", "spike"}
    assert (runs["loop"]["goal"], runs["loop"]["success"], len(runs["loop"]["steps"])) == ("Buy a widget", True, 7)
    (settings,) = re.findall(r"```toml\n([^`]*)```", PAGE)
    assert Config(tomllib.loads(settings)).for_agent("billing").archive.keep_all


def test_an_empty_archive_answers_and_a_missing_one_is_named(tmp_path):
    assert str(record(tmp_path / "empty")) == "There was nothing to archive."
    for text in QUERIES.values():
        assert lines(rerail("sql", "--json", text, env={"RERAIL_ARCHIVE": str(tmp_path / "empty")})) == []
    assert lines(rerail("export", "--archive", tmp_path / "empty")) == []
    for command in (["sql", "FROM runs"], ["export"]):
        result = rerail(*command, "--archive", tmp_path / "missing")
        assert result.exit_code == 1
        assert f"there is no archive in {tmp_path / 'missing'}" in result.stderr
    assert not (tmp_path / "missing").exists()


@pytest.mark.parametrize(
    ("text", "message"), [("SELECT gaol FROM runs", '"goal"'), ("SELEC", "syntax"), (";", "empty")]
)
def test_a_bad_query_gets_a_message(fleet, text, message):
    result = rerail("sql", "--archive", fleet[0] / "traces", text)
    assert result.exit_code
    assert message in result.stderr


def test_a_query_from_a_saved_file_with_every_kind_of_value(fleet):
    text = "\ufeffSELECT 1.5 AS a, 2 AS a, now() AS b, INTERVAL 1 DAY AS c, MAP {1: 'x'} AS d, 'x'::BLOB AS e;\r\n"
    (row,) = lines(rerail("sql", "--json", "--archive", fleet[0] / "traces", "-", input=text))
    assert (row["a"], row["a_1"], row["d"]) == (1.5, 2, {"1": "x"})
    for form in ([], ["--csv"]):
        assert "1.5" in rerail("sql", *form, "--archive", fleet[0] / "traces", "-", input=text).stdout


def test_text_stays_text_in_spreadsheets_and_terminals(tmp_path):
    goals = ["=1+1", " +1", "-1", "@SUM(1)", "\t=1", "a;=1", 'say "hi",\nthen', "\x1b[2J\x9b1m\u202e[red]中文"]
    record(tmp_path, *([Step(f"r{n}", "run_start", goal=goal)] for n, goal in enumerate(goals)))
    text = "SELECT goal, -1 AS number FROM runs ORDER BY run_id"
    written = rerail("sql", "--csv", "--archive", tmp_path, text).stdout
    safe = [f"'{goal}" for goal in goals[:5]] + goals[5:]
    assert list(csv.reader(io.StringIO(written)))[1:] == [[goal, "-1"] for goal in safe]
    assert '"a;=1",-1' in written
    table = rerail("sql", "--archive", tmp_path, text, color=True).stdout
    assert len(table.splitlines()) == 2 + len(goals)
    assert table.replace("\n", "").isprintable()
    assert "[red]中文" in table
    for command in (["sql", "SELECT goal::INT FROM runs WHERE run_id = 'r7'"], ["export", "--where", "goal[:3]::INT"]):
        refused = rerail(*command, "--archive", tmp_path, color=True).stderr
        assert "Conversion Error" in refused
        assert refused.replace("\n", "").isprintable()


def test_a_long_table_says_that_it_was_cut(fleet):
    result = rerail("sql", "--archive", fleet[0] / "traces", "FROM range(1000)")
    assert len(result.stdout.splitlines()) == 202
    assert "first 200 rows" in result.stderr


def test_an_empty_export_says_why(fleet):
    result = rerail("export", "--archive", fleet[0] / "traces", "--where", "false")
    assert (result.exit_code, result.stdout) == (0, "")
    assert "kept whole" in result.stderr
