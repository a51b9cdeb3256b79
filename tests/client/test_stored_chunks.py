"""A pull gets chunks as they are stored: compressed, as deltas, or straight from S3."""

from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
from onnx import numpy_helper

from registry import Damaged
from registry.client import direct
from registry.protocol.requests import FetchChunks, FetchStored, Resolve
from registry.store import codec
from tests.support.models import mlp
from tests.support.serving import running_server


def network(step=0.0):
    model = mlp(width=400)
    for tensor in model.graph.initializer:
        array = numpy_helper.to_array(tensor)
        noise = np.random.default_rng(0).standard_normal(array.shape, np.float32)
        tensor.CopyFrom(numpy_helper.from_array(array + step * 0.05 * noise, tensor.name))
    return model


def share_on_the_wire(front, remote, ref, model):
    front.seen.clear()
    assert Path(remote.pull(ref).path).read_bytes() == model.SerializeToString()
    return sum(len(exchange.answer) for exchange in front.seen) / model.ByteSize()


@pytest.fixture
def tuned(server):
    server.local.push(network(), name="net")
    server.local.push(model := network(0.001), name="net")
    return model


def test_fine_tune_travels_as_a_delta_only_beside_its_base(front, remote, tuned):
    assert 0.8 < share_on_the_wire(front, remote, "net:1", network()) < 0.87
    assert share_on_the_wire(front, remote, "net:2", tuned) < 0.62
    assert not front.of(FetchChunks)


def test_fine_tune_without_its_base_is_still_compressed(front, remote, tuned):
    assert 0.8 < share_on_the_wire(front, remote, "net:2", tuned) < 0.87


def test_base_that_was_edited_in_the_cache_is_not_used(front, remote, tuned):
    cached = Path(remote.pull("net:1").path)
    cached.chmod(0o600)
    cached.write_bytes(bytes(cached.stat().st_size))
    assert share_on_the_wire(front, remote, "net:2", tuned) > 1


@pytest.mark.parametrize("purged", [False, True])
def test_no_delta_gives_away_a_deleted_base(server, remote, tuned, purged):
    base, backend = server.local.show("net:1").digest, remote._backend
    hashes = [chunk.hash for chunk in backend.call(Resolve("net:2")).files[0].payloads]
    assert all(map(codec.base_of, backend.call(FetchStored(hashes, [base]))))
    server.local.delete("net:1")
    if purged:
        server.local.gc(older_than=timedelta())
    assert not any(map(codec.base_of, backend.call(FetchStored(hashes, [base]))))


def test_damaged_object_is_reported_and_marked_so_that_a_push_repairs_it(server, remote, tmp_path):
    remote.push(network(), name="net")
    largest = max(Path(server.local.address).glob("store/chunks/*/*"), key=lambda path: path.stat().st_size)
    largest.chmod(0o600)
    largest.write_bytes(largest.read_bytes()[:-1000] + bytes(1000))
    with pytest.raises(Damaged, match="Push the same files again"):
        remote.pull("net", tmp_path / "out")
    remote.push(network(), name="net")
    assert Path(remote.pull("net").path).read_bytes() == network().SerializeToString()


@pytest.fixture
def direct_server(team_stack):
    with running_server(direct_downloads=True) as server:
        server.local.push(network(), name="net")
        yield server


@pytest.fixture
def direct_requests(monkeypatch):
    """Records the address and the headers of each request that goes to the store."""
    seen, make_pool = [], direct.make_pool

    def recording(origin):
        pool = make_pool(origin)
        request = pool.request

        def record(method, address, **options):
            seen.append((address, {**pool.headers, **options.get("headers", {})}))
            return request(method, address, **options)

        pool.request = record
        return pool

    monkeypatch.setattr(direct, "make_pool", recording)
    return seen


def test_direct_download_comes_from_s3_with_no_token(direct_server, direct_requests):
    with direct_server.open() as remote:
        assert Path(remote.pull("net").path).read_bytes() == network().SerializeToString()
    assert len(direct_requests) == 2
    for address, headers in direct_requests:
        assert "X-Amz-Expires=300" in address and not address.startswith(direct_server.url)
        assert not headers and direct_server.token not in address


def test_address_that_the_store_refuses_falls_back_to_the_server(direct_server, direct_requests, monkeypatch):
    objects = direct_server.app.extensions["registry"].context.objects
    presign = objects.presign
    monkeypatch.setattr(objects, "presign", lambda key: presign(f"{key}-gone"))
    with direct_server.open() as remote:
        assert Path(remote.pull("net").path).read_bytes() == network().SerializeToString()
    assert len(direct_requests) == 1


def test_registry_behind_tls_is_never_read_from_a_store_without_it(direct_requests):
    downloads = direct.DirectDownloads("https://registry.invalid")
    assert (downloads.get("http://127.0.0.1:9/chunk"), direct_requests) == (None, [])


def test_direct_downloads_need_s3(cli):
    assert "needs a store in S3" in cli("serve", "--direct-downloads", status=1).stderr
