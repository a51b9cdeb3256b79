import logging
import re
from types import SimpleNamespace

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect
from werkzeug.wrappers import Response

from registry.report.html import to_html
from registry.server.sessions import OneTimeLink
from tests.server.harness import read_in_process
from tests.support.models import conv, mlp, save
from tests.support.serving import listening
from tests.ui.gallery import FILE_MARKUP, KEY_MARKUP, LONG, MARKUP, MARKUP_PAGES, PAGES, model_with_text, small

expect.set_options(timeout=20_000)
UNFOLD = "document.querySelectorAll('details').forEach(element => element.open = true)"


@pytest.fixture
def tab(open_tab, gallery, monkeypatch):
    read_in_process(gallery.app, monkeypatch)
    return open_tab(gallery)


def hits(page):
    return page.locator(".hits h2 a")


def link(within, name):
    return within.get_by_role("link", name=name, exact=True)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_search_by_op_with_the_keyboard_then_narrow_by_opset_and_widen_again(tab):
    page, box = tab.page, tab.page.get_by_label("Query")
    page.goto("/")
    page.keyboard.type("/op:matm")
    expect(page.get_by_role("listbox").get_by_role("option")).to_have_text(["op:MatMul"])
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(box).to_have_value("op:MatMul ")
    page.keyboard.press("Enter")
    everything = ["gaps:3", "bundle:2", "net:2", "net:1"]
    expect(hits(page)).to_have_text(everything)
    opsets = page.get_by_role("region", name="Opset")
    link(opsets, "13 1").click()
    expect(hits(page)).to_have_text(["net:1"])
    expect(box).to_have_value("op:MatMul opset:13")
    opsets.locator("[aria-current]").click()
    expect(hits(page)).to_have_text(everything)


def test_mistaken_query_is_explained_in_place(tab):
    tab.page.goto("/?q=opp:Conv")
    expect(tab.page.get_by_role("alert")).to_contain_text("^^^")
    expect(tab.page.get_by_label("Query")).to_have_value("opp:Conv")


def test_results_keep_their_order_from_page_to_page(site, open_tab):
    names = [f"m{index:02}" for index in range(27)]
    for name in names:
        site.local.push(small(), name=name)
    page, refs = open_tab(site).page, [f"{name}:1" for name in names]
    page.goto("/")
    expect(hits(page)).to_have_text(refs[::-1][:25])
    page.get_by_label("Sort").select_option("name")
    expect(hits(page)).to_have_text(refs[:25])
    link(page, "Next page").click()
    expect(hits(page)).to_have_text(refs[25:])
    link(page, "Previous page").click()
    expect(hits(page)).to_have_text(refs[:25])


def test_open_a_version_then_sort_and_filter_its_tensors(tab):
    page, names = tab.page, tab.page.locator(".tensors tbody th")
    page.goto("/?q=has:nan")
    link(page, "extremes:2").click()
    expect(page.locator(".tensors .badge.bad")).to_have_text(["1 NaN", "2 NaN"])
    link(page, "name").click()
    expect(names.first).to_have_text("all_nan")
    link(page, "name ↑").click()
    expect(names.first).to_have_text("zeros")
    page.get_by_label("Filter tensors").fill("_NAN")
    page.keyboard.press("Enter")
    expect(names).to_have_text(["some_nan", "all_nan"])


@pytest.mark.parametrize(("prefix", "external"), [("", None), ("/ml", "net.data")])
def test_open_the_graph_and_click_a_weight(serve, open_tab, tmp_path, prefix, external):
    site = serve(public_url=f"http://127.0.0.1{prefix}")
    site.local.push(save(mlp(), tmp_path / "net.onnx", external=external), name="net")
    tab = open_tab(site)
    tab.allowed[0] = f"{site.url}{prefix}/"
    tab.page.goto(f"{prefix}/models/net:1")
    link(tab.page, "Open the graph").click()
    netron = tab.page.frame_locator("iframe")
    netron.get_by_text("160\N{MULTIPLICATION SIGN}160").first.click()
    expect(netron.locator("#sidebar")).to_contain_text("w0")
    expect(netron.locator("#message")).to_be_hidden()


