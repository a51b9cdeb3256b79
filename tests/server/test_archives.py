import http.client
import io
import zipfile
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pytest

from registry.protocol.requests import Resolve
from registry.server import buffers
from tests.server.harness import Api, bearer, read_in_process, refusal
from tests.support import ncnn
from tests.support.bundles import damage_last_chunk, files_in, nested_bundle, unzipped
from tests.support.models import mlp
from tests.support.serving import running_server


@pytest.fixture
def bundle(tmp_path):
    return nested_bundle(tmp_path / "sd")


@pytest.mark.parametrize("direct_transfers", [0, 1])
def test_archive_has_a_version_or_one_graph_with_its_paths(stack, bundle, monkeypatch, direct_transfers):
    monkeypatch.setattr(buffers, "_MAX_DIRECT", direct_transfers)
    (bundle / "résumé; 100%.txt").touch()
    whole = files_in(bundle)
    vae = {path: data for path, data in whole.items() if not path.startswith("unet/")}
    with running_server() as server:
        read_in_process(server.app, monkeypatch)
        server.local.push(bundle, name="art/sd", bundle=True, alias="production")
        api = Api(server)
        for address, expected, name in (
            ("art/sd:production", whole, "art-sd-1.zip"),
            ("art/sd?graph=vae/model.onnx", vae, "art-sd-1-vae-model.zip"),
            ("art/sd:1%23vae/model.onnx", vae, "art-sd-1-vae-model.zip"),
        ):
            response, head = (api(method, f"archives/{address}") for method in ("GET", "HEAD"))
            assert unzipped(response.data) == expected
            assert (response.mimetype, response.content_length) == ("application/zip", len(response.data))
            assert response.headers["Content-Disposition"] == f"attachment; filename*=UTF-8''{name}"
            assert (head.data, head.headers) == (b"", response.headers)
        assert {file["path"] for file in api("GET", "versions/art/sd%23vae/model.onnx/-/files").json} == {*vae}


def test_archive_of_half_a_pair_has_both_halves(server, api, bundle):
    ncnn.small_model(bundle / "phone", np.ones((4, 4), np.float32))
    server.local.push(bundle, name="sd", bundle=True)
    (graph,) = (bundle / "phone").glob("*.param")
    paths = unzipped(api("GET", f"archives/sd?graph={graph.name}").data)
    assert sorted(paths) == ["config.json", f"phone/{graph.stem}.bin", f"phone/{graph.name}"]


def test_archive_of_something_unclear_or_deleted_is_refused(server, api, bundle):
    server.local.push(bundle, name="sd", bundle=True)
    for query, expected in (
        ("?graph=model.onnx", (404, "no-such-graph")),
        ("?graph=absent.onnx", (404, "no-such-graph")),
        ("?grpah=vae/model.onnx", (400, "bad-request")),
        ("%23unet/model.onnx?graph=vae/model.onnx", (400, "bad-request")),
    ):
        assert refusal(api("GET", f"archives/sd{query}")) == expected
    server.local.delete("sd:1")
    assert api("GET", "archives/sd:1").status_code == 404


def test_archive_is_in_the_openapi_document(api):
    operation = api("GET", "/openapi.json").json["paths"]["/api/v1/archives/{ref}"]["get"]
    assert [parameter["name"] for parameter in operation["parameters"]] == ["ref", "graph"]
    assert list(operation["responses"]["200"]["content"]) == ["application/zip"]


def test_damage_at_the_start_is_a_refusal(server, api, isolated):
    server.local.push(mlp(), name="net")
    damage_last_chunk(isolated / "registry/store", server.local._backend.call(Resolve("net")).files[0])
    assert refusal(api("GET", "archives/net")) == (424, "damaged")


def test_damage_in_the_middle_fails_the_download_and_leaves_no_valid_zip(registry, serve, isolated):
    registry.push(mlp(width=1024, layers=3), name="net")
    damage_last_chunk(isolated / "registry/store", registry._backend.call(Resolve("net")).files[0])
    headers = bearer(registry.create_token("reader", "read").token)
    request = Request(f"{serve().url()}/api/v1/archives/net", headers=headers)
    with build_opener(ProxyHandler({})).open(request) as response, pytest.raises(http.client.IncompleteRead) as cut:
        response.read()
    assert len(cut.value.partial) > 4 << 20
    assert not zipfile.is_zipfile(io.BytesIO(cut.value.partial))
