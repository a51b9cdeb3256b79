"""A pull gets chunks as they are stored: compressed, as deltas, or straight from S3."""

import os
import struct
import threading
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
import zstandard
from msgspec.structs import replace
from onnx import numpy_helper

from registry import BadInput, Damaged
from registry.client import direct
from registry.protocol.requests import FetchChunks, FetchStored, Lease, Resolve, SendChunks
from registry.records.config import locate
from registry.records.recipes import Chunk
from registry.service import verify_upload
from registry.store import codec
from registry.store.chunk_cache import ChunkCache
from registry.store.s3 import Bucket
from tests.server.harness import read_in_process
from tests.support import serving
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


def test_address_that_the_store_refuses_falls_back_to_the_server(direct_server, direct_requests, monkeypatch, tmp_path):
    objects = direct_server.app.extensions["registry"].context.objects
    presign = objects.presign
    monkeypatch.setattr(objects, "presign", lambda key: presign(f"{key}-gone"))
    with direct_server.open() as remote:
        assert Path(remote.pull("net", tmp_path / "first").path).read_bytes() == network().SerializeToString()
        assert direct_requests
        direct_requests.clear()
        assert Path(remote.pull("net", tmp_path / "second").path).read_bytes() == network().SerializeToString()
    assert direct_requests == []  # the store is not tried again for a while


def test_direct_downloads_run_side_by_side(direct_server, monkeypatch):
    both, get = threading.Barrier(2, timeout=20), direct.DirectDownloads._get
    monkeypatch.setattr(direct.DirectDownloads, "_get", lambda *arguments: (both.wait(), get(*arguments))[1])
    with direct_server.open() as remote:
        assert Path(remote.pull("net").path).read_bytes() == network().SerializeToString()


def test_direct_downloads_leave_no_thread_behind(direct_server, monkeypatch):
    """A process that forks after a pull, as a web server does, has none of its parent's threads."""
    threads, get = [], direct.DirectDownloads._get
    monkeypatch.setattr(
        direct.DirectDownloads, "_get", lambda *arguments: threads.append(threading.current_thread()) or get(*arguments)
    )
    with direct_server.open() as remote:
        remote.pull("net")
        assert threads and not any(thread.is_alive() for thread in threads)


def test_registry_behind_tls_is_never_read_from_a_store_without_it(direct_requests):
    downloads = direct.DirectDownloads("https://registry.invalid")
    assert (list(downloads.get_all(["http://127.0.0.1:9/chunk"]).values()), direct_requests) == ([None], [])


def test_direct_downloads_need_s3(cli):
    assert "needs a store in S3" in cli("serve", "--direct-downloads", status=1).stderr


def test_push_travels_compressed(front, remote):
    remote.push(network(), name="net")
    assert 0.8 < sum(len(exchange.body) for exchange in front.seen) / network().ByteSize() < 0.87


def test_upload_in_stored_form_is_checked_against_its_hash(server):
    data = np.zeros(1000, np.float32).data.cast("B")
    forged = Chunk("0" * 64, 4, memoryview(b"".join(codec.encode(data, 4))), is_encoded=True)
    backend = server.local._backend
    with pytest.raises(BadInput, match="do not have that hash"):
        backend.call(SendChunks(backend.call(Lease([])).id, [forged]))


@pytest.fixture
def cached_server(team_stack, tmp_path, monkeypatch):
    """Yields a server on S3 with a chunk cache, and the keys of the chunks that it reads from S3."""
    (tmp_path / "chunks").mkdir()
    location = replace(locate(), chunk_cache=(str(tmp_path / "chunks"), 10**8))
    monkeypatch.setattr(serving, "locate", lambda: location)
    reads, get = [], Bucket.get
    monkeypatch.setattr(
        Bucket, "get", lambda self, key: reads.extend([key] * key.startswith("chunks/")) or get(self, key)
    )
    with running_server() as server:
        read_in_process(server.app, monkeypatch)
        yield server, reads


def test_push_is_not_read_back_from_s3_and_a_fleet_shares_its_reads(cached_server, tmp_path):
    server, reads = cached_server
    with server.open() as remote:
        remote.push(network(), name="net")
        assert reads == []
        server.local.push(network(0.001), name="net")
        counts = []
        for number in range(4):
            reads.clear()
            pulled = remote.pull("net", tmp_path / str(number))
            assert Path(pulled.path).read_bytes() == network(0.001).SerializeToString()
            counts.append(len(reads))
    assert counts[0] > 0 and counts[2:] == [0, 0]


@pytest.mark.parametrize("fault", ["lost", "changed"])
def test_copy_of_a_chunk_that_s3_no_longer_has_is_not_committed_over(cached_server, monkeypatch, fault):
    server, _ = cached_server
    objects, verify, harmed = server.app.extensions["registry"].context.objects, verify_upload.verify_upload, []

    def harm_first(*arguments, **options):
        if not harmed:
            harmed.append(listed := next(objects.list("chunks/")))
            objects.delete([listed.key]) if fault == "lost" else objects.put([(listed.key, [bytes(listed.size)])])
        return verify(*arguments, **options)

    monkeypatch.setattr(verify_upload, "verify_upload", harm_first)
    with server.open() as remote:
        assert remote.push(network(), name="net").version == 1  # the client sends the chunk again
    assert harmed and server.local.verify().ok


def test_bad_copy_is_dropped(cached_server, tmp_path):
    server, _ = cached_server
    with server.open() as remote:
        remote.push(network(), name="net")
        largest = max((tmp_path / "chunks").iterdir(), key=lambda path: path.stat().st_size)
        largest.write_bytes(bytes(largest.stat().st_size))
        assert Path(remote.pull("net").path).read_bytes() == network().SerializeToString()
    assert not largest.exists()


@pytest.mark.parametrize("padding", [10, 100_000])
def test_padded_upload_is_refused(server, padding):
    data = bytes(1000)
    frame = zstandard.compress(data) + bytes(padding)
    padded = struct.pack("<4sBBIBI", b"ORCK", 0, 1, len(data), 1, len(frame)) + frame
    backend, chunk = server.local._backend, Chunk(codec.chunk_hash(data), 0, memoryview(padded), is_encoded=True)
    with pytest.raises(BadInput, match="do not have that hash"):
        backend.call(SendChunks(backend.call(Lease([])).id, [chunk]))


def test_chunk_cache_keeps_the_newest_within_its_limit(tmp_path):
    cache = ChunkCache(str(tmp_path), 16_000)
    for number in range(100):
        cache.put(f"chunks/ab/{number}", [bytes(1000)])
        os.utime(tmp_path / str(number), (number, number))
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 16_000
    assert (cache.get("chunks/ab/0"), cache.get("chunks/ab/99")) == (None, bytes(1000))
