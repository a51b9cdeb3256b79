"""Through the client and a server: what is at a documented limit works, and what is past it is refused unsent."""

from pathlib import Path

import msgspec
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from registry import Registry, TooLarge
from registry.protocol.requests import Commit, Lease, SendChunks
from registry.reader.disk import DiskFile, MemoryFile
from registry.records import limits, recipes
from registry.records.push import NewVersion, PushOptions
from registry.records.recipes import ChunkRef, Recipe
from registry.store.chunker import PayloadRange, chunk_file
from registry.transfer.push import chunk_uploader, size_limits
from tests.support.models import mlp

WIDE = "\U00020000"  # a letter of four bytes, and of twelve in a URL


def bundle(folder, files, below="."):
    (folder / below).mkdir(parents=True)
    onnx.save(mlp(), folder / "model.onnx")
    for index in range(files - 1):
        (folder / below / f"{index:020}").write_text(str(index))
    return folder


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("[!.]*") if path.is_file()}


def sparse_model(folder, tensors, size):
    model = mlp(width=2)
    for index in range(tensors):
        tensor = model.graph.initializer.add(name=f"big{index}", data_type=2, dims=[size], data_location=1)
        for key, text in (("location", "data"), ("offset", index * size), ("length", size)):
            tensor.external_data.add(key=key, value=str(text))
    (folder / "big.onnx").write_bytes(model.SerializeToString())
    with open(folder / "data", "wb") as file:
        file.truncate(tensors * size)
    return folder / "big.onnx"


def test_more_small_files_than_one_request_has_hashes_for(remote, tmp_path):
    folder = bundle(tmp_path / "many", 10_100)
    assert remote.push(folder, bundle=True, dry_run=True).new_bytes == sum(map(len, contents(folder).values()))


def test_hashes_of_an_upload_are_divided_among_requests(remote, front, tmp_path, monkeypatch):
    monkeypatch.setattr(chunk_uploader, "REQUEST_HASHES", 20)
    remote.push(bundle(tmp_path / "many", 50), bundle=True)
    assert max(len(msgspec.json.decode(lease.body)["hashes"]) for lease in front.of(Lease)) <= 20
    assert len(remote.show("many").files) == 50


def test_most_files_with_the_longest_paths_are_pushed_pulled_and_copied(remote, front, tmp_path, monkeypatch):
    monkeypatch.setattr(recipes, "FILES_PER_VERSION", 300)
    below = "/".join(["é" * 125] * 4)
    assert len(f"{below}/{0:020}".encode()) == limits.PATH_BYTES
    with pytest.raises(TooLarge, match="300 files"):
        remote.push(bundle(tmp_path / "more", 301, below), bundle=True)
    assert front.seen == []
    remote.push(folder := bundle(tmp_path / "most", 300, below), bundle=True)
    with Registry.open(tmp_path / "backup") as backup:
        assert remote.copy_to(backup).failed == []
        for name, source in (("a", remote), ("b", backup)):
            source.pull("most", tmp_path / name)
            assert contents(tmp_path / name) == contents(folder)


@pytest.mark.parametrize(("files", "path_bytes", "chunks"), [(20_000, 1024, 1), (1, 1024, 250_000), (20_000, 200, 12)])
def test_recipes_at_the_limits_fit_a_request(files, path_bytes, chunks):
    size = chunks * limits.CHUNK_MAX
    recipe = Recipe("x" * path_bytes, "attachment", size, "0" * 64, [ChunkRef("0" * 64, 4 << 20, size)] * chunks, [])
    push_options = PushOptions(name=WIDE * limits.NAME_CHARS, message=WIDE * limits.MESSAGE_CHARS)
    assert (
        len(msgspec.json.encode(Commit("0" * 16, [NewVersion(push_options, [recipe] * files)]))) < limits.LISTING_BYTES
    )


def test_copy_to_a_server_divides_versions_whose_listings_together_exceed_a_request(
    server, remote, tmp_path, monkeypatch
):
    with Registry.open(tmp_path / "source") as source:
        for seed in range(3):
            source.push(mlp(seed, width=2), name="net", tags={f"key{index}": "x" * 2000 for index in range(10)})
        server.app.config["MAX_CONTENT_LENGTH"] = 32_000
        monkeypatch.setattr("registry.transfer.copy._GROUP_BYTES", 64_000)
        assert source.copy_to(remote).failed == []
    assert len(remote.versions("net")) == 3


def test_listing_that_would_not_fit_a_request_is_refused_unsent(remote, front, tmp_path, monkeypatch):
    folder = bundle(tmp_path / "listed", 50)
    remote.push(folder, bundle=True)
    (commit,) = front.of(Commit)
    monkeypatch.setattr(size_limits, "LISTING_BYTES", len(commit.body) - 100)
    front.seen.clear()
    with pytest.raises(TooLarge, match="listing of a version"):
        remote.push(folder, bundle=True)
    assert front.seen == []


