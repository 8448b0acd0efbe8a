"""Fixtures that open the web page in Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

WAIT_MILLISECONDS = 60_000
# No name resolves, so not even the browser's own services can reach another machine.
ISOLATION = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]


@pytest.fixture(scope="module")
def chromium():
    path = shutil.which("chromium")
    if not path:
        give_up = pytest.fail if os.environ.get("CAIRN_REQUIRE_SYSTEM_PACKAGES") else pytest.skip
        give_up("chromium is not installed; run .ci/install-system-packages")
    expect.set_options(timeout=WAIT_MILLISECONDS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=ISOLATION)


@pytest.fixture
def visit(chromium):
    """Opens a server's page in a new profile. The test fails if the page throws, breaks its
    security policy or asks anything of another address."""
    contexts, faults = [], []

    def open_page(server, view="", **options):
        def check_request(request):
            if not request.url.removeprefix("blob:").startswith(f"{server.url}/"):
                faults.append(request.url)

        def check_console(message):
            if message.type == "error" and not message.text.startswith("Failed to load resource"):
                faults.append(message.text)

        context = chromium.new_context(**options)
        contexts.append(context)
        context.set_default_timeout(WAIT_MILLISECONDS)
        context.on("request", check_request)
        context.on("console", check_console)
        context.on("weberror", lambda error: faults.append(error.error.stack))
        page = context.new_page()
        page.goto(f"{server.url}/{view}")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []
