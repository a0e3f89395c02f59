import json

import pytest
from click.testing import CliRunner

from rerail.cli.app import main
from rerail.models.config import Config
from rerail.streams.store import Database
from rerail.streams.store.marks import Marks
from tests.detectors.steps import AGAIN, reading
from tests.services import environment
from tests.streams.driver import Driver


def run(name, repeats, **fields):
    return {"run_id": name, "goal": f"Task {name}", "steps": [reading(name), *[AGAIN] * repeats], **fields}


@pytest.fixture
def tune(tmp_path):
    """Tunes on runs written one a line, and gives the result with the settings written."""

    def tune(runs, *options, env=None):
        (tmp_path / "runs.jsonl").write_text("".join(json.dumps(each) + "\n" for each in runs))
        output = tmp_path / "tuned.toml"
        result = CliRunner().invoke(main, ["tune", str(tmp_path / "runs.jsonl"), "-o", str(output), *options], env=env)
        return result, Config.from_file(output) if output.exists() else None

    return tune


def test_an_agent_that_rightly_repeats_itself_gets_a_longer_run_length(tune):
    healthy = [run(f"h{n}", 3 * (n % 2), label={"verdict": "healthy"}) for n in range(60)]
    stuck = [run(f"s{n}", 9, label={"verdict": "stuck", "onset": 3}) for n in range(12)]
    result, tuned = tune(healthy + stuck, "--false-alarms", "1%")
    assert result.exit_code == 0
    assert tuned.settings.query_loop.run_length == 4
    held_out = next(line for line in result.stdout.splitlines() if line.startswith("held out (20 healthy, 4 stuck)"))
    assert held_out.split()[-5:] == ["->", "0.0%", "100.0%", "->", "100.0%"]
    assert "% false alarms" in result.stdout


def test_without_labels_completed_runs_are_healthy_and_own_settings_stay(tune, tmp_path):
    (tmp_path / "own.toml").write_text("shadow = true")
    runs = [run(f"r{n}", 1 if n % 3 else 9, success=bool(n % 3)) for n in range(60)]
    result, tuned = tune(runs, "--settings", str(tmp_path / "own.toml"))
    assert "40 healthy" in result.stdout and "need no change" in result.stdout
    assert tuned.values == {"shadow": True}


def test_marks_from_the_console_are_labels(tune, connection, embedder):
    runs = [run(f"r{n}", 3 * (n % 2), label={"verdict": "stuck" if n % 2 else "healthy"}) for n in range(40)]
    for made in Driver(connection, embedder).feed({"run_id": r["run_id"], **s} for r in runs for s in r["steps"]):
        Marks(Database(connection)).set(made.run_id, made.id, False, "ops")
    result, tuned = tune(runs, "--marks", env=environment(connection))
    assert "40 healthy and 0 stuck" in result.stdout and "20 marked" in result.stdout
    assert tuned.settings.query_loop.run_length == 4


def test_too_few_runs_or_an_unclear_rate_write_nothing(tune):
    result, tuned = tune([run("only", 1, success=True)])
    assert (result.exit_code, tuned) == (1, None) and "at least 15 healthy runs" in result.stderr
    assert "write it as 1% or 0.01" in tune([], "--false-alarms", "1")[0].stderr
