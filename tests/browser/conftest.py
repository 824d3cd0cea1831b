"""A real browser. Every test fails if its page logs an error or asks anything but its coordinator."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.tab import PATIENCE_MS, Tab
from tests.support.programs import require


# Playwright keeps an event loop running in this thread, so it must not outlive the tests that use it.
@pytest.fixture(scope="module")
def browser():
    chromium = require("chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def tab(browser):
    with browser.new_context(viewport={"width": 1400, "height": 1000}) as context:
        tab = Tab(context)
        yield tab
        assert tab.complaints == []