def test_compare_from_the_page_of_a_model(tab):
    page = tab.page
    page.goto("/models/net")
    link(page, "Compare versions 1 and 2").click()
    expect(page.locator(".badge.bad")).to_have_text("breaking")
    expect(page.locator(".region .node.added").first).to_contain_text("Tanh")
    expect(page.locator(".region .node.removed").first).to_contain_text("Relu")
    page.get_by_label("New version").fill("net:production")
    button(page, "Compare").click()
    expect(page.locator("h1")).to_have_text("net:1 → net:1")
    expect(page.locator(".region")).to_have_count(0)


def test_download_gives_the_bytes_that_were_pushed(tab):
    tab.page.goto("/models/markup:2")
    for name, model in (("other.onnx", conv()), (f"{FILE_MARKUP}.onnx", model_with_text(MARKUP, 1))):
        with tab.page.expect_download() as download:
            tab.page.locator("[download]").get_by_text(name).click()
        assert download.value.path().read_bytes() == model.SerializeToString()


def test_promote_then_roll_back(site, open_tab):
    site.local.push(small(), name="net", alias="production")
    site.local.push(small(1), name="net")
    tab = open_tab(site)
    page, alias = tab.page, tab.page.locator(".aliases a")
    page.goto("/models/net:2")
    page.get_by_label("Alias").fill("production")
    button(page, "Promote").click()
    expect(page.locator("h1")).to_have_text("Move production from version 1 to version 2?")
    button(page, "Promote").click()
    expect(alias).to_have_text("version 2")
    page.wait_for_load_state()
    tab.answers += [False, True]
    button(page, "Roll back production").click()
    assert site.local.show("net:production").version == 2
    button(page, "Roll back production").click()
    expect(alias).to_have_text("version 1")
    expect(page.locator(".history li").first).to_contain_text("tester rolled back production: 2 → 1")


def test_sign_in_on_the_way_to_a_part_of_a_page_then_sign_out(gallery, open_tab):
    tab = open_tab(gallery, signed_in=False)
    page, tab.refusals = tab.page, [401, 401, 401]
    page.goto("/models/net:1?sort=name#tensors")
    expect(page.get_by_role("alert")).to_have_count(0)
    page.get_by_label("Token", exact=True).fill("wrong")
    button(page, "Sign in").click()
    expect(page.get_by_role("alert")).to_contain_text("unknown")
    page.get_by_label("Token", exact=True).fill(gallery.token)
    button(page, "Sign in").click()
    expect(page).to_have_url("/models/net:1?sort=name")
    assert page.evaluate("document.cookie") == ""
    button(page, "Sign out").click()
    expect(page).to_have_url("/login")
    assert page.goto("/").status == 401


def test_link_signs_in_once_and_its_secret_reaches_no_log_or_address(serve, open_tab, caplog):
    site = serve(link=(once := OneTimeLink()))
    for logger in ("registry", "werkzeug"):
        caplog.set_level(logging.DEBUG, logger)
    first, second = (open_tab(site, signed_in=False) for _ in range(2))
    first.page.goto(f"/login#{once.secret}", wait_until="commit")
    expect(first.page.locator(".who")).to_contain_text(re.compile("browser-[0-9a-f]{6}"))
    second.refusals = [401]
    second.page.goto("/login")
    second.page.goto(f"/login#{once.secret}", wait_until="commit")  # pasted over the form, which loads nothing
    expect(second.page.get_by_role("alert")).to_contain_text("has been used")
    assert "POST /login 303" in caplog.text
    for tab in (first, second):
        history = tab.page.context.new_cdp_session(tab.page).send("Page.getNavigationHistory")["entries"]
        assert once.secret not in repr([caplog.text, tab.requested, [entry["url"] for entry in history]])


def test_form_on_another_site_cannot_promote(site, open_tab):
    site.local.push(small(), name="net")
    fields = '<input name="ref" value="net:1"><input name="alias" value="production"><button>Go</button>'
    form = Response(f'<form method="post" action="{site.url}/promote">{fields}</form>', mimetype="text/html")
    tab = open_tab(site)
    with listening(form) as other:
        tab.allowed.append(f"{other}/")
        tab.refusals = [403]
        tab.page.goto(other)
        with tab.page.expect_request("**/promote") as sent:
            button(tab.page, "Go").click()
        expect(tab.page.get_by_role("alert")).to_have_text("Requests from other sites are refused.")
    assert site.token in sent.value.header_value("cookie")  # so it was the origin that stopped it
    assert site.local.show("net").aliases == []