def test_most_chunks_are_taken_and_one_more_is_refused_unsent(remote, front, tmp_path, monkeypatch):
    monkeypatch.setattr(recipes, "VERSION_CHUNKS", 20)
    with pytest.raises(TooLarge, match=r"at most 20 chunks.* 21\."):
        remote.push(sparse_model(tmp_path, 20, limits.PAYLOAD_MIN))
    assert front.of(SendChunks) == []
    remote.push(sparse_model(tmp_path, 19, limits.PAYLOAD_MIN))
    assert Path(remote.pull("big").path).with_name("data").read_bytes() == bytes(19 * limits.PAYLOAD_MIN)


@pytest.mark.parametrize("dry_run", [False, True])
def test_more_than_a_terabyte_is_refused_unread(registry, tmp_path, monkeypatch, dry_run):
    path, read = sparse_model(tmp_path, 1, limits.VERSION_CHUNKS * limits.CHUNK_MAX), DiskFile.read

    def only_the_graph(self, offset, length):
        assert self.path.name == "big.onnx"
        return read(self, offset, length)

    monkeypatch.setattr(DiskFile, "read", only_the_graph)
    with pytest.raises(TooLarge, match=r"250,000 chunks.* 250,001\."):
        registry.push(path, dry_run=dry_run)


@settings(max_examples=20)
@given(st.lists(st.tuples(st.integers(0, 5 << 20), st.sampled_from([9, 65535, 65536, 4 << 20, (4 << 20) + 1]))))
def test_chunks_are_counted_as_the_chunker_splits_them(ranges):
    source, regions = MemoryFile(bytes(10 << 20)), [PayloadRange(offset, length, 1) for offset, length in ranges]
    recipe = chunk_file("data", "data", source, regions, lambda *_: None)
    assert size_limits.chunk_count(regions, source.size) == len(recipe.chunk_refs())


def test_longest_names_labels_and_message_work(remote, tmp_path):
    name, alias, key = WIDE * 128, "\U00020001" * 128, WIDE * 62 + "ab"
    remote.push(mlp(), name=name, alias=alias, message=WIDE * 10_000, tags={key: WIDE * 500}, metrics={key: 1})
    reference = f"{name}:{alias}"
    with Registry.open(tmp_path / "backup") as backup:
        assert remote.copy_to(backup).failed == []
        for source in (remote, backup):
            shown = source.show(reference)
            assert (shown.message, shown.tags, shown.metrics) == (WIDE * 10_000, {key: WIDE * 500}, {key: 1})
    assert Path(remote.pull(reference).path).read_bytes() == mlp().SerializeToString()


@pytest.mark.parametrize(
    ("options", "limit"),
    [
        ({"message": WIDE * 10_001}, "10,000"),
        ({"tags": {WIDE * 62 + "abc": ""}}, "250"),
        ({"tags": {"key": WIDE * 500 + "x"}}, "2,000"),
        ({"tags": {f"key{index}": "x" * 2000 for index in range(17_000)}}, "31 MiB"),
    ],
)
def test_labels_or_message_past_a_limit_are_refused_unsent(remote, front, options, limit):
    with pytest.raises(TooLarge, match=limit):
        remote.push(mlp(), name="net", **options)
    assert front.seen == []


def test_queries_at_the_limits_are_answered_and_a_longer_one_is_refused_unsent(remote, front):
    remote.push(mlp(), name="net")
    front.seen.clear()
    with pytest.raises(TooLarge, match="2,000 characters"):
        remote.search(WIDE * 2001)
    assert front.seen == []
    for query in ("net OR " + WIDE * 1993, "net " * 50, "(" * 8 + "net" + ")" * 8):
        assert [hit.name for hit in remote.search(query).results] == ["net"]


@pytest.mark.parametrize(
    ("file", "limit", "named"),
    [("net.onnx", "wire.SKELETON_BYTES", "limit for a graph"), ("net.json", "formats.TEXT_MODEL_BYTES", "text forms")],
)
def test_largest_graph_is_taken_and_a_byte_more_is_refused_unsent(
    remote, front, tmp_path, monkeypatch, file, limit, named
):
    onnx.save(mlp(width=2), path := tmp_path / file)
    monkeypatch.setattr(f"registry.model.{limit}", path.stat().st_size - 1)
    with pytest.raises(TooLarge, match=named):
        remote.push(path)
    assert front.seen == []
    monkeypatch.setattr(f"registry.model.{limit}", path.stat().st_size)
    assert remote.push(path).version == 1
