"""One server and one Chromium. Each test has a tenant and a browser profile of its own."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.server import Server

WAIT_MS = 20_000
WITHOUT_GPU = ["--disable-gpu", "--disable-software-rasterizer"]  # Emulating one is slow.
REPORT_VIOLATIONS = """addEventListener("securitypolicyviolation",
    (event) => console.error("policy violation:", event.violatedDirective, event.blockedURI))"""


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("the page's tests need chromium on PATH")
    expect.set_options(timeout=WAIT_MS)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=WITHOUT_GPU) as browser,
    ):
        yield browser


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("page")) as server:
        yield server


@pytest.fixture
def client(server):
    return server.tenant()


@pytest.fixture
def page(browser, server):
    """Fails its test on an error in the console, or on a request that leaves the server.

    A test that provokes a failed request adds a part of Chromium's message to `page.expected`.
    """
    options = {"permissions": ["clipboard-read", "clipboard-write"], "reduced_motion": "reduce"}
    with browser.new_context(base_url=server.url, **options) as context:
        page, errors = context.new_page(), []
        page.expected, page.asked = [], []
        page.set_default_timeout(WAIT_MS)
        page.add_init_script(REPORT_VIOLATIONS)
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("request", lambda request: page.asked.append(request.url))
        yield page
    assert [text for text in errors if not any(part in text for part in page.expected)] == []
    assert [url for url in page.asked if not url.startswith(f"{server.url}/")] == []


@pytest.fixture
def visit(page):
    """Opens a place in the page, and signs in there."""

    def visit(client, place):
        page.goto(f"/#/{place}")
        page.get_by_label("Token").fill(client.token)
        page.keyboard.press("Enter")
        expect(page.locator("#tenant")).to_have_text(client.name)

    return visit
