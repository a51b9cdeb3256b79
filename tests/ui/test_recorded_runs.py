from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.models import conv, save
from tests.support.runs import record

MARKUP = "<img src=x onerror=alert(1)>"


def test_the_page_shows_the_latest_results_of_its_graph(site, open_tab, tmp_path):
    for seed in range(2):
        save(conv(seed), tmp_path / f"pair/part{seed}.onnx")
    site.local.push(tmp_path / "pair", bundle=True)
    for verdict, machine in (("fails", "a"), ("runs", "a"), ("unknown", "b"), ("fails", MARKUP)):
        record(site.local, "pair#part0.onnx", verdict, MARKUP + "x" * 300, machine=machine)
    page = open_tab(site, viewport={"width": 380, "height": 800}).page
    page.goto("/models/pair:1")
    card = page.locator("#results")
    expect(card.locator(".badge")).to_have_text(["Fails", "Unknown: it could not be run", "Runs on generated inputs"])
    for text in (f"on {MARKUP}", "1.5 ms median", "Reported just now by", "has 1 older result"):
        expect(card).to_contain_text(text)
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    assert Axe().run(page).violations_count == 0
    page.goto("/models/pair:1?graph=part1.onnx")
    expect(card.locator(".badge")).to_have_count(0)
    expect(card).to_contain_text("of other graphs")
    page.goto("/models/pair")
    expect(page.locator("#history")).to_contain_text("recorded a run of version 1: unknown")
