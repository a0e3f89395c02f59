"""The Chromium on PATH, for the tests and the benchmark."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.services.process import require


@contextmanager
def chromium():
    program = require("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])
