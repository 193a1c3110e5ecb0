import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.programs import require_program

expect.set_options(timeout=20_000)


# Not for the session: while Playwright is open, no other test could start an event loop.
@pytest.fixture(scope="module")
def browser():
    chromium = require_program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--use-fake-device-for-media-stream"]
        )


@pytest.fixture
def visit(browser, server_url):
    """`visit(url, **context)` opens the page, and fails the test if a script throws."""
    pages, problems = [], []

    def open_page(url=server_url, **context):
        page = browser.new_page(**{"viewport": {"width": 1280, "height": 800}} | context)
        pages.append(page)
        page.on("pageerror", lambda error: problems.append(error))
        page.goto(url)
        expect(page.locator(".stage")).to_be_visible()
        return page

    yield open_page
    for page in pages:
        page.close()
    assert problems == []


@pytest.fixture
def page(visit):
    return visit()
