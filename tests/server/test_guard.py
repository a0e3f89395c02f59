import gzip
import re

import pytest
from click.testing import CliRunner

from rerail.cli.app import main
from rerail.errors import BadSettings
from rerail.server.options import Options
from rerail.server.running import Server
from tests.server.helpers import AGENT, OPERATOR, TOKENS, bearer, call, steps_in_kafka

MIB = 1 << 20


def test_every_route_but_health_needs_a_token_and_agents_reach_only_their_own(serve, connection):
    http = serve(connection, **TOKENS)
    document = http.get("/openapi.json")
    assert set(re.findall(r'#/components/schemas/(\w+)"', document.text)) <= set(
        document.json()["components"]["schemas"]
    )
    open_to_agents = set()
    for path, methods in document.json()["paths"].items():
        for method in methods if path.startswith(("/v1", "/metrics")) else ():
            url = path.format(run_id="r", action="abort")
            for headers in ({}, bearer("wrong"), bearer(OPERATOR[:-1]), {"Authorization": b"Bearer \xff"}):
                assert http.request(method, url, headers=headers).status_code == 401, path
            assert http.request(method, url, headers=bearer(OPERATOR)).status_code not in (401, 403), path
            if http.request(method, url, headers=bearer(AGENT)).status_code != 403:
                open_to_agents.add(path)
    agents = {"/v1/steps", "/v1/runs/{run_id}/interventions", "/v1/traces", "/v1/hooks/claude-code", "/metrics"}
    assert open_to_agents == agents
    assert http.get("/healthz").json() == {"kafka": "up", "redis": "up"}


def test_an_agent_token_alone_makes_nobody_an_operator(serve, connection):
    http = serve(connection, agent_tokens=(AGENT,))
    assert [http.get("/v1/settings", headers=sent).status_code for sent in ({}, bearer(AGENT))] == [401, 403]


def test_loopback_refuses_foreign_hosts_and_origins(serve, connection):
    http = serve(connection)
    port = http.base_url.port
    foreign = [{"Host": host} for host in ("other.example", "localhost.example", "x@localhost", "[", "")]
    foreign += [{"Origin": origin} for origin in ("https://other.example", "null", "http://127.0.0.1:1")]
    assert {http.post("/v1/steps", json=call("r"), headers=headers).status_code for headers in foreign} == {403}
    assert steps_in_kafka(connection) == []
    own = [{"Host": f"LocalHost:{port}"}, {"Host": f"[::1]:{port}"}, {"Origin": f"http://127.0.0.1:{port}"}]
    assert {http.post("/v1/steps", json=call("r"), headers=headers).status_code for headers in own} == {200}


def test_a_proxy_s_name_is_accepted(serve, connection):
    http = serve(connection, public_url="https://rerail.example", **TOKENS)
    assert http.get("/healthz", headers={"Host": "rerail.example", "Origin": "https://rerail.example"}).is_success


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"host": "0.0.0.0"}, "RERAIL_OPERATOR_TOKEN"),
        ({"host": ""}, "RERAIL_OPERATOR_TOKEN"),
        ({"host": "::", "operator_tokens": ("short",)}, "16 characters"),
        ({"public_url": "https://rerail.example"}, "RERAIL_OPERATOR_TOKEN"),
        ({"agent_tokens": (AGENT,), "operator_tokens": (AGENT,)}, "must differ"),
        ({"webhook_url": "hooks.example/s3cret"}, "^RERAIL_WEBHOOK_URL must be an http:// or https:// URL$"),
    ],
)
def test_unsafe_options_are_refused(options, cause):
    with pytest.raises(BadSettings, match=cause):
        Options(**options)


def test_serve_will_not_start_off_loopback_without_a_token(monkeypatch):
    monkeypatch.setattr("socket.create_server", lambda *_, **__: pytest.fail("it tried to listen"))
    result = CliRunner().invoke(
        main, ["serve", "--host", "0.0.0.0"], env={"RERAIL_AGENT_TOKEN": "", "RERAIL_OPERATOR_TOKEN": " , "}
    )
    assert result.exit_code == 1
    assert "RERAIL_OPERATOR_TOKEN" in result.output


def test_a_port_in_use_is_named(serve, connection):
    port = serve(connection).base_url.port
    with pytest.raises(BadSettings, match=f"port {port}"):
        Server(connection, port=port)


@pytest.mark.parametrize(
    ("method", "path", "limit"), [("POST", "/v1/steps", 16), ("POST", "/v1/traces", 64), ("PATCH", "/v1/settings", 1)]
)
def test_large_bodies_are_refused_however_they_come(serve, connection, method, path, limit):
    http, body = serve(connection), b" " * (limit * MIB + 1)
    http.headers["Content-Type"] = "application/json"
    declared = http.request(method, path, content=body)
    chunked = http.request(method, path, content=iter([body]))
    packed = http.request(method, path, content=gzip.compress(body, 1), headers={"Content-Encoding": "gzip"})
    assert [(sent.status_code, f"{limit} MiB" in sent.text) for sent in (declared, chunked, packed)] == [
        (413, True)
    ] * 3


def test_metrics_have_bounded_labels(serve, connection):
    http = serve(connection)
    http.post("/v1/steps", json=[call("r"), {}])
    http.get("/v1/runs/my-own-run/interventions")
    http.get("/my-own-path")
    text = http.get("/metrics").text
    assert 'rerail_server_requests_total{route="/v1/runs/{run_id}/interventions",status="200"}' in text
    assert 'rerail_server_events_total{outcome="rejected",source="steps"}' in text
    assert "my-own" not in text
