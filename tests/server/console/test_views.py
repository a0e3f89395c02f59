"""What the fleet, run and detector views show."""

import time

import pytest
from playwright.sync_api import expect

from rerail.streams.store.marks import Marks
from tests.server.console.runs import TO_BLOCK, TO_HINT, button, healthy, looping, run_view
from tests.streams.traffic import end, novel, repeat, start

MARKUP = '<img src=x onerror="window.ran=1"><script>window.ran=1</script><b id=planted>&amp;</b>'


def test_the_fleet_puts_stuck_runs_first_and_filters(console, driver):
    driver.feed(looping("paused", agent="buyer") + looping("blocked", TO_BLOCK, agent="buyer"))
    driver.feed(looping("hinted", TO_HINT, agent="coder") + healthy("fine", agent="coder"))
    driver.feed([*healthy("done"), end("done")])
    page = console()
    ids = page.locator("tbody .id")
    expect(ids).to_have_text(["paused", "blocked", "hinted", "fine"])
    expect(page.locator("figcaption strong")).to_have_text(["6", "10", "25"])  # findings, steps stuck, all steps
    page.get_by_label("Agent", exact=True).select_option("coder")
    expect(ids).to_have_text(["hinted", "fine"])
    page.get_by_label("Detector", exact=True).select_option("query_loop")
    expect(ids).to_have_text(["hinted"])
    page.reload()
    expect(ids).to_have_text(["hinted"])
    button(page, "Paused 1").click()
    button(page, "Clear the filters").click()
    button(page, "Ended 1").click()
    expect(ids).to_have_text(["done"])
    page.get_by_label("Run id").fill("unheard-of")
    page.keyboard.press("Enter")
    expect(page.get_by_text("No such run")).to_be_visible()


def test_a_row_keeps_the_focus_as_it_moves_and_gets_it_back(console, driver):
    driver.feed(healthy("a") + healthy("b") + healthy("c"), at=time.time())  # begun together, so listed by id
    page = console()
    page.locator("[data-run=a] a").focus()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("ArrowDown")
    driver.feed(repeat("c") for _ in range(TO_BLOCK))
    expect(page.locator("tbody .id")).to_have_text(["c", "a", "b"])
    expect(page.locator("[data-run=c] a")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator(".cycle")).to_be_visible()
    page.go_back()
    expect(page.locator("[data-run=c] a")).to_be_focused()


def test_shadow_mode_is_marked_and_only_real_pauses_wait(console, driver):
    driver.settings.change({"shadow": True}, "test")
    driver.feed(looping("pretended") + healthy("held"))
    driver.feed([{"run_id": "held", "type": "control", "action": "pause", "by": "a colleague"}])
    page = console()
    expect(page.get_by_text("Shadow mode is on.")).to_be_visible()
    expect(page.locator("[data-run=pretended] .badge")).to_have_text("Would pause")
    expect(page.locator("[data-run=held] .badge")).to_have_text("Paused")
    expect(console("waiting").locator("article .id")).to_have_text(["held"])
    expect(console(run_view("pretended")).locator(".outcome").first).to_have_text("Not sent: shadow mode")


def test_markup_stays_text_in_every_view(console, driver):
    run_id = f"id {MARKUP}"
    call = {"tool": f"tool {MARKUP}", "args": f"args {MARKUP}", "result": f"result {MARKUP}", "actor": "<b id=planted>"}
    driver.settings.change({"agents": {MARKUP: {"sensitivity": 0.4}}}, f"by {MARKUP}", f"note {MARKUP}")
    driver.feed([start(run_id, goal=f"goal {MARKUP}", agent=MARKUP), *(repeat(run_id, **call) for _ in range(11))])
    shown = {
        "": ["goal", "id"],
        "waiting": ["goal", "id", "tool", "args", "result"],
        run_view(run_id): ["goal", "id", "tool", "args", "result"],
        run_view(f"unknown {MARKUP}"): ["unknown"],
        "tuning": ["by", "note"],
    }
    for view, parts in shown.items():
        page = console(view)
        for part in parts:
            expect(page.locator("main")).to_contain_text(f"{part} {MARKUP}")
        assert page.locator("#planted, main img, body script").count() == 0
        assert page.evaluate("window.ran") is None
    with pytest.raises(Exception, match="TrustedHTML"):  # nor could a later slip in the page's code set markup
        page.evaluate("document.body.innerHTML = '<b>'")


