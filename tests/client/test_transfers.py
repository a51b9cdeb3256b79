import os
from pathlib import Path

import pytest

from registry import Unavailable
from registry.protocol.requests import Commit, FetchStored, Resolve, SendChunks
from registry.protocol.routes import FRAME, HAS_BASE
from registry.records import concurrency
from registry.transfer.push import chunk_uploader
from tests.server.harness import answered, in_turn, passed
from tests.support.models import mlp, save, weight

LAYERS = 12
DOWN = answered(503)


def chunks(bodies):
    """Return the hashes of the chunks in these bodies."""
    digests = []
    for body in bodies:
        while body:
            digest, width, size = FRAME.unpack_from(body)
            digests.append(digest)
            base_size = len(digest) if width & HAS_BASE else 0
            body = body[FRAME.size + base_size + size :]
    return digests


def sent(front):
    return chunks(exchange.body for exchange in front.of(SendChunks) if exchange.status == 204)


def fetched(front):
    return chunks(exchange.answer for exchange in front.of(FetchStored) if exchange.status == 200)


def tuned():
    model = mlp(layers=LAYERS)
    model.graph.initializer[0].CopyFrom(weight("w0", (160, 160), 99))
    return model


@pytest.fixture
def one_chunk_a_request(monkeypatch):
    monkeypatch.setattr(concurrency, "BATCH_CHUNKS", 1)
    monkeypatch.setattr(chunk_uploader, "WORKERS", 1)


@pytest.fixture(params=["cache", "output"])
def output(request, tmp_path):
    return tmp_path / "output" if request.param == "output" else None


def test_pull_of_what_has_not_changed_is_one_request(server, front, remote, output):
    server.local.push(mlp(), name="net", alias="production")
    first = remote.pull("net:production", output)
    front.seen.clear()
    assert remote.pull("net:production", output, allow_stale=True) == first
    assert [exchange.kind for exchange in front.seen] == [Resolve]


def test_push_sends_only_the_chunks_that_the_server_lacks(front, remote):
    remote.push(mlp(layers=LAYERS), name="net")
    assert len(sent(front)) == LAYERS + 1
    front.seen.clear()
    assert remote.push(tuned(), name="net").new_bytes == 160 * 160 * 4
    assert remote.push(tuned(), name="copy").new_bytes == 0
    assert len(sent(front)) == 1


def test_pull_fetches_only_the_chunks_that_the_cache_lacks(server, front, remote, output):
    server.local.push(mlp(layers=LAYERS), name="net")
    remote.pull("net")
    server.local.push(tuned(), name="net")
    front.seen.clear()
    assert Path(remote.pull("net", output).path).read_bytes() == tuned().SerializeToString()
    assert len(fetched(front)) == 1


def test_edited_file_in_the_cache_gives_no_chunks_to_the_next_version(server, remote):
    server.local.push(mlp(layers=LAYERS), name="net")
    cached = Path(remote.pull("net").path)
    cached.chmod(0o600)
    cached.write_bytes(bytes(cached.stat().st_size))
    server.local.push(tuned(), name="net")
    assert Path(remote.pull("net").path).read_bytes() == tuned().SerializeToString()


def test_interrupted_push_sends_only_the_rest_when_it_is_run_again(server, front, remote, one_chunk_a_request):
    front.faults[SendChunks] = in_turn(*[passed] * 5, then=DOWN)
    with pytest.raises(Unavailable):
        remote.push(tuned(), name="net")
    assert (len(sent(front)), front.of(Commit), server.local.models()) == (5, [], [])
    front.faults.clear()
    assert remote.push(tuned(), name="net").version == 1
    assert len(sent(front)) == len(set(sent(front))) == LAYERS + 1


def interrupt(remote, output, after):
    def progress(done, _):
        if done > after * 160 * 160 * 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        remote.pull("net", output, progress=progress)


def leftovers(isolated, output):
    return list((output or isolated / "cache/partial").glob(".pull-*"))


def test_pull_cut_off_by_the_network_resumes(server, front, remote, isolated, output, one_chunk_a_request):
    server.local.push(tuned(), name="net")
    written = []

    def progress(done, total):
        written.append(done)
        if done > 2 * 160 * 160 * 4:
            front.faults[FetchStored] = DOWN

    with pytest.raises(Unavailable):
        remote.pull("net", output, progress=progress)
    front.faults.clear()
    front.seen.clear()
    assert Path(remote.pull("net", output).path).read_bytes() == tuned().SerializeToString()
    assert len(fetched(front)) == LAYERS + 1 - written[-1] // (160 * 160 * 4)
    assert leftovers(isolated, output) == []


def test_pull_interrupted_again_and_again_keeps_only_its_furthest_attempt(server, front, remote, isolated, output):
    server.local.push(tuned(), name="net")
    for after in (2, 6, 4):
        interrupt(remote, output, after)
        assert len(leftovers(isolated, output)) == 1
    front.seen.clear()
    assert Path(remote.pull("net", output).path).read_bytes() == tuned().SerializeToString()
    assert len(fetched(front)) == LAYERS + 1 - 6


def test_what_an_interrupted_pull_left_is_checked_before_it_is_used(server, remote, isolated, output):
    server.local.push(tuned(), name="net")
    interrupt(remote, output, 4)
    (left,) = leftovers(isolated, output)
    (left / "model.onnx").write_bytes(bytes(tuned().ByteSize()))
    assert Path(remote.pull("net", output).path).read_bytes() == tuned().SerializeToString()


def test_pull_abandoned_long_ago_is_cleared_by_the_pull_of_another_version(server, remote, isolated, output):
    server.local.push(tuned(), name="net")
    interrupt(remote, output, 4)
    os.utime(*leftovers(isolated, output), (0, 0))
    server.local.push(mlp(), name="net")
    remote.pull("net", output)
    assert leftovers(isolated, output) == []


def test_pull_that_is_overtaken_by_another_to_the_same_place_still_ends_well(server, remote, tmp_path, output):
    server.local.push(save(mlp(), tmp_path / "export/net.onnx", external="weights.bin"))
    overtaking = []

    def progress(*_):
        if not overtaking:
            overtaking.append(remote.pull("net", output))

    pulled = remote.pull("net", output, progress=progress)
    assert [pulled] == overtaking
    for file in (tmp_path / "export").iterdir():
        assert Path(pulled.path).with_name(file.name).read_bytes() == file.read_bytes()
