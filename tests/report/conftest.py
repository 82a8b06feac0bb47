"""A headless Chromium for the tests that look at what a browser makes of our files."""

import shutil

import pytest

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("no chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser):
    page = browser.new_page()
    yield page
    page.close()


@pytest.fixture
def visit(page):
    """Opens a file, and afterwards holds that it raised no error and fetched nothing."""
    problems, requests, opened = [], [], []
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on("request", lambda request: requests.append(request.url))

    def visit(path):
        opened.append(path.as_uri())
        page.goto(path.as_uri())

    yield visit
    assert page.evaluate("window.hacked") is None
    assert problems == []
    assert requests == opened
