"""docker-compose.yml's commands, variables and health checks, run natively with loopback for its network."""

import os
import re
import subprocess
import sys
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import httpx
import yaml

from tests.services import Kafka, Process, Redis, free_port, wait_for
from tests.streams.traffic import end, repeat, start

FILE = Path(__file__).parents[2] / "docker-compose.yml"
TOKEN = "a-token-for-this-test"


def test_docker_compose_accepts_the_file(require):
    require("docker-compose", "version")
    subprocess.run(["docker-compose", "-f", FILE, "config", "--quiet"], check=True)


def test_ports_are_published_on_loopback_and_every_service_has_a_health_check():
    for service in yaml.safe_load(FILE.read_text())["services"].values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
        assert service["healthcheck"]["test"][0] == "CMD"


def test_the_services_work_together(service, tmp_path):
    services = yaml.safe_load(FILE.read_text())["services"]
    redis = service(Redis, *services["redis"]["command"][1:])
    ports = defaultdict(free_port, {"6379": redis.port})

    def native(name, text):
        text = re.sub(r"0\.0\.0\.0|localhost|\b(kafka|redis)(?=:\d)", "127.0.0.1", str(text))
        text = re.sub(r"\b\d{4,5}\b", lambda port: str(ports[name if port[0] == "9464" else port[0]]), text)
        text = re.sub(r"\$\{(\w+):-\}", lambda variable: TOKEN * ("OPERATOR" in variable[1]), text)
        return str(tmp_path / name) if text.startswith("/") else sys.executable if text == "python" else text

    def variables(name):
        return {variable: native(name, value) for variable, value in services[name]["environment"].items()}

    def healthy(name):
        check = [native(name, word) for word in services[name]["healthcheck"]["test"][1:]]
        return subprocess.run(check, capture_output=True).returncode == 0

    def rerail(name):
        command = [sys.executable, "-m", "rerail", *(native(name, word) for word in services[name]["command"])]
        return Process(command, tmp_path / f"{name}.log", os.environ | variables(name))

    properties = {name[6:].lower().replace("_", "."): value for name, value in variables("kafka").items()}
    with ExitStack() as running:
        running.enter_context(redis)
        running.enter_context(service(Kafka, properties))
        processes = {name: running.enter_context(rerail(name)) for name in ("worker", "archiver", "server")}
        for name, process in processes.items():
            process.wait_until(lambda name=name: healthy(name))

        headers = {"Authorization": f"Bearer {TOKEN}"}
        url = f"http://127.0.0.1:{ports['8747']}"
        http = running.enter_context(httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60))
        http.post("/v1/steps", json=[start("r"), *[repeat("r")] * 4, end("r")]).raise_for_status()
        assert wait_for(lambda: http.get("/v1/runs/r/interventions").json())[0]["action"] == "hint"
        wait_for(lambda: list((tmp_path / "archiver").rglob("*.parquet")), 200)
        assert [process.stop() for process in processes.values()] == [0, 0, 0]
