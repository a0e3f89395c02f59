import os
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.server.console.browser import chromium
from tests.services import Missing
from tests.streams.driver import Driver

PATIENCE_MS = 60_000


@pytest.fixture(scope="module")  # no longer: Playwright holds this thread's event loop, which other tests need
def browser():
    with ExitStack() as exits:
        try:
            started = exits.enter_context(chromium())
        except Missing as error:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs Chromium: {error}")
        expect.set_options(timeout=PATIENCE_MS)
        yield started


@pytest.fixture
def visit(browser):
    """`visit(url)` opens a page as "on-call". A script error, a CSP violation or an outside request fails the test."""
    faults = []
    with ExitStack() as exits:

        def open_page(url, name="on-call", **options):
            origin = "/".join(str(url).split("/")[:3])
            stored = [{"name": "rerail.name", "value": name}] if name else []
            state = {"origins": [{"origin": origin, "localStorage": stored}]}
            page = exits.enter_context(browser.new_context(storage_state=state, **options)).new_page()
            page.set_default_timeout(PATIENCE_MS)
            page.on("pageerror", lambda error: faults.append(error.stack))
            page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
            page.on("request", lambda request: request.url.startswith(origin) or faults.append(request.url))
            page.goto(str(url))
            return page

        yield open_page
    assert not faults


@pytest.fixture
def driver(connection, embedder):
    """Fills the store as a worker would, at once and at any log time."""
    return Driver(connection, embedder)


@pytest.fixture
def http(serve, connection):
    return serve(connection)


@pytest.fixture
def console(visit, http):
    """`console("waiting")` opens a view."""
    return lambda view="", **options: visit(f"{str(http.base_url).rstrip('/')}/#/{view}", **options)
