import random

import pytest

from rerail.archive.policy import picked
from rerail.models.step import Step
from tests.archive.runs import call, column, finding, query, record, run, size, stored_text


def timed(number, ms, at=None, **more):
    run_id = f"run-{number}"
    return run(run_id, call(run_id, effect="read", duration_ms=ms), ts=at, **more)


def test_a_healthy_run_is_thinned_by_the_effect_of_each_step(tmp_path):
    report = record(tmp_path, run("a"))
    assert query(tmp_path, "SELECT step, tool, content, args, result, tokens FROM events ORDER BY seq") == [
        (0, None, None, None, None, 110),
        (2, "choose", None, None, None, None),
        (3, "guess", None, '{"q":"widgets"}', None, None),
        (4, "buy", None, '{"q":"widgets"}', '"three widgets"', None),
    ]
    assert query(tmp_path, "SELECT goal, tools, steps, mutations, status, kept, whole, weight FROM runs") == [
        ("Buy a widget", ["search", "choose", "guess", "buy"], 5, 1, "completed", None, False, 0)
    ]
    assert "Steps: 1 whole, 3 thinned, 1 dropped." in str(report)


def test_settings_give_tools_their_effect_and_mutating_wins(tmp_path):
    settings = {"tools": {"mutating": ["put_*"]}, "archive": {"sample": 0, "read_tools": ["*_page"]}}
    steps = call("a", "get_page"), call("a", "put_page"), call("a", "put_cart", effect="read")
    record(tmp_path, run("a", *steps), settings=settings)
    assert column(tmp_path, "SELECT tool FROM steps WHERE effect = 'mutate' AND result NOT NULL") == [
        "put_page",
        "put_cart",
    ]
    assert column(tmp_path, "SELECT count(*) FROM steps") == [2]


def test_a_mutation_that_never_returned_is_kept(tmp_path):
    record(tmp_path, run("a", Step("a", "tool_start", tool="pay", args={"eur": 5}, effect="mutate")))
    assert query(tmp_path, "SELECT type, args FROM events") == [("tool_start", '{"eur":5}')]


def test_the_reasons_for_keeping_a_run(tmp_path):
    record(
        tmp_path,
        run("failed", status="failed"),
        run("retried", status="failed") + run("retried"),
        [*run("hinted"), finding("hinted")],
        [*run("shadow"), finding("shadow", "alert", would="block")],
        [*run("paused"), finding("paused", "pause", detector=None, by="operator")],
        [*run("answered"), finding("answered", "ok", detector=None)],
        run("unended", status=None),
        run("billed", agent="billing"),
        run("hasty", agent="hasty", status=None),
        settings={
            "archive": {"sample": 0},
            "agents": {"billing": {"archive": {"keep_all": True}}, "hasty": {"archive": {"keep_abandoned": False}}},
        },
    )
    assert dict(query(tmp_path, "SELECT run_id, kept FROM runs")) == {
        **dict.fromkeys(("failed", "retried"), "failed"),
        **dict.fromkeys(("hinted", "shadow", "paused"), "flagged"),
        **dict.fromkeys(("answered", "hasty")),
        "unended": "abandoned",
        "billed": "keep_all",
    }
    assert sorted(column(tmp_path, "SELECT run_id FROM decisions")) == ["hinted", "paused", "shadow"]


def test_the_summary_adds_up(tmp_path):
    spend = {"input_tokens": 10, "output_tokens": 1, "cost": 0.5}
    steps = [call("a", ts=1000 + n, duration_ms=100, is_error=n == 0, **spend) for n in range(6)]
    steps.append(Step("a", "thought", duration_ms=70))
    record(tmp_path, [*run("a", *steps), finding("a", step=2), finding("a", "block", step=4)], run("b", call("b")))
    names = "tokens, cost, errors, elapsed_ms, tool_ms, model_ms, findings, stuck_steps, stuck_tokens, stuck_cost"
    assert query(tmp_path, f"SELECT {names} FROM runs ORDER BY run_id") == [
        (66, 3.0, 1, 5000, 600, 70, 2, 4, 33, 1.5),
        (None, None, 0, None, None, None, 0, None, None, None),
    ]


