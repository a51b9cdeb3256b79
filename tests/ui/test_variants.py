"""Lists, search, `show` and the pages speak of each graph in its own format, and of a bundle as a whole."""

import re

import numpy as np
import pytest
from onnx import numpy_helper
from playwright.sync_api import expect

from registry import BadInput
from registry.server.ui import netron
from tests.support import ncnn, tflite
from tests.support.models import mlp, save
from tests.ui.visitors import find_all, read, visitor


@pytest.fixture
def filled(registry, tmp_path):
    """`all` has two ONNX graphs and a TFLite copy. Only the second has NaNs, and needs a recent onnxruntime."""
    first, second = mlp(layers=1, opset=13, ir=7), mlp(1, layers=2, opset=21, ir=10)
    second.graph.initializer[1].CopyFrom(numpy_helper.from_array(np.full(160, np.nan, np.float32), "b0"))
    weights = numpy_helper.to_array(first.graph.initializer[0]).T
    registry.push(save(first, tmp_path / "all/a.onnx"), name="plain")
    save(second, tmp_path / "all/onnx/b.onnx")
    (tmp_path / "all/mobile").mkdir()
    registry.push(tflite.small_model(tmp_path / "all/mobile", weights), name="lite")
    registry.push(ncnn.small_model(tmp_path / "ncnn", weights), name="phone")
    registry.push(tmp_path / "all", bundle=True)
    return registry


def test_search_says_nothing_false_of_another_format(stack, filled):
    expected = {
        "format:tflite": "all lite",
        "format:NCNN|caffe": "phone",
        "-format:onnx": "lite phone",
        "op:tflite.FULLY_CONNECTED": "all lite",
        "op:fully_connected": "all lite",
        "ir:<=8": "all plain",
        "opset:<=13": "all plain",
        "opset:tflite OR opset:ncnn": "",
        "runs-on:onnxruntime@1.20": "all plain",
        "runs-on:onnxruntime@1.16": "plain",
        "fails-on:onnxruntime@1.16": "all",
        "params:50K..60K": "all",
        "shares-weights:phone": "all lite plain",
    }
    assert {query: " ".join(hit.name for hit in filled.search(query, sort="name")) for query in expected} == expected
    with pytest.raises(BadInput, match="Did you mean tflite"):
        filled.search("format:tflit")
    assert filled.ops(unsupported_by="onnxruntime@1.20").not_checked == 2


def test_lists_do_not_add_up_variants(filled, cli):
    for command in (["list"], ["list", "all"], ["search", "name:all"]):
        assert re.search(r"2 ONNX, TFLite .* 25.6K to 51.5K", cli(*command).stdout), command
    assert re.search("NaN in 1 of 3 .* 13 to 21", cli("list", "all").stdout)
    (hit,) = filled.versions("all")
    assert hit.parameters == sum(graph.parameters for graph in hit.graphs)
    assert [graph.path for graph in hit.graphs if graph.has_nan] == ["onnx/b.onnx"]


def test_show_gives_the_runtimes_of_the_version_and_of_each_graph(filled, cli):
    whole, first, copy, second = re.findall("loads on  (.*)", cli("show", "all").stdout)
    assert first.startswith("onnxruntime 1.16 to") and "older releases are not checked" in first
    assert whole == f"{second}; ONNX only, 1 other graph not checked" and "older" not in second
    assert copy == "not checked, since it is not ONNX"
    assert filled.show("all#a.onnx").runtimes == second
    assert "  format    TFLite\n" in cli("show", "lite").stdout and filled.show("lite").runtimes is None


def test_pages_name_formats_and_choose_a_graph_by_a_short_name(filled, site):
    client = visitor(site)
    assert "q=format%3Atflite" in read(client, "/") and "tflite%3D" not in read(client, "/operators")
    operators = read(client, "/operators?target=onnxruntime@1.20")
    assert find_all("Not checked: <a [^>]*>([^<]*)", operators) == ["2 versions"]
    page = read(client, "/models/all:1")
    assert ">NaN<" in page and "The version loads on" in page and "IR version" in page
    page = read(client, "/models/all:1?graph=model.tflite")
    assert find_all('aria-current="page">([^<]*tflite)<', page) == ["mobile/model.tflite"]
    assert "IR version" not in page and "Opset" not in page
    wrong = client.get("/models/all:1?graph=c.onnx")
    assert wrong.status_code == 404 and "a.onnx, mobile/model.tflite" in wrong.text


def test_part_that_is_not_indexed_is_shown(registry, site, cli, tmp_path):
    registry.push(ncnn.write_model(tmp_path / "net", ["Input x 0 1 x", "Mine mine 1 1 x y"], bytes(64)), name="net")
    assert "Not fully indexed." in cli("show", "net").stdout
    assert "Not fully indexed." in read(visitor(site), "/models/net:1")


@pytest.mark.parametrize(
    ("name", "is_large", "op"),
    [("lite", False, "FullyConnected"), ("lite", True, "FULLY_CONNECTED"), ("phone", False, "InnerProduct")],
)
def test_netron_draws_another_format(filled, site, open_tab, monkeypatch, name, is_large, op):
    if is_large:
        monkeypatch.setattr(netron, "_LARGEST_FILE", 1000)
    tab = open_tab(site)
    tab.page.goto(f"/graph?ref={name}")
    expect(tab.page.frame_locator("iframe").locator(".node-item").get_by_text(op, exact=True)).to_be_visible()
    assert any("/netron/stored" in url for url in tab.requested) != is_large
