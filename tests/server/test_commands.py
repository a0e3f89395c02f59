"""`rerail dev` and `rerail serve` as processes, used as the manual says."""

import json
import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from rerail.connection import Connection
from tests.server.helpers import AGENT, bearer, call, summary
from tests.services import Rerail, wait_for

DOCS = Path(__file__).parents[2] / "docs"
ADDRESS = "http://127.0.0.1:8747"

LOOPING_AGENT = """
from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

class Model(GenericFakeChatModel):
    def bind_tools(self, *_, **__):
        return self

def search(query: str) -> str:
    "Search the web."
    return "No results."

asks = [AIMessage("", tool_calls=[{"id": f"c{n}", "name": "search", "args": {"query": "price"}}]) for n in range(4)]
create_agent(Model(messages=iter([*asks, "I give up."])), [search]).invoke({"messages": [("user", "Find the price")]})
provider.shutdown()
"""


def snippets(page, language, url):
    text = (DOCS / page).read_text(encoding="utf-8").replace(ADDRESS, url)
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="module")
def dev(tmp_path_factory, embedder):
    folder = tmp_path_factory.mktemp("dev")
    options = ["--port", 0, "--kafka-port", 0, "--archive", folder / "archive"]
    with Rerail(
        Connection(), folder / "log", "dev", *options, says="/v1/steps", env={"XDG_CONFIG_HOME": str(folder)}
    ) as process:
        with httpx.Client(base_url=re.search(r"(http://\S+)/v1/steps", process.log)[1], timeout=90) as http:
            http.url = str(http.base_url).rstrip("/")
            yield http
        assert process.stop() == 0


def test_the_curl_walk_through(require, dev, tmp_path):
    require("curl", "--json", "{}", "--version")
    script = "\necho\n".join(snippets("http.md", "sh", dev.url))
    done = subprocess.run(["sh", "-e", "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    answers, rest = [], done.stdout
    while rest := rest.strip():
        value, end = json.JSONDecoder().raw_decode(rest)
        answers, rest = [*answers, value], rest[end:]
    *receipts, [hint], _, [abort], changed, restored = answers
    assert receipts == [{"accepted": 1, "rejected": []}] * 4
    assert (hint["action"], hint["detector"], abort["action"]) == ("hint", "query_loop", "abort")
    assert (changed["values"], restored["values"]) == ({"query_loop": {"run_length": 4}}, {})


def test_the_claude_code_settings_lead_to_the_hook(dev):
    settings = json.loads(snippets("http.md", "json", dev.url)[-1])
    for event, [group] in settings["hooks"].items():
        assert httpx.post(group["hooks"][0]["url"], json={"session_id": "s", "hook_event_name": event}).json() == {}
    assert summary(dev, "s", phase="ended")["spent"][0] == 4


def test_a_looping_langchain_agent_under_openinference(dev):
    [setup] = snippets("opentelemetry.md", "python", dev.url)
    subprocess.run([sys.executable, "-c", setup + LOOPING_AGENT], check=True)

    def ended():
        return [run for run in dev.get("/v1/runs?phase=ended").json()["runs"] if run.get("goal") == "Find the price"]

    [run] = wait_for(ended)
    first = dev.get(f"/v1/runs/{run['run_id']}/interventions").json()[0]
    assert (first["action"], first["detector"], first["step"], run["spent"][0]) == ("hint", "query_loop", 2, 5)


def test_a_loop_through_the_sdk_exporter_with_gzip(dev):
    provider = TracerProvider()
    provider.add_span_processor(
        BatchSpanProcessor(OTLPSpanExporter(f"{dev.url}/v1/traces", compression=Compression.Gzip))
    )
    tracer = provider.get_tracer("test")
    tool = {
        "operation.name": "execute_tool",
        "tool.name": "search",
        "tool.call.arguments": "x",
        "tool.call.result": "no",
    }
    with tracer.start_as_current_span("POST /ask") as root:
        for _ in range(3):
            with tracer.start_as_current_span("search", attributes={f"gen_ai.{k}": v for k, v in tool.items()}):
                tracer.start_span("GET", attributes={"http.method": "GET"}).end()
    provider.shutdown()
    [hint] = dev.get(f"/v1/runs/{root.context.trace_id:032x}/interventions?wait=60").json()
    assert (hint["action"], hint["detector"]) == ("hint", "query_loop")


def test_serve_takes_tokens_from_variables_and_stops_cleanly(connection, tmp_path):
    tokens = {"RERAIL_AGENT_TOKEN": f"old, {AGENT}\n"}
    with Rerail(connection, tmp_path / "log", "serve", "--port", 0, says="serving on", env=tokens) as process:
        url = re.search(r"serving on (\S+)", process.log)[1] + "/v1/steps"
        assert [httpx.post(url, json=call("r"), headers=sent).status_code for sent in ({}, bearer(AGENT))] == [401, 200]
        assert (process.stop(), len(process.log.splitlines())) == (0, 1)
