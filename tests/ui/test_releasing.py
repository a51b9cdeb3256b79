"""Choosing a version on a model's page, reviewing its promotion, and comparing two."""

import re

import numpy as np
import pytest
from axe_playwright_python.sync_playwright import Axe
from onnx import numpy_helper
from playwright.sync_api import expect

from registry.protocol.requests import RecordRun
from registry.records.run import Agreement, OutputComparison
from tests.support.models import mlp, save
from tests.support.runs import graph_run, record, reported
from tests.ui.gallery import one_node, small
from tests.ui.visitors import OWN, addresses, find_all, read, signed_in, visitor

PROMOTE = "/promote?ref=net:2&alias=production"


@pytest.fixture
def net(site):
    site.local.push(small(), name="net", alias="production")
    site.local.push(small(1), name="net")
    return site


def with_weights(**arrays):
    return one_node(weights=[numpy_helper.from_array(np.float32(values), name) for name, values in arrays.items()])


def listed(page):
    return [int(number) for number in find_all(r">Version (\d+)</a>", page)]


def test_the_table_has_every_metric_exactly_and_the_charts_have_values(net):
    many = {f"m{number:02}": number + 0.5 for number in range(14)}
    net.local.tag("net:1", metrics=many | {"f1": 0.91234, "steps": 120005, "loss": 0.28})
    net.local.tag("net:2", metrics={"F1": 0.91226, "loss": 0.27999999999999997})
    page = read(visitor(net), "/models/net")
    cells = find_all(r'class="number metric">([^<]+)<', page)
    assert cells == ["0.91226", "0.27999999999999997", "0.91234", "0.28", *map(str, many.values()), "120005"]
    assert {"v1: 0.91234", "v2: 0.91226"} <= set(find_all(r"<text[^>]*>([^<]+)", page))


def test_a_chart_does_not_pass_an_old_value_off_as_the_newest(net):
    net.local.tag("net:1", metrics={"f1": 0.5, "once": 7})
    net.local.tag("net:2", metrics={"f1": 0.6})
    net.local.push(small(2), name="net")
    captions = find_all("<figcaption>(.*?)</figcaption>", read(visitor(net), "/models/net"))
    assert [re.sub("<.*?>", " ", caption).split() for caption in captions[1:]] == [
        ["Parameters", "40"],
        ["f1", "v2:", "0.6"],
    ]


def test_a_metric_sorts_all_versions_and_those_without_it_come_last(stack, site, monkeypatch):
    monkeypatch.setattr("registry.server.ui.model.ROWS", 2)
    for seed, metrics in enumerate(({"f1": 0.9, "old": 1}, {"f1": -0.1}, {}, {"f1": 0.5}, {"f1": 0.7})):
        site.local.push(small(seed), name="net", metrics=metrics)
    client = visitor(site)
    first = read(client, "/models/net")
    assert "/models/net?sort=metric%3Aold" in addresses(first)
    for order in ([1, 5, 4, 2, 3], [2, 4, 5, 1, 3]):
        (address,) = find_all(r'<a href="([^"#]*)#versions">f1', first)
        first = page = read(client, address)
        numbers = listed(page)
        while following := find_all(r'rel="next" href="([^"#]*)#versions"', page):
            numbers += listed(page := read(client, following[0]))
        assert numbers == order


def test_promote_says_no_new_nans_and_names_the_old_ones(site):
    for step in (1, 2):
        site.local.push(with_weights(broken=[np.nan, 1], sound=[step, 1]), name="net")
    site.local.set_alias("net:1", "production")
    page = read(visitor(site), PROMOTE)
    assert "No new NaNs." in page and "Kept from version 1: NaN in 1 tensor: broken." in page and "Passes" not in page


def test_promote_warns_of_a_version_that_no_runtime_loads(net):
    page = read(visitor(net), PROMOTE)
    assert page.count("older releases are not checked") == 2 and "Promote anyway" not in page
    net.local.push(small(activation="NoSuchOp"), name="net")
    page = read(visitor(net), "/promote?ref=net:3&alias=production")
    assert "No checked release of onnxruntime loads version 3." in page and "Promote anyway" in page


def test_a_version_shows_the_agreement_that_ci_recorded(net, tmp_path):
    net.local.ci(
        save(small(2), tmp_path / "model.onnx"), name="net", against="production", record=True, fail_on=["runs"]
    )
    page = read(visitor(net), "/models/net:3")
    assert "Compared with net:1" in page and "cosine" in page


def test_promote_checks_for_a_stale_copy(site, tmp_path):
    save(mlp(0), tmp_path / "net/copy.onnx")
    for seed in (0, 1):
        save(mlp(seed), tmp_path / "net/model.onnx")
        site.local.push(tmp_path / "net", bundle=True)
    site.local.set_alias("net:1", "production")
    page = read(visitor(site), PROMOTE)
    assert find_all(r'<span class="badge bad">(\w+)</span>', page) == ["stale"] and "copy.onnx still has" in page


def test_promote_shows_the_recorded_runs_or_that_there_are_none(net):
    client = visitor(net)
    page = read(client, PROMOTE)
    assert "Version 2 has no recorded run." in page and "No recorded run compared the outputs" in page
    record(net.local, "net:1")
    record(net.local, "net:2", "fails")
    page = read(client, PROMOTE)
    assert "It does not load." in page and "1.5 ms median" in page and "Promote anyway" in page
    assert "no recorded run" not in page


