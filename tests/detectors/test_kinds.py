"""The kinds of healthy and stuck run that users report, each in several shapes, at default settings."""

import json
import random
import uuid
from pathlib import Path

import pytest

from tests.detectors.steps import (
    AGAIN,
    COMPACTION,
    NOW,
    call,
    failure,
    first_intervention,
    handoff,
    prose,
    reading,
    says,
    thought,
    user,
)

SCENARIOS = [json.loads(line) for line in Path(__file__).with_name("scenarios.jsonl").read_text("utf-8").splitlines()]
FRUIT = "apple banana cherry damson elder fig grape lemon mango olive peach quince".split()
TEN = range(10)
chance = random.Random(1)


def poll(results, gaps=None):
    times = [{} for _ in results] if gaps is None else [{"ts": NOW + sum(gaps[: n + 1])} for n in range(len(gaps))]
    return [call("status", {"job": "export"}, result, **at) for result, at in zip(results, times, strict=True)]


def row(number):
    return {"id": 5000 + number, "warehouse": "north depot", "terms": prose("terms", 22), "state": "in stock"}


def lines(first, last):
    return "\n".join(f"{number}: {prose(number, 7)}" for number in range(first, last + 1))


def hits(*documents):
    found = [{"doc": d, "score": round(chance.random(), 4), "text": prose(d, 200)} for d in documents]
    return {"hits": chance.sample(found, len(found))}


def edits(result, count=6):
    for n in range(count):
        yield call("edit", {"path": "tax.py", "old": f"rate = {FRUIT[n]}", "new": f"rate = {FRUIT[n + 1]}"}, result)
        yield failure("bash", {"command": "pytest -q"}, "FAILED test_tax.py::test_rate - assert 1 == 2\n1 failed")


def searches(queries, result):
    return [call("search", {"query": query}, result) for query in queries.split("|")]


def retries(results):
    return [call("deploy", {"service": "gateway"}, result) for result in results]


