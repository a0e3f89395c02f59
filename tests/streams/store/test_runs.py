import asyncio
import time

import pytest

from rerail.errors import BadEvent, BadSettings
from rerail.streams.store import Feed, Runs, Statistics
from rerail.streams.store.changes import Keeping
from rerail.streams.store.journal import PREVIEW, preview
from tests.streams.driver import Driver
from tests.streams.traffic import end, novel, repeat, start

KEY = "sk-proj-" + "aB3dE5fG7h" * 4


def ids(fleet):
    return [run.run_id for run in fleet.runs]


def until(driver, run_id, action, **more):
    for _ in range(30):
        for made in driver.feed([repeat(run_id, **more)]):
            if made.action == action:
                return made
    raise AssertionError(f"no {action}")


def test_the_fleet_lists_stuck_runs_first_and_filters(driver):
    until(driver, "paused", "pause", agent="a")
    until(driver, "hinted", "hint", agent="b")
    driver.feed([novel("older", 0, agent="a")], at=time.time() - 60)
    driver.feed([novel("newer", 0, agent="b"), novel("over", 0, agent="a"), end("over")])
    runs = Runs(driver.database)

    assert ids(runs.fleet()) == ["paused", "hinted", "newer", "older"]
    assert ids(runs.fleet(agent="a")) == ["paused", "older"]
    assert ids(runs.fleet(detector="query_loop", agent="b")) == ["hinted"]
    assert ids(runs.fleet(phase="paused")) == ["paused"]
    assert ids(runs.fleet(phase="ended")) == ["over"]
    assert runs.fleet().counts == {"running": 2, "aborted": 0, "hinted": 1, "blocked": 0, "paused": 1, "ended": 1}
    assert (runs.fleet(limit=3).more, runs.fleet(limit=4).more) == (True, False)
    assert runs.agents() == ["a", "b"]
    with pytest.raises(BadSettings, match="paused"):
        runs.fleet(phase="stuck")


def test_a_run_that_starts_again_leaves_the_ended_list(driver):
    driver.feed([start("r"), novel("r", 0), end("r")])
    driver.feed([start("r")])
    runs = Runs(driver.database)
    assert (ids(runs.fleet()), ids(runs.fleet(phase="ended"))) == (["r"], [])


def test_an_expired_run_leaves_the_lists(driver):
    driver.feed([start("r")])
    with driver.database.client() as redis:
        redis.delete(driver.database.keys.summary + "r")
    assert ids(Runs(driver.database).fleet()) == []
    assert Runs(driver.database).fleet().counts["running"] == 0


def test_outcomes_say_whether_a_decision_was_applied_and_helped(driver):
    hint = until(driver, "helped", "hint")
    driver.feed([{"run_id": "helped", "type": "ack", "decision_id": hint.id}, novel("helped", 1)], at=1_900_000_000)
    block = until(driver, "ignored", "block")
    runs = Runs(driver.database)

    outcome = runs.outcomes("helped")[hint.id]
    assert (outcome.applied_at, outcome.progress, outcome.progress_step) == (1_900_000_000, True, hint.step + 1)
    ignored = runs.decisions("ignored")[0]
    assert runs.outcomes("ignored")[ignored.id].progress is False
    assert block.id not in runs.outcomes("ignored")
    (recovery,) = Statistics(driver.database).recoveries()
    assert (recovery.detector, recovery.action, recovery.recovered, recovery.not_recovered) == (
        "query_loop",
        "hint",
        1,
        1,
    )


def test_another_actors_progress_is_no_recovery(driver):
    hint = until(driver, "team", "hint", actor="scout")
    driver.feed([novel("team", 0, actor="reader")])
    assert hint.id not in Runs(driver.database).outcomes("team")
    driver.feed([novel("team", 1, actor="scout")])
    assert Runs(driver.database).outcomes("team")[hint.id].progress