def test_outliers_are_judged_within_their_kind_of_agent(tmp_path):
    usual = [timed(f"{kind}{n}", ms, agent=kind) for n in range(60) for kind, ms in (("quick", 10), ("slow", 9000))]
    dear = [run(f"c{n}", call(f"c{n}", cost=9 if n == 30 else 1), agent="paid") for n in range(31)]
    wordy = [run(f"t{n}", call(f"t{n}", input_tokens=9 if n == 30 else 1), agent="free") for n in range(31)]
    late = timed("odd", 500, agent="quick"), timed("even", 500, agent="slow"), timed("new", 10**6, agent="new")
    record(tmp_path, *usual, *dear, *wordy, *late)
    kept = dict(query(tmp_path, "SELECT run_id, kept FROM runs WHERE whole"))
    assert kept == {"run-odd": "latency", "c30": "cost", "t30": "cost"}


def test_a_latency_storm_is_capped_and_spares_failures_mutations_and_the_sample(tmp_path):
    chance, start = random.Random(0), 1_800_000_000
    calm = [timed(n, chance.uniform(90, 110), start + n * 3.6) for n in range(1000)]
    storm = [timed(n, n, start + n * 3.6) for n in range(1000, 2000)]  # each slower than all before
    failed = [timed(n, n, start + 8000, status="failed") for n in range(2000, 2200)]
    writing = [run(f"w{n}", ts=start + 8000) for n in range(200)]
    report = record(tmp_path, *calm, *storm, *failed, *writing, settings={})

    in_storm = "run_id SIMILAR TO 'run-1...'"
    ((kept, capped),) = query(tmp_path, f"SELECT count(kept), count(capped) FROM runs WHERE {in_storm}")
    assert 40 <= kept <= 50 + 2
    assert kept + capped == 1000
    assert report.capped.total() == column(tmp_path, "SELECT count(capped) FROM runs")[0]
    assert "Dropped by a cap" in str(report)
    assert column(tmp_path, "SELECT count(*) FROM runs WHERE kept = 'failed' AND whole") == [200]
    assert column(tmp_path, "SELECT count(*) FROM steps WHERE tool = 'buy' AND result NOT NULL") == [200]
    chosen = {f"run-{n}" for n in range(2000) if picked(f"run-{n}", 0.01)}
    assert chosen and chosen <= set(column(tmp_path, "SELECT run_id FROM runs WHERE whole"))


def test_the_cap_holds_within_an_hour(tmp_path):
    record(tmp_path, *(timed(n, n + 1) for n in range(2000)), settings={})
    assert 90 <= column(tmp_path, "SELECT count(kept) FROM runs")[0] <= 100


def test_weights_estimate_the_number_of_runs(tmp_path):
    record(tmp_path, *(timed(n, 5) for n in range(10_000)), settings={"archive": {"sample": 0.04}})
    assert column(tmp_path, "SELECT sum(weight) FROM runs") == [pytest.approx(10_000, rel=0.15)]


def test_ceilings_that_the_user_sets_roll_with_the_hour(tmp_path):
    runs = [run(f"f{n}", status="failed", ts=1e9 + n // 5 * 7200) for n in range(10)]
    settings = {"archive": {"sample": 0, "max_failures": 2, "max_mutations": 1}}
    report = record(tmp_path, *runs, settings=settings)
    assert column(tmp_path, "SELECT run_id FROM runs WHERE whole ORDER BY 1") == ["f0", "f1", "f5", "f6"]
    assert column(tmp_path, "SELECT run_id FROM steps WHERE class = 'mutation' ORDER BY 1") == ["f2", "f7"]
    assert report.capped == {"failed": 6, "mutation": 4}


@pytest.mark.parametrize("length", [2000, 300_000])
def test_a_storm_of_identical_retries_costs_about_as_much_as_one(tmp_path, length):
    page = random.Random(0).randbytes(length).hex()
    retries = 5000 if length < 10_000 else 100
    for name, count in (("one", 1), ("storm", retries)):
        record(tmp_path / name, run("a", *[call("a", result=page, is_error=True)] * count, status="failed"))
    assert size(tmp_path / "storm") < size(tmp_path / "one") + 5 * retries
    assert query(tmp_path / "storm", "SELECT count(*), min(length(result)) FROM steps") == [(retries, len(page) + 2)]


def test_credentials_are_masked_in_every_table(tmp_path):
    secret = "hunter2-" + "x9" * 8
    url = f"postgres://app:{secret}@db/shop"
    events = [
        Step("a", "run_start", goal=f"Connect to {url}"),
        Step("a", "thought", content=url),
        call("a", args={"password": secret}, result={"rows": [url]}),
        finding("a", message=url, evidence={"text": url}),
    ]
    record(tmp_path, events)
    assert secret not in stored_text(tmp_path)
    assert column(tmp_path, "SELECT goal FROM runs") == ["Connect to postgres://app:[masked]@db/shop"]
    assert events[2].args == {"password": secret}
