"""docs/monitoring.md and the example alerts, against what the processes expose and against promtool."""

import re
import subprocess
from pathlib import Path

import httpx
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.server.console.runs import looping
from tests.services import Rerail, Worker, free_port, wait_for

ROOT = Path(__file__).parents[3]
PAGE = (ROOT / "docs/monitoring.md").read_text()
ALERTS = ROOT / "examples/prometheus_alerts.yml"
RULES = {rule["alert"]: rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]}
WORKER, ARCHIVER, SERVER = (f'job="rerail-{name}"' for name in ("worker", "archiver", "server"))

# For each series, a value a minute: in a healthy half hour, and in a bad one.
SERIES = {
    **{f"up{{{job}}}": ("1x30", "0x30") for job in (WORKER, ARCHIVER, SERVER)},
    f"rerail_lag_events{{{WORKER}}}": ("40x30", "0+5000x30"),
    f'rerail_latency_seconds_bucket{{{WORKER},le="1.0"}}': ("0+100x30", "0+50x30"),
    f'rerail_latency_seconds_bucket{{{WORKER},le="5.0"}}': ("0+100x30", "0+100x30"),
    f'rerail_latency_seconds_bucket{{{WORKER},le="+Inf"}}': ("0+100x30", "0+100x30"),
    f"rerail_dead_letters_total{{{WORKER}}}": ("3x30", "0x25 1x4"),
    f'rerail_settings_version{{{WORKER},instance="a"}}': ("4x30", "4x30"),
    f'rerail_settings_version{{{WORKER},instance="b"}}': ("4x30", "3x30"),
    f"rerail_settings_version{{{ARCHIVER}}}": ("0x30", "0x30"),
    'rerail_decisions_total{action="pause"}': ("0+1x30", "0+5x30"),
    "rerail_lost_events_total": ("7x30", "_x25 7x5"),
    "rerail_retries_total": ("2x30", "0+9x30"),
    f"rerail_archive_free_bytes{{{ARCHIVER}}}": ("9000000000x30", "1000x30"),
    'rerail_archive_capped_total{reason="failed"}': ("0x30", "0+1x30"),
    'rerail_archive_capped_total{reason="sample"}': ("0+1x30", "0x30"),
    'rerail_archive_runs_total{kept="unjudged"}': ("0x30", "0+1x30"),
    'rerail_server_requests_total{status="200"}': ("0+100x30", "0+100x30"),
    'rerail_server_requests_total{status="503"}': ("0+1x30", "0+20x30"),
    'rerail_server_webhooks_total{outcome="sent"}': ("0+1x30", "0x30"),
    'rerail_server_webhooks_total{outcome="failed"}': ("1x30", "_x25 1x5"),
}


def documented(process=""):
    """The labels of each metric in the sections whose heading names the process."""
    sections = [text for text in PAGE.split("\n## ") if process in text.partition("\n")[0].lower()]
    rows = re.findall(r"^\| `(rerail_\w+)` \|([^|]*)\|", "\n".join(sections), re.MULTILINE)
    return {name: set(re.findall(r"\w+", labels)) for name, labels in rows}


def exposed(port):
    text = httpx.get(f"http://127.0.0.1:{port}/metrics", timeout=60, trust_env=False).text
    return {
        family.name + "_total" * (family.type == "counter"): family.samples
        for family in text_string_to_metric_families(text)
        if family.name.startswith("rerail_") and not family.name.endswith("_created")
    }


def test_the_page_lists_what_the_processes_expose(connection, tmp_path):
    ports = {"worker": free_port(), "archiver": free_port(), "server": free_port()}
    archiver = ["archiver", "--archive", tmp_path / "archive", "--metrics", ports["archiver"]]
    with (
        Worker(connection, tmp_path / "worker.log", "--metrics", ports["worker"]),
        Rerail(connection, tmp_path / "archiver.log", *archiver, says="reading partitions"),
        Rerail(connection, tmp_path / "server.log", "serve", "--port", ports["server"], says="serving on"),
    ):
        steps = f"http://127.0.0.1:{ports['server']}/v1/steps"
        httpx.post(steps, json=looping("r"), timeout=60, trust_env=False).raise_for_status()
        pause = {"detector": "query_loop", "action": "pause"}
        wait_for(lambda: any(each.labels == pause for each in exposed(ports["worker"])["rerail_decisions_total"]))
        found = {process: exposed(port) for process, port in ports.items()}
    for process, metrics in found.items():
        assert documented(process).keys() <= metrics.keys() <= documented().keys(), process
        for name, samples in metrics.items():
            assert all(sample.labels.keys() - {"le"} == documented()[name] for sample in samples), name
    assert {"failed", "flagged", "mutation"} <= {
        s.labels["reason"] for s in found["archiver"]["rerail_archive_capped_total"]
    }
    assert "unjudged" in {sample.labels["kept"] for sample in found["archiver"]["rerail_archive_runs_total"]}


def test_the_rules_use_listed_metrics_and_are_listed():
    assert set(re.findall(r"`(Rerail\w+)`", PAGE)) == RULES.keys()
    for rule in RULES.values():
        for name, selector in re.findall(r"(rerail_\w+?)(?:_bucket)?\b(\{.*?\})?", rule["expr"]):
            job = re.search(r'job="rerail-(\w+)"', selector)
            assert set(re.findall(r"(\w+)[=!]", selector)) - {"job"} <= documented(job[1] if job else "")[name]


@pytest.fixture
def promtool(require):
    require("promtool", "--version")

    def run(*arguments):
        done = subprocess.run(["promtool", *arguments], cwd=ROOT, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return run


def test_promtool_accepts_the_examples(promtool):
    promtool(*re.search(r"^promtool (.*)", PAGE, re.MULTILINE)[1].split())
    promtool("check", "config", "--syntax-only", "examples/prometheus.yml")


@pytest.mark.parametrize("bad", [False, True])
def test_every_alert_fires_on_its_fault_and_none_when_all_is_well(promtool, tmp_path, bad):
    firing = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in RULES if bad]
    check = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "30m", "exp_samples": firing}
    series = [{"series": name, "values": values[bad]} for name, values in SERIES.items()]
    case = {"interval": "1m", "input_series": series, "promql_expr_test": [check]}
    (tmp_path / "case.yml").write_text(yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": [case]}))
    promtool("test", "rules", tmp_path / "case.yml")