def test_hours_count_findings_and_the_spend_after_them(driver):
    earlier = time.time() - 2 * 3600
    decisions = driver.feed([repeat("r", input_tokens=10, cost=0.25)] * 14, at=earlier, batch=3)
    interventions = [made for made in decisions if made.action in ("hint", "block", "pause")]
    wasted = 13 - interventions[0].step

    (hour,) = [hour for hour in Statistics(driver.database).hours(5) if hour.steps]
    assert (hour.start, hour.steps) == (earlier // 3600 * 3600, 14)
    assert hour.findings == {"query_loop": len(interventions)}
    assert (hour.spent_stuck.steps, hour.spent_stuck.tokens, hour.spent_stuck.cost) == (wasted, 10 * wasted, wasted / 4)


def test_the_journal_keeps_the_last_5000_steps(driver):
    driver.feed({"run_id": "r", "type": "message", "role": "user", "content": f"{n} " * 200} for n in range(5100))
    journal = Runs(driver.database).journal("r")
    assert [entry.reading.step for entry in journal] == list(range(100, 5100))
    assert journal[-1].content == ("5099 " * 200)[:PREVIEW] + "…"
    assert Runs(driver.database).journal("r", last=2) == journal[-2:]


def test_the_journal_can_be_turned_off(stored, embedder):
    driver = Driver(stored, embedder, Keeping(journal=False))
    driver.feed([novel("r", 0)])
    assert Runs(driver.database).journal("r") == []
    assert Runs(driver.database).summary("r").spent.steps == 1


def test_every_key_of_a_run_expires_and_a_clean_journal_first(driver):
    hint = until(driver, "stuck", "hint")
    ack = {"run_id": "stuck", "type": "ack", "decision_id": hint.id}
    driver.feed([ack, end("stuck"), novel("clean", 0), end("clean"), novel("open", 0)])
    with driver.database.client() as redis:
        lives = {key.decode().split(":", 2)[2]: redis.ttl(key) for key in redis.keys(f"{driver.connection.prefix}:*")}
    hours = {key: round(life / 3600) for key, life in lives.items()}
    assert [hours[f"{part}:stuck"] for part in ("state", "summary", "journal", "decisions", "marks")] == [24] * 5
    assert (hours["journal:clean"], hours["summary:clean"]) == (1, 24)
    assert min(hours["state:open"], hours["journal:open"]) >= 7 * 24


def test_no_credential_reaches_redis(driver):
    call = {"args": {"password": "hunter2hunter2", "url": f"https://x.test/?q={KEY}"}, "result": f"Bad key {KEY}"}
    driver.feed([start("r", goal=f"Use {KEY}"), *[repeat("r", **call)] * 14])
    keys, runs = driver.database.keys, Runs(driver.database)
    with driver.database.client() as redis:
        kept = repr([redis.get(keys.state + "r"), runs.summary("r"), runs.journal("r"), runs.decisions("r")])
    assert "masked" in kept
    assert "hunter2" not in kept
    assert KEY[8:20] not in kept


@pytest.mark.parametrize("secret", [KEY, "postgres://app:aB3dE5fG7haB3dE5fG7h@db/shop"])
def test_a_preview_shows_no_part_of_a_credential_wherever_the_cut_falls(secret):
    long_one = "eyJ" + "x1" * 40 + "." + "y2" * 100 + " "
    for start_text in ("", long_one):
        for padding in range(400):
            assert "aB3d" not in preview(start_text + "." * padding + " " + secret + " and so on" * 50)


def test_the_feed_waits_and_goes_on_from_a_cursor(driver):
    async def follow():
        feed = Feed(driver.database)
        assert await feed.read("r", wait_s=0.05) == []
        waiting = asyncio.create_task(feed.read("r", wait_s=60))
        await asyncio.sleep(0.1)
        await asyncio.to_thread(driver.feed, [novel("r", 0, reply=True, event_id="ask")])
        ((cursor, ok),) = await waiting
        hint = until(driver, "r", "hint")
        assert (ok.action, ok.reply_to) == ("ok", "ask")
        assert [made for _, made in await feed.read("r", cursor)] == [hint] == Runs(driver.database).decisions("r")
        with pytest.raises(BadEvent, match="cursor"):
            await feed.read("r", "$")
        await feed.close()

    asyncio.run(follow())
