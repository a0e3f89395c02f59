"""An operator answers real agents from the page, over Kafka and a worker."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

import rerail
from tests.server.console.runs import button, healthy, looping, run_view, tab_to
from tests.streams.traffic import novel, repeat

NOTE = "The price is in the signed contract."


@contextmanager
def stubborn_agent(connection, run_id):
    """Repeats one search until an operator speaks. Yields the future of what the operator said."""
    over = threading.Event()

    def work(run):
        with run:
            search = run.tool(lambda query: "No results were found for this query.", name="search")
            while not over.is_set():
                if said := [hint for hint in run.hints() if "operator resumed" in hint]:
                    run.tool(lambda: novel(run_id, 0)["result"], name="file_quote", effect="mutate")()
                    return said[0]
                search("widget price")
            return None

    with rerail.Client(connection, wait_s=60) as client, ThreadPoolExecutor() as pool:
        run = client.run("Find out what the widget costs", agent="buyer", run_id=run_id)
        try:
            yield pool.submit(work, run)
        finally:
            over.set()
            run.end("abandoned")


def test_a_looping_agent_appears_is_resumed_and_goes_on(console, connection, worker):
    page = console(name=None)
    expect(page.get_by_text("No runs yet")).to_be_visible()
    with stubborn_agent(connection, "buyer/1") as agent:
        expect(page.get_by_role("row", name="Paused")).to_contain_text("Find out what the widget costs")
        expect(page).to_have_title("(1) Fleet · rerail")
        page.get_by_role("link", name="Waiting for you").click()
        card = page.get_by_role("article")
        expect(card).to_contain_text("Refused call × 6")
        expect(card).to_contain_text("10 of 11 steps")
        expect(card).to_contain_text("until it resumes")
        assert not agent.done()
        card.get_by_label("Note to the agent").fill(NOTE)
        button(card, "Resume").click()
        page.get_by_label("Your name").fill("night shift")
        button(page, "Continue").click()
        assert NOTE in agent.result(90)
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()

    page = console(run_view("buyer/1"))
    expect(page.locator(".meta")).to_contain_text("Completed")
    expect(page.locator(".step").last).to_contain_text("file_quote")
    decisions = page.locator(".decisions > li")
    expect(decisions.filter(has_text=NOTE)).to_contain_text("by night shift")
    expect(decisions.filter(has_text="Paused for a person")).to_contain_text("Progress at step 11")
    expect(decisions.filter(has_text="Hinted").locator(".outcome")).to_have_text("AppliedNo progress followed")
    expect(decisions.filter(has_text="is now blocked")).to_contain_text("6 calls refused")


def test_the_keyboard_is_enough(console, connection, worker):
    with stubborn_agent(connection, "typed") as agent:
        page = console()
        keys = page.keyboard
        expect(page.get_by_role("row", name="Paused")).to_be_visible()
        tab_to(page, page.locator("tbody a"))
        keys.press("Enter")
        expect(page.get_by_role("heading", name="Find out what the widget costs")).to_be_focused()
        tab_to(page, page.get_by_role("button", name="Repeated step"))
        keys.press("Space")
        expect(page.locator(".step")).to_have_count(6)
        tab_to(page, button(page, "Right").first)
        keys.press("Enter")
        expect(page.get_by_text("Marked right by on-call")).to_be_visible()
        tab_to(page, button(page, "Abort…"))
        keys.press("Enter")
        expect(page.get_by_role("dialog")).to_contain_text("Abort this run?")
        keys.press("Escape")
        expect(button(page, "Abort…")).to_be_focused()
        tab_to(page, page.get_by_label("Note to the agent"))
        keys.type(NOTE)
        keys.press("Control+Enter")
        assert NOTE in agent.result(90)


def test_abort_stops_the_agent(console, connection, worker):
    with stubborn_agent(connection, "doomed") as agent:
        page = console("waiting")
        button(page, "Abort…").click()
        page.get_by_label("Note (optional)").fill("The widget is discontinued.")
        button(page, "Abort run").click()
        with pytest.raises(rerail.RunAborted, match="discontinued"):
            agent.result(90)
    expect(console(run_view("doomed")).locator(".decisions > li").first).to_contain_text("Abortedby on-call")


@pytest.mark.parametrize("run_id", ["..", "a/decisions?x=1&y=#2 +%41\n漢"])
def test_a_run_with_any_id_can_be_opened_and_paused(console, http, worker, run_id):
    http.post("/v1/steps", json=healthy(run_id)).raise_for_status()
    page = console()
    page.locator("tbody a").click()
    button(page, "Pause…").click()
    button(page, "Pause run").click()
    expect(page.get_by_text("Paused by on-call")).to_be_visible()


def test_updates_leave_a_half_typed_note_alone(console, driver):
    for number in range(5):
        driver.feed(looping(f"run-{number}"), at=time.time() + number)
    page = console("waiting")
    card = page.locator("[data-run=run-3]")
    note = card.get_by_label("Note to the agent")
    note.click()
    page.keyboard.type("Look the contract")
    for _ in "the contract":
        page.keyboard.press("ArrowLeft")
    top = note.bounding_box()["y"]
    assert page.evaluate("scrollY") > 0

    resume = {"type": "control", "action": "resume", "by": "a colleague"}
    driver.feed([{"run_id": "run-0", **resume}, *looping("newcomer"), repeat("run-3")])
    expect(page.locator("[data-run=newcomer]")).to_be_attached()
    expect(page.locator("[data-run=run-0]")).to_have_count(0)
    assert note.bounding_box()["y"] == pytest.approx(top, abs=2)

    driver.feed([{"run_id": "run-3", **resume}])
    expect(card).to_contain_text("no longer paused. What you typed was not sent.")
    page.keyboard.type("in ")
    expect(note).to_have_value("Look in the contract")
    expect(button(card, "Resume")).to_be_disabled()
    button(card, "Dismiss").click()
    expect(card).to_have_count(0)


def test_it_says_so_when_no_worker_takes_up_an_answer_or_a_timeout(console, driver):
    driver.feed(looping("fresh"))
    driver.feed(looping("overdue"), at=time.time() - 400)
    page = console("waiting")
    expect(page.locator("[data-run=overdue]")).to_contain_text("Timed out")
    button(page.locator("[data-run=fresh]"), "Resume").click()
    expect(page.locator("[data-run=fresh]")).to_contain_text("no worker has taken it up")
