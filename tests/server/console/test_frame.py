"""Signing in, and outages."""

import dataclasses

from playwright.sync_api import expect

from rerail.server.options import Options
from rerail.server.running import Server
from tests.server.console.runs import button, looping
from tests.server.helpers import AGENT, OPERATOR, TOKENS
from tests.services import Redis


def test_only_the_operators_token_signs_in(visit, serve, connection, driver):
    driver.feed(looping("private"))
    page = visit(serve(connection, **TOKENS).base_url)
    for token, answer in (
        ("guess", "does not know that token"),
        (AGENT, "needs the operator's"),
        (OPERATOR, "private"),
    ):
        expect(page.locator("body")).not_to_contain_text("private")
        page.get_by_label("Operator token").fill(token)
        page.keyboard.press("Enter")
        expect(page.locator("main")).to_contain_text(answer)
    assert OPERATOR not in page.url + page.evaluate("JSON.stringify(localStorage)")
    page.reload()
    button(page, "Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    expect(page.locator("body")).not_to_contain_text("private")
    assert page.evaluate("sessionStorage.length") == 0

    page.get_by_label("Operator token").fill(OPERATOR)
    page.get_by_label("Stay signed in").check()
    button(page, "Sign in").click()
    other_tab = page.context.new_page()
    other_tab.goto(page.url)
    expect(other_tab.locator("main")).to_contain_text("private")


def test_a_note_outlasts_the_server(visit, connection, driver):
    driver.feed(looping("r"))
    with Server(connection, port=0, options=Options()) as server:
        page = visit(f"{server.url}/#/waiting")
        page.get_by_label("Note to the agent").fill("Try the contract")
    expect(page.get_by_text("Cannot reach the server.")).to_be_visible()
    button(page, "Resume").click()
    expect(page.locator("#toast")).to_contain_text("Not confirmed")
    page.get_by_role("link", name="Fleet").click()
    expect(page.get_by_text("Waiting for the server")).to_be_visible()
    page.go_back()
    with Server(connection, port=server.port, options=Options()):
        expect(page.get_by_label("Note to the agent")).to_have_value("Try the contract")
        expect(page.get_by_text("Cannot reach the server.")).to_have_count(0)


def test_it_names_redis_when_redis_is_down(visit, serve, connection, service):
    with service(Redis) as redis:
        page = visit(serve(dataclasses.replace(connection, redis=redis.url)).base_url)
        expect(page.get_by_text("No runs yet")).to_be_visible()
    expect(page.locator(".banner")).to_contain_text("Redis at")