def test_evidence_is_highlighted_and_new_steps_arrive(console, driver):
    driver.feed([*healthy("r", 2), *(repeat("r", input_tokens=900) for _ in range(TO_BLOCK))])
    page = console(run_view("r"))
    expect(page.locator(".cycle-head")).to_contain_text("Repeated step × 5")
    expect(page.locator(".step")).to_have_count(3)
    expect(page.get_by_role("img", name="New information").locator(".bar")).to_have_count(7)
    expect(page.locator("figure", has_text="Context size")).to_contain_text("900")
    button(page, "Evidence: steps 2, 3, 4").click()
    expect(page.locator(".evidence .number")).to_have_text([f"{number} (evidence)" for number in (2, 3, 4)])
    driver.feed([novel("r", 9, effect="mutate")])
    expect(page.locator(".step")).to_have_count(8)
    expect(page.locator(".decisions")).to_contain_text("Progress at step 7")
    expect(page.locator(".evidence")).to_have_count(3)


def test_evidence_is_found_when_a_restarted_agent_counts_again(console, driver):
    driver.feed([start("r"), *(repeat("r", step=number) for number in range(3))], at=time.time() - 5)
    driver.feed(novel("r", number, step=number) for number in range(3))
    page = console(run_view("r"))
    button(page, "Evidence: steps 0, 1, 2").click()
    expect(page.locator(".evidence .tool")).to_have_text(["search"] * 3)


def test_a_long_run_opens_on_its_evidence_and_its_end(console, driver):
    driver.feed([*looping("r", TO_HINT), *(novel("r", number) for number in range(300))])
    page = console(run_view("r"))
    expect(page.locator(".step").last.locator(".number")).to_have_text("302")
    expect(page.locator(".cycle-head")).to_contain_text("steps 0–2")
    button(page, "290 earlier steps").click()
    expect(button(page, "189 earlier steps")).to_be_attached()
    expect(page.locator("#step-294")).to_be_focused()


def test_long_lists_show_more_when_asked(console, driver):
    driver.feed(start(f"r{number}") for number in range(60))
    driver.feed({"run_id": "r0", "type": "control", "action": action} for action in ["pause", "resume"] * 15)
    page = console()
    expect(page.locator("tbody tr")).to_have_count(50)
    button(page, "Show more").click()
    expect(page.locator("tbody tr")).to_have_count(60)
    page = console(run_view("r0"))
    button(page, "10 earlier decisions").click()
    expect(page.locator(".decisions > li")).to_have_count(30)
    expect(page.locator(".decisions > li").nth(20)).to_be_focused()


def test_marks_are_stored_changed_and_counted(console, driver):
    (hint,) = driver.feed(looping("r", TO_HINT))
    driver.feed([novel("r", 0, effect="mutate")])
    marks, page = Marks(driver.database), console(run_view("r"))
    for press, record in (("Right", "Marked right"), ("Right", "Mark withdrawn"), ("Wrong", "Marked wrong")):
        button(page, press).click()
        expect(page.locator(".marked small").last).to_contain_text(f"{record} by on-call")
    assert [(mark.decision_id, mark.right, mark.by) for mark in marks.all()] == [(hint.id, False, "on-call")]
    row = console("detectors").get_by_role("row", name="query_loop")
    expect(row.get_by_role("cell")).to_have_text(["pause", "1", "100% 1 of 1", "–", "–", "0 right1 wrong"])


def test_no_view_overflows_a_phone(console, driver):
    driver.feed(looping("x" * 300, goal="y" * 300, agent="z" * 300))
    for view in ("", "waiting", run_view("x" * 300), "detectors", "tuning"):
        page = console(view, viewport={"width": 360, "height": 740})
        page.locator("main .card").first.wait_for()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, view