ASKING = (
    "refund policy|how do refunds work|rules for getting money back|policy on refunds and returns|can I get a refund"
)
HEALTHY = {
    "a counter in a long status": poll([{"spec": prose(1, 300), "rows_done": 1000 * n} for n in TEN]),
    "a place in a queue": poll([f"You are number {12 - n} in the queue" for n in TEN]),
    "a progress bar": poll([f"[{'#' * n}{'-' * (10 - n)}]" for n in TEN]),
    "a countdown": poll([f"Running, {100 - 10 * n} seconds remaining" for n in TEN]),
    "not ready, but further on": poll([f"The report is not ready: {n}0% of {prose(2, 14)}" for n in TEN]),
    "progress among noise": poll([f"10:0{n}:00 req={uuid.UUID(int=chance.getrandbits(128))} step {n}/9" for n in TEN]),
    "progress with plateaus": poll([f"running: {percent}%" for percent in (5, 5, 5, 20, 20, 20, 20, 20, 60, 60, 99)]),
    "states that take a while": poll(["queued"] * 3 + ["running"] * 4 + ["done"]),
    "a growing log": poll([lines(1, 40 + n) for n in TEN]),
    "a look every minute": poll(["open"] * 10, [60] * 10),
    "backing off": poll(["pending"] * 8, [0, 1, 2, 4, 8, 16, 32, 64]),
    "backing off a rate limit": [
        failure("fetch", {"page": "a"}, "429 Too Many Requests", ts=NOW + 2**n) for n in range(7)
    ],
    "sleeping between looks": [call("bash", "sleep 30", ""), call("bash", "kubectl get job", "0/1 complete")] * 6,
    "a wait tool": [call("wait", {"seconds": 20}, "ok"), call("inbox", {}, "empty")] * 6,
    "pages of like rows": [call("list", {"page": p}, [row(10 * p + n) for n in range(8)]) for p in TEN],
    "cursors": [call("list", {"cursor": f"c_{prose(n, 1)}"}, [row(n), row(n + 50)]) for n in TEN],
    "like records": [call("get", {"sku": f"SKU-{n}"}, row(n) | {"legal": prose(3, 200)}) for n in TEN],
    "pages of a site": [
        call("fetch", f"https://shop.example/?page={n}", prose(0, 400) + prose(n + 1, 30)) for n in TEN
    ],
    "mail to each": [call("mail", {"to": name, "body": prose(4, 30)}, "Your message has been sent.") for name in FRUIT],
    "a batch in words": [call("do", f"tell {name} about the launch", "sent") for name in FRUIT],
    "a silent batch": [call("bash", f"git add src/{name}.py", "") for name in FRUIT],
    "silent folders": [call("bash", f"mkdir {name}", "") for name in FRUIT],
    "receipts in JSON": [call("tag", {"item": name}, {"ok": True, "errors": [], "changed": 1}) for name in FRUIT],
    "rows counted": [call("insert", {"values": [n, n * 7, n * 11, n * 13, name]}, 1) for n, name in enumerate(FRUIT)],
    "receipts in Chinese": [call("通知", {"人": name}, "已发送给收件人") for name in "甲乙丙丁戊己庚辛"],
    "marked as mutating": [call("put", {"k": name}, prose(5, 150), effect="mutate") for name in FRUIT],
    "looking for each": [call("lookup", {"order": f"A-{n}"}, "Order not found") for n in TEN],
    "a few missing": [reading(1), *(failure("get", {"id": n}, "404 Not Found") for n in range(3)), reading(2)],
    "the same failure after real edits": [*edits("ok")],
    "edits with a long receipt": [*edits("The file tax.py has been edited successfully. Review the changes.")],
    "checking after each edit": [
        step for n in TEN for step in (call("write", {"text": prose(n, 40)}, ""), call("lint", {}, "All checks pass"))
    ],
    "a plan reread between tasks": [step for n in TEN for step in (call("plan", {}, prose("plan")), reading(n))],
    "samples in parallel": [AGAIN | {"turn": 0}] * 6,
    "two failed rounds in parallel": [failure("get", {"id": n % 6}, "503", turn=n // 6) for n in range(12)],
    "sub-agents that read one file": [AGAIN | {"actor": name} for name in FRUIT],
    "a user who repeats herself": [user("Check again"), AGAIN] * 8,
    "rereading after each compaction": [step for n in TEN for step in (AGAIN, reading("spec"), reading(n), COMPACTION)],
    "a restart": [reading(1), reading(2), reading(3), {"type": "run_start"}, reading(1), reading(2), reading(3)],
    "arguments without results": [{"type": "tool_call", "tool": "next", "args": {}}] * 12,
    "results without arguments": [{"type": "tool_call", "tool": "next", "result": prose(n, 10)} for n in TEN],
    "receipts without arguments": [{"type": "tool_call", "tool": "tag", "result": "ok"}] * 12,
    "nothing but names": [{"type": "tool_call", "tool": "next", "is_error": n % 2 == 0} for n in range(20)],
    "thoughts that were not captured": [{"type": "thought"}] * 5 + [reading(1)],
    "handoffs that were not captured": [{"type": "handoff", "actor": a, "to": b} for a, b in ("ab", "ba") * 6],
    "a plan in a few thoughts": [thought(prose(n, 40)) for n in range(6)] + [reading(1)],
    "a list in an answer": [says(None, "".join(f"- Invoice {n} was paid in full on time.\n" for n in range(60)))],
    "code in an answer": [says(None, "```\n" + "assert check(the_value, other_value)\n" * 40 + "```")],
    "haggling": [says("ab"[n % 2], f"I can offer {100 + 7 * n} for the lot.") for n in range(12)],
    "a debate": [says("abc"[n % 3], prose(n, 60)) for n in range(15)],
    "routing with work between": [
        step for n in TEN for step in (handoff("boss", "clerk", "Next file, please."), reading(n, actor="clerk"))
    ],
    "delegating, with reports": [
        step for n in TEN for step in (handoff("boss", "scout", "Read the next page."), says("scout", prose(n)))
    ],
    "one long question for each country": [
        call(
            "search", f"what was the total population at the latest census in {name}", f"{name} had {n + 7}.{n} million"
        )
        for n, name in enumerate(("France", "New Zealand", "Peru", "Sri Lanka", "South Africa", "Chad", "Laos"))
    ],
    "one long question for each fruit": [
        call("search", f"average wholesale {name} price per kilo this season", f"The {name} price per kilo is {n}.{n}5")
        for n, name in enumerate(FRUIT)
    ],
    "a falling lag": poll([f"replication lag: {900 - 90 * n} seconds" for n in TEN]),
    "a falling estimate": poll([{"state": "transcoding", "eta": f"{200 - 20 * n}s"} for n in TEN]),
    "draining a queue": poll([{"order_id": 88000 + 37 * n, "reason": "expired"} for n in TEN]),
    "several checks after each gap": [
        call("health", {"of": name}, "up", ts=NOW + 300 * n) for n in TEN for name in ("api", "db", "cache")
    ],
    "several checks after each sleep": [call("sh", "sleep 60", ""), call("sh", "squeue", "4 PD"), call("sh", "ls", "")]
    * 6,
    "sleeping inside the call": [failure("sh", "sleep 60 && curl app.example", "Connection refused")] * 8,
    "long polls": [call("wait_for_build", {"id": 3, "timeout": 300}, "Timed out; still running")] * 8,
    "clicking next": [
        step for n in TEN for step in (call("click", "next", "Clicked"), call("look", {}, prose(0) + prose(n + 1, 8)))
    ],
    "the same checks after each edit": [
        step
        for name in FRUIT
        for step in (
            call("edit", {"new": name}, "ok", effect="mutate"),
            *(call("sh", check, f"{check}: all is well here") for check in ("pytest", "mypy", "git commit")),
        )
    ],
    "an editor that shows the file": [
        step
        for name in FRUIT
        for step in (
            call("edit", {"path": "a.py", "new": f"{name}()"}, f"{lines(1, 20)}\n{name}()"),
            call("sh", "pytest", "28 passed"),
            call("cat", "b.py", lines(1, 40)),
        )
    ],
    "one answer for each name": [
        call("在庫確認", {"店舗": name}, "在庫あり") for name in ("東京", "大阪", "京都", "札幌", "福岡")
    ],
    "a search for each name": [call("sh", f"grep -rn {name} src/", "") for name in FRUIT],
    "redacted content": [call("search", "__REDACTED__", "[REDACTED]")] * 12,
    "a fan-out": [handoff("lead", name, "Send me your weekly report.") for name in FRUIT],
    "JSON in an answer": [says(None, json.dumps([{"is": "an active member", "on": "the free plan"}] * 40, indent=1))],
    "a hint quoted in a result": poll([json.dumps({"log": "[rerail] Hello", "data": prose(n)}) for n in TEN]),
    "retrieval that finds more": [
        call("search", {"query": f"Norvik {name} supply"}, hits(n, n + 1, n + 50)) for n, name in enumerate(FRUIT)
    ],
}

STUCK = {  # with the onset
    "one short answer": (2, searches(ASKING, "Refunds are handled by the billing team within 30 days.")),
    "no results": (2, searches(ASKING, "No results found.")),
    "an empty list": (2, searches(ASKING, {"results": []})),
    "Spanish": (
        2,
        searches(
            "precio de Norvik|cuánto cuesta Norvik|tarifas Norvik|coste de los planes de Norvik|Norvik precios",
            prose(1),
        ),
    ),
    "Russian": (
        2,
        searches("цена Норвик|сколько стоит Норвик|тарифы Норвик|стоимость планов Норвик|Норвик цены", prose(1)),
    ),
    "Japanese": (
        2,
        searches(
            "甲社の料金|甲社はいくらですか|甲社の価格表を教えてください|甲社 プラン 費用|甲社の値段について",
            "甲社の公式サイトによると、チームプランは一人あたり月額四十九ドルです。",
        ),
    ),
    "large results, reshuffled": (2, [call("search", {"query": q}, hits(1, 2, 3, 4, 5)) for q in ASKING.split("|")]),
    "large results, mostly seen": (
        3,
        [
            call("search", {"query": f"Norvik supplier contract approval {word}"}, hits(*range(10), 20 + n))
            for n, word in enumerate(("", "name", "by whom", "person who signed", "record", "details of it"))
        ],
    ),
    "a loop after much good work": (32, [*map(reading, range(30)), *searches(ASKING, prose(1))]),
    "a loop with thoughts between": (5, [step for n in TEN for step in (thought(prose(n, 20)), AGAIN)]),
    "a slow model": (
        6,
        [step | {"ts": NOW + 45 * n} for n, step in enumerate([*map(reading, range(4)), *[AGAIN] * 6])],
    ),
    "a slow tool": (2, [AGAIN | {"ts": NOW + 200 * n, "duration_ms": 195_000} for n in TEN]),
    "a search about sleep": (2, [call("search", "sleep apnea guidelines 2024", prose(1))] * 6),
    "naps too short to be waits": (4, [call("sh", "sleep 1", ""), failure("sh", "cat x", "No such file")] * 6),
    "an error that quotes the query": (
        2,
        [call("search", q, {"query": q, "results": [], "took": chance.random()}) for q in ASKING.split("|")],
    ),
    "changing ports": (2, retries(f"read tcp 10.0.0.4:{50000 + 911 * n}: closed by peer" for n in TEN)),
    "times in Chinese": (2, retries(f"第{n}次尝试:2027年1月2日10时0{n}分 连接被拒绝" for n in TEN)),
    "thanks from a user's seat": (
        4,
        [user("Thank you!") | {"actor": "proxy"}, says("writer", "You're welcome!")] * 5,
    ),
    "very large results, reshuffled": (2, [call("search", q, hits(*range(60))) for q in ASKING.split("|")]),
    "ping-pong": (3, [reading(1), AGAIN] * 5),
    "a cycle of 12": (23, [call(f"get_{name}", {}, prose(name)) for name in FRUIT] * 3),
    "a cycle of 20": (39, [*map(reading, range(20))] * 3),
    "a cycle of receipts": (7, [call("set", {"mode": mode}, "ok") for mode in FRUIT[:4]] * 4),
    "attempt counters": (2, retries(f"Attempt {n} of 99: the registry refused the image" for n in TEN)),
    "ordinals": (2, retries(f"Still locked after {n + 2} tries" for n in TEN)),
    "ids in JSON": (2, retries({"id": 7000 + 13 * n, "at": NOW + n, "state": "locked"} for n in TEN)),
    "opaque ids": (2, retries(f"Locked (ref {uuid.UUID(int=chance.getrandbits(128))}, K{n}x9TqB{n})" for n in TEN)),
    "noise in a long log": (2, retries(f"Sat Jan 2 10:0{n}:11\n{lines(1, 60)}\nin {n}.3s" for n in TEN)),
    "polling without a pause": (2, poll(["pending"] * 10, [1] * 10)),
    "one error from many tools": (2, [failure(f"get_{name}", {"of": name}, "401: token expired") for name in FRUIT]),
    "one error for each id": (2, [failure("get", {"id": n}, f"403: no access to item {n}") for n in range(20, 30)]),
    "an error that is not flagged": (2, searches(ASKING, "Error: the index is unavailable")),
    "errors that quote their code": (
        2,
        [
            failure("python", {"code": code}, f"Execution failed at:\n{code}\nImportError: import of os is forbidden")
            for code in (f"import os\nprint(os.listdir('{name}'))\n# {prose(name, 60)}" for name in FRUIT)
        ],
    ),
    "unreadable output": (2, [{"type": "error", "content": f"Invalid JSON at column {n % 2}"} for n in TEN]),
    "overlapping ranges": (
        4,
        [call("bash", "cat -n a.py", lines(1, 200))]
        + [call("bash", f"sed -n {a},{a + 50}p a.py", lines(a, a + 50)) for a in (10, 90, 30, 70, 20, 110, 15)],
    ),
    "edit and revert, marked as mutating": (
        6,
        [
            step
            for mode in ("floor", "round") * 4
            for step in (call("write", {"text": mode}, "ok", effect="mutate"), failure("test", {}, f"{mode} is wrong"))
        ],
    ),
    "one call after each compaction": (4, [AGAIN, COMPACTION] * 6),
    "rereading in a new order": (
        10,
        [step for n in range(5) for step in (*(reading((n + k) % 3) for k in range(3)), COMPACTION)],
    ),
    "thanks in a ring": (
        4,
        [
            says("ab"[n % 2], text)
            for n, text in enumerate(
                "Thank you for your help!|You're welcome, and thank you too!|Thanks again, have a great day!|"
                "You too, have a wonderful day!|Thanks so much. Goodbye!|Goodbye, and thanks!|Take care, bye!|"
                "Bye, take care!".split("|")
            )
        ],
    ),
    "passing it back": (3, [handoff(a, b, "This one is yours.") for a, b in ("ab", "ba") * 5]),
    "a ring of five": (
        9,
        [handoff(a, b, f"Over to {b}.") for a, b in zip(FRUIT[:5], [*FRUIT[1:5], "apple"], strict=True)] * 4,
    ),
    "delegating one task": (
        9,
        [
            step
            for n, ask in enumerate(("Find", "Please find", "Look again for", "Try to find", "Find", "Search for"))
            for step in (
                thought(prose(n, 30), actor="boss"),
                handoff("boss", "scout", f"{ask} the 2019 opening hours of the museum."),
                says("scout", f"I scrolled down the page. {prose('page')}"),
            )
        ],
    ),
    "announcing in messages": (
        3,
        [
            says(None, text)
            for text in ("I'll update the file now.", "Updating the file now.", "Let me update the file.") * 3
        ],
    ),
    "chanting in Chinese": (0, [thought("让我再检查一遍数据库的结构。" * 40)]),
    "chanting one word": (0, [thought("Looking at it. " + "wait " * 300)]),
    "chanting a paragraph": (0, [thought(f"{prose(1, 50)}.\n" * 14)]),
}


def run(judge, goal, steps):
    return judge({"type": "run_start", "goal": goal}, *steps)


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario["run_id"])
def test_scenario(judge, scenario):
    first = first_intervention(run(judge, scenario["goal"], scenario["steps"]))
    if scenario["label"]["verdict"] == "healthy":
        assert first is None
    else:
        assert first.step <= scenario["label"]["onset"] + 2


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_run_is_left_alone(judge, name):
    assert first_intervention(run(judge, "Do the job", HEALTHY[name])) is None


@pytest.mark.parametrize("name", STUCK)
def test_a_stuck_run_is_caught_in_time(judge, name):
    onset, steps = STUCK[name]
    first = first_intervention(run(judge, "Do the job", steps))
    assert first.step <= onset + 2
    assert first.step in first.evidence["steps"]
    assert first.onset <= first.step


def test_ten_thousand_steps_that_keep_finding_new_things(judge):
    chance = random.Random(2)
    vocabulary = prose("vocabulary", 300).split()

    def step(number):
        text = " ".join(chance.choices(vocabulary, k=chance.choice((8, 40, 400))))
        query = " ".join(chance.choices(vocabulary, k=3))
        return chance.choice((call("search", {"query": query}, text), call("read", {"page": number}, text)))

    assert run(judge, "Survey the whole archive and note what each record says", map(step, range(10_000))) == []
