"""A version's page gives exact figures, cuts nothing without a way to the rest, and follows the selected graph."""

import ast
import re
import shlex

import numpy as np
import pytest
from onnx import helper, numpy_helper

from registry.service import targets
from tests.support import tflite
from tests.support.bundles import files_in, many_files, nested_bundle, unzipped
from tests.support.models import make_model, mlp, save, value
from tests.ui.visitors import find_all, read, visitor


def rest(client, page, name):
    (link,) = set(find_all(rf'href="([^"#]*all={name})#', page))
    return read(client, link)


def test_figures_are_exact_and_the_message_is_whole(site):
    metrics = {"a": 0.91234, "b": 0.91226, "c": 120005, "d": 0.27999999999999997}
    site.local.push(mlp(), name="net", metrics=metrics, message="<b>long</b> " * 100 + "the end")
    page = read(visitor(site), "/models/net:1")
    figures = dict(find_all("<dt>([^<]*)</dt><dd>([^<]*)</dd>", page))
    assert [figures[key].replace(",", "") for key in "abcd"] == ["0.91234", "0.91226", "120005", "0.28"]
    assert figures["Parameters"] == "51,520"
    assert '<a href="#labels">1 more</a>' in page and "the end" in page and "<b>" not in page


def test_rounded_statistic_does_not_pass_for_a_whole_number(site):
    model = mlp(width=2, layers=1)
    model.graph.initializer[1].CopyFrom(numpy_helper.from_array(np.float32([0.99999, 120005]), "b0"))
    site.local.push(model, name="net")
    figures = find_all('<span title="([^"]*)">([^<]*)<', read(visitor(site), "/models/net:1?filter=b0"))
    assert figures[:2] == [(str(float(np.float32(0.99999))), "1.000"), ("120005.0", "120005")]


def test_every_search_link_of_an_old_version_finds_it(site):
    site.local.push(mlp(activation="Tanh", opset=13), name="net", tags={"data": "old set"})
    site.local.push(mlp(1), name="net")
    client = visitor(site)
    links = find_all(r'href="(/\?q=[^"]*)"', read(client, "/models/net:1"))
    assert any("tag" in link for link in links) and any("Tanh" in link for link in links)
    assert [link for link in links if 'href="/models/net:1"' not in read(client, link)] == []


def test_graph_always_has_a_link_and_the_other_files_are_a_click_away(site, tmp_path):
    site.local.push(many_files(tmp_path / "net") / "model.onnx", name="net")
    client, links = visitor(site), 'href="/api/v1/files/net:1/-/([^"]*)"'
    page = read(client, "/models/net:1")
    assert "model.onnx" in find_all(links, page) and "Show 82 more" in page
    assert sorted(find_all(links, rest(client, page, "files"))) == sorted(files_in(tmp_path / "net"))


def test_long_lists_lead_to_their_ends(site):
    nodes = [helper.make_node(f"Op{index:03}", [f"in{index}"], [f"out{index}"], domain="own") for index in range(320)]
    inputs, outputs = ([value(f"{side}{index}", [1]) for index in range(320)] for side in ("in", "out"))
    model = make_model(nodes, inputs, outputs, domains={"own": 1})
    helper.set_model_props(model, {f"key{index:02}": "x" * 300 + f"tail{index}" for index in range(40)})
    site.local.push(model, name="net")
    client = visitor(site)
    page = read(client, "/models/net:1")
    for name, last in (("signature", ">out319<"), ("operators", ">own.Op319<"), ("metadata", "tail39")):
        assert last not in page and last in rest(client, page, name)
    assert rest(client, page, "problems").count('class="sign') > page.count('class="sign') > 0


@pytest.mark.parametrize("prefix", ["", "/ml"])
def test_download_and_commands_follow_the_selected_graph(serve, tmp_path, prefix):
    site = serve(public_url=f"http://localhost{prefix}")
    site.local.push(nested_bundle(tmp_path / "sd"), bundle=True)
    client, files = visitor(site), files_in(tmp_path / "sd")
    vae = {path: data for path, data in files.items() if not path.startswith("unet/")}
    page = read(client, "/models/sd:1?graph=vae/model.onnx")
    assert [unzipped(client.get(link).data) for link in find_all('href="([^"]*)">Download', page)] == [files, vae]
    pull, python, curl, pull_all, curl_all = find_all('data-copy="([^"]*)"', page)
    assert [shlex.split(command)[2] for command in (pull, pull_all)] == ["sd:1#vae/model.onnx", "sd:1"]
    assert ast.parse(python) and '.pull("sd:1#vae/model.onnx")' in python
    assert [unzipped(client.get(shlex.split(command)[-1]).data) for command in (curl, curl_all)] == [vae, files]


def test_each_graph_has_its_own_runtimes_and_nans(site, tmp_path):
    save(mlp(opset=13, ir=7), tmp_path / "net/a/model.onnx")
    second = mlp(1, opset=21, ir=10)
    second.graph.initializer[1].CopyFrom(numpy_helper.from_array(np.full(160, np.nan, np.float32), "b0"))
    save(second, tmp_path / "net/b/model.onnx")
    site.local.push(tmp_path / "net", bundle=True)
    client = visitor(site)
    first, second = (read(client, f"/models/net:1?graph={part}/model.onnx") for part in "ab")
    assert "✓ 1.16" in first and "✕ 1.16" in second and "160 NaN" in second and "160 NaN" not in first
    assert re.search(r"Runtimes of a/model.onnx</h2>.*1\.16 to [\d.]+ \(older releases are not checked\)", first)
    assert ">NaN</span>" in first and re.search(r"The version loads on: onnxruntime 1\.1[7-9]", first)
    for unclear in ("model.onnx", "a", "odel.onnx"):
        assert client.get(f"/models/net:1?graph={unclear}").status_code == 404


def test_providers_have_a_page_so_that_the_versions_page_parses_no_graph(site, tmp_path, monkeypatch):
    site.local.push(mlp(activation="Softsign", batch=1), name="net")
    site.local.push(tflite.small_model(tmp_path, np.ones((4, 4), np.float32)), name="lite")
    client = visitor(site)
    with monkeypatch.context() as patch:
        patch.delattr(targets, "_check_stored")
        (link,) = find_all('href="([^"]*)" data-providers', read(client, "/models/net:1"))
    sections = dict(find_all(r'<section class="card \w+" id="([^"]*)">(.*?)</section>', read(client, link)))
    assert sections.keys() >= {"webgpu", "coreml", "nnapi", "cuda"}
    assert "2 of 6 nodes fall back" in sections["nnapi"] and "layer0/activation, layer1/activation" in sections["nnapi"]
    assert "data-providers" not in read(client, "/models/lite:1")
    assert "ONNX graphs only" in read(client, "/providers?ref=lite:1")
