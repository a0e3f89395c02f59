"""The console's side of the server, without a browser."""

import time

import msgspec

from rerail.models.config import Config
from rerail.server import webhook
from rerail.server.console import api, form, pages
from rerail.server.console.story import TAIL
from tests.server.console.runs import TO_HINT, healthy, looping
from tests.server.helpers import AGENT, TOKENS, bearer
from tests.streams.traffic import novel


def test_every_data_route_needs_the_operators_token(serve, connection):
    http = serve(connection, **TOKENS)
    assert len(api.router.routes) > 5
    for route in api.router.routes:
        (method,), path = route.methods, route.path.replace("{action}", "abort")
        assert http.request(method, path).status_code == 401, path
        assert http.request(method, path, headers=bearer(AGENT)).status_code == 403, path


def test_files_are_open_typed_and_under_the_policy(serve, connection):
    http = serve(connection, **TOKENS)
    for path in ("/", *(f"/console/static/{file.name}" for file in pages.FOLDER.iterdir())):
        response = http.get(path)
        assert response.status_code == 200, path
        assert response.headers["content-security-policy"].startswith("default-src 'none'; script-src 'self';")
        assert http.get(path, headers={"If-None-Match": response.headers["etag"]}).status_code == 304
    assert http.get("/console/static/app.js").headers["content-type"] == "text/javascript; charset=utf-8"
    for name in ("absent.js", "..%2Fapi.py", "%00"):
        assert http.get(f"/console/static/{name}").status_code == 404


def test_a_cursor_brings_only_the_new_steps(http, driver):
    def read(after):
        story = http.get("/console/api/run", params={"run_id": "r", "after": after}).json()["story"]
        return story["cursor"], (story["appends"], [step["step"] for step in story["steps"]])

    driver.feed(healthy("r", 2), at=time.time() - 1)
    cursor, found = read("")
    assert found == (False, [0, 1])
    assert read(cursor) == (cursor, (True, []))
    driver.feed([novel("r", 7, step=1), novel("r", 8)])
    assert read(cursor)[1] == (True, [1, 3])
    driver.feed(novel("r", 10 + number) for number in range(TAIL))
    appends, steps = read(cursor)[1]
    assert (appends, len(steps)) == (False, TAIL + 4)


def test_waiting_runs_come_by_time_left(http, driver):
    for number in range(api.CARDS + 2):
        driver.feed(looping(f"r{number}"), at=time.time() - number)
    answer = http.get("/console/api/waiting").json()
    assert answer["held"] == [f"r{number}" for number in reversed(range(api.CARDS + 2))]
    assert [story["run"]["run_id"] for story in answer["stories"]] == answer["held"][: api.CARDS]
    assert [turn["decision"]["action"] for turn in answer["stories"][0]["turns"]] == ["hint", "block", "pause"]


def test_bad_requests_name_their_cause(http, driver):
    driver.feed(looping("r", TO_HINT))
    refusals = {
        "no finding with that id": http.post(
            "/console/api/mark", json={"run_id": "r", "decision_id": "x", "right": True}
        ),
        "right": http.post("/console/api/mark", json={"run_id": "r", "decision_id": "x", "right": "yes"}),
        "a phase is one of": http.get("/console/api/fleet?phase=stuck"),
        "hours": http.get("/console/api/detectors?hours=0"),
    }
    for cause, response in refusals.items():
        assert response.status_code == 400
        assert cause in response.json()["error"]


def test_the_form_has_every_setting():
    config = Config({"plugins": {"mine": {"action": "hint"}}})
    fields = {".".join(field["path"]): field for group in form.groups(config, None) for field in group["fields"]}

    def leaves(tree, path=""):
        for name, value in tree.items():
            yield from leaves(value, f"{path}{name}.") if isinstance(value, dict) else [(path + name, value)]

    assert {name: field["value"] for name, field in fields.items()} == dict(
        leaves(msgspec.to_builtins(config.settings))
    )
    assert [(name, field["base"]) for name, field in fields.items() if field["set"]] == [
        ("plugins.mine.action", "alert")
    ]


def test_a_webhook_notice_links_to_its_run(driver):
    (hint,) = driver.feed(looping("a/b <c>", TO_HINT))
    text = msgspec.json.decode(webhook.notice(hint, 0, "https://rerail.example"))["text"]
    assert text.endswith("\nhttps://rerail.example/#/run?id=a%2Fb%20%3Cc%3E")