def test_promote_shows_how_variants_agree_and_which_were_not_run(site, tmp_path):
    for seed, name in enumerate("abc"):
        save(small(seed), tmp_path / f"net/{name}.onnx")
    site.local.push(tmp_path / "net", bundle=True)
    variant = graph_run("b.onnx")
    variant.agreement = Agreement("a.onnx", [OutputComparison("y", 0.1, 0.05, 0.9987)])
    site.local._backend.call(RecordRun("net:1", site.local.show("net").digest, reported(graph_run("a.onnx"), variant)))
    page = read(visitor(site), "/promote?ref=net:1&alias=production")
    assert "0.9987" in page and "no recorded run of c.onnx" in page


def test_a_form_that_is_sent_twice_moves_once_and_confirms_it(net):
    client = visitor(net)
    for address, form, number in (
        ("/promote", {"ref": "net:2", "alias": "production", "expect": 1}, 2),
        ("/rollback", {"name": "net", "alias": "production", "expect": 2}, 1),
        ("/promote", {"ref": "net:2", "alias": "Canary", "expect": 0}, 2),
    ):
        before = len(net.local.log("net"))
        for _ in range(2):
            response = client.post(address, data=form, headers=OWN, follow_redirects=True)
            assert f"{form['alias'].lower()} is now version {number}." in response.text
        assert len(net.local.log("net")) == before + 1
    assert "is now" not in read(client, "/models/net?moved=absent")


def test_the_page_says_why_there_is_no_roll_back(net):
    client = visitor(net)
    assert "has no earlier version to go back to" in read(client, "/models/net")
    net.local.set_alias("net:2", "production")
    net.local.delete("net:1")
    assert "was version 1 before, and net:1 is in the trash. <code>registry restore" in read(client, "/models/net")
    net.local.restore("net:1")
    net.local.yank("net:1", "leaks")
    assert "was version 1 before, and net:1 " in read(client, "/models/net")
    net.local.protect("net", "production")
    writer = signed_in(net, net.local.create_token("writer", "write").token)
    assert "Only an admin can move it" in read(writer, "/models/net")


def test_long_text_is_shortened_and_can_be_opened(site):
    message, tag = "word " * 100 + "end", "t" * 500
    site.local.push(small(), name="net", message=message, tags={"notes": tag}, metrics={"loss": 0.27999999999999997})
    page = read(visitor(site), "/models/net")
    in_table, in_history = find_all(r'<details class="long-text">.*?</summary><div>(.*?)</div>', page)
    assert in_table == message and tag in in_history and message in in_history
    assert page.count(tag) == 1 and "loss=0.28;" in page and "0.2799" not in page


def test_lineage_leads_to_all_relatives_and_does_not_link_to_the_trash(site):
    site.local.push(small(), name="root")
    for seed in range(10):
        site.local.push(small(seed), name="chain", parent=f"chain:{seed}" if seed else "root:1")
    site.local.delete("chain:9")
    client = visitor(site)
    page = read(client, "/models/chain")
    assert "(in the trash)" in page and "/models/chain:9" not in addresses(page)
    (address,) = find_all(r'href="([^"]*)">and 2 more<', page)
    assert {"/models/chain:1", "/models/root:1"} <= addresses(read(client, address))


def test_compare_swaps_suggests_and_downloads(stack, net):
    net.local.push(small(), name="a-net")
    net.local.push(small(), name="net-deleted")
    net.local.delete("net-deleted", all_versions=True)
    client = visitor(net)
    assert client.get("/diff?old=net:1&new=net:2&swap=1").location == "/diff?old=net:2&new=net:1"
    for typed, refs in {
        "NE": ["net", "a-net"],
        "net:": ["net:production", "net:2", "net:1"],
        "net:p": ["net:production"],
        "%": [],
    }.items():
        assert client.get("/diff/suggestions", query_string={"q": typed}).json == refs
    page = read(client, "/diff?old=net:production&new=net:2")
    assert '<option value="net:1">' in page
    for label, extension in (("HTML", "html"), ("Markdown", "md")):
        response = client.get(find_all(f'href="([^"]*)">{label}<', page)[0])
        assert response.headers["Content-Disposition"] == f"attachment; filename=net-1-to-net-2.{extension}"
        assert "most changed" in response.text


def test_release_on_a_phone(site, open_tab):
    for step in (1, 2):
        arrays = {f"encoder.layer.{layer}.attention.output.dense.weight": np.arange(999) + step for layer in range(9)}
        site.local.push(with_weights(**arrays), name="net", metrics={"accuracy": step / 7})
    site.local.set_alias("net:1", "production")
    page = open_tab(site, viewport={"width": 375, "height": 667}).page

    def check_page():
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        assert Axe().run(page).response["violations"] == []

    page.goto("/models/net")
    promote = page.get_by_role("button", name="Promote")
    expect(promote).to_be_in_viewport()
    (point := page.locator(".point").last).hover()
    expect(point.locator("text")).to_be_visible()
    page.get_by_label("Alias", exact=True).fill("production")
    promote.click()
    page.get_by_label("Reason").fill("better")
    check_page()
    promote.dblclick()
    expect(page.get_by_role("status")).to_contain_text("production is now version 2.")
    check_page()

    page.goto("/diff?old=net:2&new=net:1")
    page.get_by_role("button", name="Swap").click()
    expect(page.get_by_label("Old version")).to_have_value("net:1")
    figures = page.locator(".report-section", has_text="most changed").first.locator("td.number").all()
    assert figures and all(box["x"] + box["width"] <= 375 for box in (cell.bounding_box() for cell in figures))
    page.get_by_role("link", name="and 4 more").click()
    expect(page.locator(":target tbody tr")).to_have_count(9)
    expect(page.locator(":target")).to_be_in_viewport()
    check_page()
    page.get_by_label("New version").fill("net:p")
    expect(page.locator("#new-refs option")).to_have_count(1)
