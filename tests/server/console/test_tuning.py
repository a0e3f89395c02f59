from playwright.sync_api import expect

from tests.server.console.runs import TO_HINT, button, looping


def test_a_threshold_is_changed_takes_effect_and_is_rolled_back(console, driver):
    page = console("tuning")
    field = page.get_by_label("query_loop.run_length")
    expect(field).to_have_value("3")
    field.fill("6")
    page.get_by_label("context_stall.action").select_option("off")
    page.get_by_label("Reason").fill("Our searches are flaky")
    page.keyboard.press("Enter")
    latest = page.locator(".side li").first
    expect(latest).to_contain_text("query_loop.run_length default → 6")
    expect(latest).to_contain_text("on-call")
    expect(latest).to_contain_text("Our searches are flaky")
    assert [(made.action, made.step) for made in driver.feed(looping("patient", 6))] == [("hint", 5)]

    button(page, "Roll back to version 0").click()
    button(page.get_by_role("dialog"), "Roll back").click()
    expect(field).to_have_value("3")
    assert [(each.version, each.by) for each in driver.settings.history()] == [(2, "on-call"), (1, "on-call")]
    assert [(made.action, made.step) for made in driver.feed(looping("usual", TO_HINT))] == [("hint", 2)]


def test_every_kind_of_field_is_set_for_one_agent_and_reset(console, driver):
    driver.settings.change({"sensitivity": 0.3}, "test")
    driver.feed(looping("r", 1, agent="team.coder"))
    page = console("tuning")
    page.get_by_label("Applies to").select_option("team.coder")
    expect(button(page, "Reset to 0.5")).to_have_count(0)
    expect(page.get_by_label("sensitivity")).to_have_value("0.3")
    page.get_by_label("sensitivity").fill("0.7")
    page.get_by_label("shadow").check()
    page.get_by_label("tools.exempt").fill(" wait \n\npoll_*\n")
    page.get_by_label("skipped_step.rules").fill('[{"require": "test", "before": "deploy"}]')
    button(page, "Apply").click()
    expect(page.get_by_text("Shadow mode is on for team.coder.")).to_be_visible()
    own = {
        "shadow": True,
        "tools": {"exempt": ["wait", "poll_*"]},
        "skipped_step": {"rules": [{"require": "test", "before": "deploy"}]},
    }
    assert driver.settings.current().values == {
        "sensitivity": 0.3,
        "agents": {"team.coder": own | {"sensitivity": 0.7}},
    }
    button(page, "Reset to 0.3").click()
    button(page, "Apply").click()
    expect(page.get_by_text("Version 3")).to_be_visible()
    assert driver.settings.current().values["agents"] == {"team.coder": own}


def test_a_bad_value_is_refused_by_name_and_the_draft_stays(console, driver):
    page = console("tuning")
    problem = page.locator(".apply .problem")
    page.get_by_label("ladder.pause_ttl_s").fill("0")
    button(page, "Apply").click()
    expect(problem).to_contain_text("ladder.pause_ttl_s: Expected `float` > 0")
    page.get_by_label("ladder.pause_ttl_s").fill("")
    page.get_by_label("Find a setting").fill("rules")  # hides the field from the browser's own check
    button(page, "Apply").click()
    expect(problem).to_have_text("ladder.pause_ttl_s: a number is needed")
    button(page, "Discard").click()
    page.get_by_label("skipped_step.rules").fill("[{")
    button(page, "Apply").click()
    expect(problem).to_contain_text("skipped_step.rules:")
    expect(page.get_by_label("skipped_step.rules")).to_have_value("[{")
    assert driver.settings.current().version == 0


def test_a_colleagues_change_neither_undoes_a_draft_nor_is_undone(console, driver):
    page = console("tuning")
    page.get_by_label("goal_drift.threshold").fill("0.7")
    driver.settings.change({"wait_s": 45}, "a colleague")
    expect(page.get_by_label("wait_s", exact=True)).to_have_value("45")
    page.keyboard.type("5")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Version 2")).to_be_visible()
    assert driver.settings.current().values == {"wait_s": 45, "goal_drift": {"threshold": 0.75}}
