import re
from urllib.parse import quote, urlencode

import onnx
import pytest
from sqlalchemy import Engine, event

from registry.index.cursors import encode_cursor
from registry.service import versions
from tests.server.harness import read_in_process
from tests.support.models import conv, mlp, save
from tests.ui.gallery import PAGES, diff_of, fill_gallery, small
from tests.ui.visitors import addresses, find_all, read, visitor

JUNK = ["\0", "-1", "9" * 30, "é\u202e%", '"(', "../..", "net:1#\0", "a/b/c:", "metric:\0", "x" * 5000]
JUNK += [encode_cursor(position) for position in ([2**62], [-1], [2**62, 2**62], ["2026-01-01T00:00:00Z", 2**62])]
PARAMETERS = {
    "/": "q sort cursor all_versions opset_from",
    "/models/net": "cursor history sort moved",
    "/lineage": "ref",
    "/diff/report": "old new format",
    "/diff/suggestions": "q",
    "/models/net:1": "graph filter sort cursor all",
    "/providers": "ref",
    "/diff": "old new swap",
    "/operators": "target all_versions",
    "/graph": "ref",
    "/netron/": "ref",
    "/netron/skeleton.onnx": "ref",
    "/netron/stored": "ref",
    "/login": "next",
    "/promote": "ref alias",
}


def test_every_page_of_every_odd_model_renders_and_its_links_lead_somewhere(stack, request, tmp_path, monkeypatch):
    site = request.getfixturevalue("gallery" if stack == "folder" else "site")
    if stack == "team":
        fill_gallery(site.local, tmp_path)
    read_in_process(site.app, monkeypatch)
    client, waiting, seen = visitor(site), {*PAGES, "/?all_versions=1"}, set()
    while waiting:
        seen.add(address := waiting.pop())
        page = read(client, address)
        assert not re.search(r'>None<|="-?(None|nan|inf)\b', page), address
        linked = addresses(page) - seen if "absent" not in address else set()
        waiting |= {url for url in linked if url.startswith(("/models/", "/diff", "/graph")) and "sort=" not in url}
    for hit in site.local.search(all_versions=True):
        assert f"/models/{quote(hit.name)}:{hit.version}" in seen
    for column in ("name", "dtype", "bytes", "min", "max", "mean", "std", "zeros", "nans"):
        for sort in (column, f"-{column}"):
            assert read(client, f"/models/extremes:1?sort={sort}").count('<th scope="row" class="mono">') > 10


def test_version_after_a_deleted_one_is_compared_with_the_one_before_that(gallery):
    client = visitor(gallery)
    for address in ("/models/gaps", "/models/gaps:3"):
        (link,) = (url for url in addresses(read(client, address)) if url.startswith("/diff?"))
        assert "old=gaps:1" in link and "<h2>Summary</h2>" in read(client, link)
    assert "/diff?" not in read(client, "/models/orphan:1")


@pytest.mark.parametrize("address", ["/models/trashed", "/models/gaps:2", "/graph?ref=gaps:2"])
def test_page_of_something_in_the_trash_says_how_to_restore_it(gallery, address):
    response = visitor(gallery).get(address)
    assert response.status_code == 404 and "<code>registry restore " in response.text


def test_runtimes_that_fail_for_the_same_reason_are_explained_once(gallery):
    (headline,) = find_all(r'class="headline">([^<]*)', read(visitor(gallery), "/models/markup:2"))
    assert headline.startswith("onnxruntime@1.16, 1.17, ")


def test_empty_registry_shows_how_to_push(site):
    client = visitor(site)
    assert "registry push model.onnx --registry http://localhost" in read(client, "/")
    assert "push a model" in read(client, "/operators")


def test_junk_in_any_parameter_is_never_a_server_error(stack, site):
    for seed in range(2):
        site.local.push(small(seed), name="net", alias="production")
    client, valid = (
        visitor(site),
        {"old": "net:1", "new": "net:2", "ref": "net:1", "name": "net", "alias": "production"},
    )
    for junk in JUNK:
        urls = [
            f"{path}?{urlencode(valid | {name: junk})}" for path, names in PARAMETERS.items() for name in names.split()
        ]
        for address in [*urls, *(start + quote(junk) for start in ("/models/", "/models/net:", "/netron/"))]:
            assert client.get(address).status_code < 500, address
        for path, names in {
            "/promote": "ref alias expect",
            "/rollback": "name alias expect",
            "/login": "token link",
        }.items():
            for name in names.split():
                response = client.post(path, data=valid | {name: junk}, headers={"Origin": "http://localhost"})
                assert response.status_code < 500, (path, name, junk)


def test_parameters_named_like_those_of_our_own_functions_are_harmless(gallery):
    for path in ("/", "/models/net:1"):
        assert "net" in read(visitor(gallery), f"{path}?ref=a&endpoint=b&_external=1&_anchor=c&self=d&=e&q=&%ff=%ff")


@pytest.mark.parametrize("external", [None, "weights.data"])
def test_viewer_gets_the_graph_without_its_large_weights(site, tmp_path, external):
    site.local.push(save(model := mlp(), tmp_path / "net.onnx", external=external), name="net")
    data = visitor(site).get("/netron/skeleton.onnx?ref=net:1").data
    skeleton = onnx.ModelProto.FromString(data).graph
    assert len(data) < 5000 and b"weights.data" not in data
    assert skeleton.node == model.graph.node
    assert [tensor.dims for tensor in skeleton.initializer] == [tensor.dims for tensor in model.graph.initializer]


def test_under_a_path_every_address_keeps_the_prefix(serve):
    site = serve(public_url="https://models.example/ml")
    site.local.push(conv(), name="net", alias="production")
    site.local.push(conv(1), name="net")
    client = visitor(site)
    for path in ("/", "/models/net", "/models/net:2", "/graph?ref=net", diff_of("net:1", "net:2"), "/operators"):
        for kept in ("/ml", ""):
            links = find_all(r' (?:href|src|action|data-vocabulary)="([^"#][^"]*)"', read(client, kept + path))
            assert len(links) > 8 and [link for link in links if not link.startswith("/ml/")] == []
    assert client.post("/ml/promote", data={"ref": "net:2", "alias": "a"}).location == "/ml/models/net?moved=a"


def test_number_of_queries_does_not_grow_with_versions_or_tensors(site):
    client = visitor(site)

    def queries(address):
        read(client, address)
        statements = []

        def note(*arguments):
            statements.append(arguments[2])

        event.listen(Engine, "before_cursor_execute", note)
        try:
            read(client, address)
        finally:
            event.remove(Engine, "before_cursor_execute", note)
        return len(statements)

    for name, count, layers in (("few", 2, 1), ("many", 30, 100)):
        for seed in range(count):
            model = small(seed, layers=layers if seed == count - 1 else 1)
            site.local.push(model, name=name, alias=f"a{seed}", metrics={"loss": seed})
    for page in ("/models/{}", "/models/{}:latest"):
        assert 0 < queries(page.format("many")) == queries(page.format("few"))


def test_a_versions_page_describes_its_runtimes_once(gallery, monkeypatch):
    displayed, original = [], versions.for_display
    monkeypatch.setattr(
        versions, "for_display", lambda graph, **options: displayed.append(graph) or original(graph, **options)
    )
    read(visitor(gallery), "/models/orphan:1")
    assert len(displayed) == len({graph.path for graph in displayed}) > 0
