"""How many chunks are read at once, and in which form they travel."""

from registry import Registry
from registry.protocol.requests import FetchChunks, FetchStored
from registry.service import upload
from registry.store.folder import Folder
from tests.durability.support import assert_whole, deltas, flip, object_of, pulled, tuned
from tests.support.models import mlp, save

BASE = mlp(layers=12)
TUNED = tuned(BASE)


def share_fetched(front):
    assert not front.of(FetchChunks)
    return sum(len(exchange.answer) for exchange in front.of(FetchStored)) / BASE.ByteSize()


def test_copy_fetches_small_chunks_together_and_compressed(server, front, remote, tmp_path):
    server.local.push(BASE, name="net")
    with Registry.open(tmp_path / "backup") as backup:
        remote.copy_to(backup)
        assert len(front.of(FetchStored)) == 1
        assert 0.8 < share_fetched(front) < 0.88
        server.local.push(TUNED, name="net")
        remote.copy_to(backup)
        assert_whole(backup, {"net:1": BASE, "net:2": TUNED})
    assert len(deltas(tmp_path / "backup")) == 12


def test_diff_against_a_file_fetches_compressed(server, front, remote, tmp_path):
    server.local.push(BASE, name="net")
    path = save(TUNED, tmp_path / "tuned.onnx")
    assert remote.diff("net", path) == server.local.diff("net", path)
    assert 0.8 < share_fetched(front) < 0.88


def test_bases_are_read_together_and_a_damaged_one_spoils_no_other(tmp_path, monkeypatch):
    groups, decode_all = [], upload.decode_all
    monkeypatch.setattr(
        upload, "decode_all", lambda context, rows: groups.append(len(rows)) or decode_all(context, rows)
    )
    monkeypatch.setattr(Folder, "parallel", 8)
    with Registry.open(root := tmp_path / "registry") as registry:
        registry.push(BASE, name="net")
        flip(object_of(root, BASE, "w5"))
        registry.push(TUNED, name="net")
        assert groups[0] == 12
        assert len(deltas(root)) == 11
        registry.push(BASE, name="net")  # repairs the base, since it was marked
        assert_whole(registry, {"net:1": BASE, "net:2": TUNED})


def test_small_pull_comes_plain_so_that_it_needs_no_codec(server, front, remote):
    server.local.push(mlp(), name="net")
    assert pulled(remote, "net") == mlp().SerializeToString()
    assert front.of(FetchChunks) and not front.of(FetchStored)
