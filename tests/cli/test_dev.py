import os
import re
import signal
import subprocess
import sys

import httpx

import rerail
from tests.services import Process, free_port, wait_for
from tests.streams.traffic import end, repeat, start


def test_dev_serves_agents_and_is_found_from_another_terminal(tmp_path, monkeypatch):
    kafka_port, archive = free_port(), tmp_path / "archive"
    variables = {name: value for name, value in os.environ.items() if not name.startswith("RERAIL_")}
    variables["XDG_CONFIG_HOME"] = str(tmp_path)
    variables["BROKER_URL"] = f"amqp://127.0.0.1:{free_port()}"  # Celery's, which Faust would take for its own
    monkeypatch.chdir(tmp_path)
    program = [sys.executable, "-m", "rerail"]

    def other_terminal(*words):
        return subprocess.check_output([*program, *words], env=variables, text=True)

    command = [*program, "dev", "--port", 0, "--kafka-port", kafka_port, "--archive", archive]
    with Process(command, tmp_path / "dev.log", variables) as dev:
        dev.wait_until(lambda: "export RERAIL_KAFKA" in dev.log)
        assert f'rerail.Client("127.0.0.1:{kafka_port}")' in dev.log
        assert (tmp_path / "rerail/dev.json").stat().st_mode & 0o077 == 0

        with rerail.Client(f"127.0.0.1:{kafka_port}", wait_s=60) as client, client.run("Find it", run_id="mine") as run:
            search = run.tool(lambda query: "No results were found for this query.", name="search")
            wait_for(lambda: search("widget price") and run.hints())
            assert "hinted" in other_terminal("runs", "list")
        assert "version 1" in other_terminal("config", "set", "sensitivity", "0.6")

        url = re.search(r"http://\S+/v1/steps", dev.log)[0]
        httpx.post(url, json=[start("web"), *[repeat("web")] * 3, end("web")], trust_env=False, timeout=60)
        wait_for(lambda: "web" in other_terminal("runs", "list", "--phase", "ended"))

        dev.child.send_signal(signal.SIGINT)
        assert dev.child.wait(90) == 0
        assert not re.search("Traceback|WARNING|ERROR", dev.log), dev.log
    assert not (tmp_path / "rerail/dev.json").exists()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["archive", "dev.log", "rerail"]
    kept = other_terminal("sql", "--archive", archive, "--csv", "SELECT run_id FROM runs ORDER BY 1")
    assert kept.replace('"', "").split() == ["run_id", "mine", "web"]
