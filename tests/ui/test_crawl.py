"""The whole site as a team runs it: `registry serve` behind a proxy with a path prefix, on either stack."""

from collections import defaultdict
from urllib.parse import urlsplit

import psutil
import pytest
from playwright.sync_api import expect

from tests.support.proxy import Proxy
from tests.support.serving import Served, Server, listening
from tests.ui.crawler import Crawler
from tests.ui.gallery import PAGES, fill_gallery, small

PREFIX = "/ml/registry"


@pytest.fixture
def proxied(stack, registry, tmp_path):
    """Fails the test if any request falls outside the prefix."""
    token = registry.create_token("tester", "admin").token
    with listening(proxy := Proxy(PREFIX)) as origin:
        served = Served(tmp_path / "temporary", ["--public-url", origin + PREFIX])
        try:
            url = served.url()  # the public one, so the port must be looked up
            sockets = psutil.Process(served.process.pid).net_connections()
            (port,) = {socket.laddr.port for socket in sockets if socket.status == psutil.CONN_LISTEN}
            proxy.upstream = f"http://127.0.0.1:{port}"
            yield Server(None, url, registry, token)
        finally:
            served.process.terminate()
            served.ended()
    assert proxy.strays == []


def test_every_link_asset_and_form_works(proxied, tmp_path):
    fill_gallery(proxied.local, tmp_path)
    answers = defaultdict(lambda: "text", token=proxied.token, alias="staging", old="net:1", new="net:2")
    crawler = Crawler(f"{proxied.url}/", answers)
    crawler.follow_links([f"{proxied.url}/login"])
    crawler.submit(*crawler.pages_with)
    assert {status for status, *_ in crawler.failures} == {401}
    crawler.failures.clear()

    starts = [proxied.url + page for page in [*PAGES, "/?all_versions=1"] if "absent" not in page]
    crawler.follow_links(starts)
    for kind in sorted(crawler.pages_with, key=lambda kind: (kind[0].endswith("/logout"), kind)):
        crawler.submit(kind)

    assert crawler.failures == []
    paths = {urlsplit(url).path.removeprefix(PREFIX) for url in crawler.visited}
    assert {"/netron/index.js", "/static/pages.css", "/openapi.json", "/promote", "/models/variants:1"} <= paths
    assert {"describe", "alias", "rollback", "yank", "unyank"} <= {entry.action for entry in proxied.local.log()}
    assert crawler.session.get(f"{proxied.url}/", timeout=60).status_code == 401


def test_browser_signs_in_completes_a_query_and_draws_a_graph(proxied, open_tab):
    proxied.local.push(small(), name="net")
    tab = open_tab(proxied, signed_in=False)
    page, tab.refusals = tab.page, [401]
    page.goto(f"{proxied.url}/graph?ref=net:1")
    page.get_by_label("Token", exact=True).fill(proxied.token)
    page.keyboard.press("Enter")
    expect(page.frame_locator("iframe").locator(".node").first).to_be_visible(timeout=20_000)
    page.get_by_role("link", name="Models", exact=True).click()
    page.wait_for_load_state()
    page.get_by_label("Query", exact=True).fill("op:matm")
    expect(page.get_by_role("listbox")).to_contain_text("MatMul", timeout=20_000)
