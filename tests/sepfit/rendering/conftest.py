"""Fixtures that open HTML files in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

BROWSER_EXECUTABLES = ["chromium", "chromium-browser", "google-chrome"]


@pytest.fixture(scope="module")
def browser():
    if (executable := next(filter(None, map(shutil.which, BROWSER_EXECUTABLES)), None)) is None:
        pytest.skip("Browser tests require a Chromium executable on the PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def page_loader(browser):
    """A function that opens a file. Any error, warning, dialog or request fails the test."""
    context, errors = browser.new_context(offline=True), []

    def open_file(path, width=1280):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on(
            "console",
            lambda message: message.type in ("error", "warning") and errors.append(message.text),
        )
        page.on("pageerror", lambda error: errors.append(error.message))
        page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
        page.on(
            "request", lambda request: request.url != path.as_uri() and errors.append(request.url)
        )
        page.goto(path.as_uri())
        return page

    yield open_file
    context.close()
    assert errors == []
