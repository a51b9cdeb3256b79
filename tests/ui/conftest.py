import os
import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import sync_playwright

from tests.server.harness import read_in_process
from tests.support.needs import unavailable
from tests.support.serving import running_server
from tests.ui.gallery import fill_gallery
from tests.ui.visitors import Tab

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture
def serve(monkeypatch):
    """Starts a server, with options, on the registry that the environment names."""
    with ExitStack() as started:

        def start(**options):
            server = started.enter_context(running_server(**options))
            read_in_process(server.app, monkeypatch)
            return server

        yield start


@pytest.fixture
def site(serve):
    return serve()


@pytest.fixture(scope="session")
def gallery(tmp_path_factory):
    """Shared, so no test may change its models."""
    folder = tmp_path_factory.mktemp("gallery")
    with ExitStack() as started:
        with pytest.MonkeyPatch.context() as patch:
            for name in [name for name in os.environ if name.startswith("ONNX_REGISTRY_")]:
                patch.delenv(name)
            for name in ("URL", "CACHE", "CONFIG"):
                patch.setenv(f"ONNX_REGISTRY_{name}", str(folder / name.lower()))
            server = started.enter_context(running_server())
            fill_gallery(server.local, folder)
        yield server


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        unavailable("Chromium is not installed, so no page was opened in a browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE)


@pytest.fixture
def open_tab(browser):
    """Fails the test after any console error, dialog or outside request that it did not expect."""
    tabs = []

    def opened(server, *, signed_in=True, **options):
        tabs.append(tab := Tab(browser.new_context(base_url=server.url, **options), server.url))
        if signed_in:
            tab.page.request.post(
                "/login", form={"token": server.token}, headers={"Origin": server.url}, max_redirects=0
            )
        return tab

    yield opened
    for tab in tabs:
        tab.page.context.close()
    assert [problem for tab in tabs for problem in tab.problems()] == []