def test_markup_stays_text_on_every_page_and_in_netron(tab):
    page = tab.page
    for address in MARKUP_PAGES:
        page.goto(address)
        expect(page.locator("main")).to_contain_text(MARKUP)
        assert page.locator("[data-injected], [href^=javascript]").count() == 0, address
    page.goto("/")
    page.get_by_label("Query").fill("producer:img")
    expect(page.get_by_role("listbox")).to_contain_text("<img data-injected")
    page.goto("/models/markup:2")
    expect(page.locator("aside")).to_contain_text(KEY_MARKUP)
    page.locator(".tabs").get_by_text(FILE_MARKUP).click()
    link(page, "Open the graph").click()
    expect(page.locator("h1")).to_contain_text(FILE_MARKUP)
    netron = page.frame_locator("iframe")
    for opener in (
        netron.locator(".node-item").get_by_text("Add", exact=True),
        netron.locator("#sidebar-model-button"),
    ):
        opener.click()
        expect(netron.locator("#sidebar")).to_contain_text(MARKUP)
        assert netron.locator("[data-injected]").count() == 0
        page.keyboard.press("Escape")


def test_diff_file_is_styled_loads_nothing_and_keeps_markup_as_text(cli, registry, open_tab, tmp_path):
    old, new = (save(model_with_text(MARKUP, seed), tmp_path / f"{FILE_MARKUP}{seed}.onnx") for seed in (0, 1))
    (file := tmp_path / "diff.html").write_text(cli("diff", old, new, "--format", "html").stdout)
    tab = open_tab(SimpleNamespace(url=file.as_uri()), signed_in=False)
    tab.allowed = [file.as_uri()]
    tab.page.goto(file.as_uri())
    expect(tab.page.locator("h1")).to_contain_text(FILE_MARKUP)
    expect(tab.page.locator("main")).to_contain_text(MARKUP)
    expect(tab.page.locator(".card").first).to_have_css("border-radius", "10px")
    assert tab.page.locator("[data-injected]").count() == 0


def every_page(tab, gallery, folder):
    (file := folder / "diff.html").write_text(to_html(gallery.local.diff(f"{LONG}:1", f"{LONG}:2")))
    tab.allowed.append(file.as_uri())
    tab.refusals = [404]
    for address in [*PAGES, "/models/absent", file.as_uri()]:
        tab.page.goto(address)
        if "/graph" in address:
            tab.page.frame_locator("iframe").locator(".node").first.wait_for()
        tab.page.evaluate(UNFOLD)
        yield address


def test_axe_finds_nothing_serious_in_light_or_dark(tab, gallery, tmp_path):
    axe, faults = Axe(), []
    for address in every_page(tab, gallery, tmp_path):
        tab.page.evaluate(axe.axe_script)
        # Only colours differ in the dark. What is inside the frame is Netron's own.
        for scheme, rules in (("light", {}), ("dark", {"runOnly": ["color-contrast", "link-in-text-block"]})):
            tab.page.emulate_media(color_scheme=scheme)
            options = {"resultTypes": ["violations"], "iframes": False, **rules}
            violations = tab.page.evaluate("async options => (await axe.run(options)).violations", options)
            serious = (violation for violation in violations if violation["impact"] in ("serious", "critical"))
            faults += [(address, scheme, violation["id"], violation["nodes"][0]["html"]) for violation in serious]
    assert faults == []


def test_nothing_overflows_on_a_phone(tab, gallery, tmp_path):
    tab.page.set_viewport_size({"width": 375, "height": 800})
    spilling = """[...document.querySelectorAll("html, .card")]
        .filter(element => element.scrollWidth > element.clientWidth).map(element => element.innerText.slice(0, 30))"""
    overflows = {address: tab.page.evaluate(spilling) for address in every_page(tab, gallery, tmp_path)}
    assert {address: parts for address, parts in overflows.items() if parts} == {}
