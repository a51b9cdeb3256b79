import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from registry import BadInput, Conflict, NotFound
from tests.support.models import conv, mlp, save


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_pulled_model_with_external_data_runs_as_the_original(registry, tmp_path):
    original = save(mlp(), tmp_path / "net.onnx", external="weights.bin")
    registry.push(original)
    feed = {"x": np.ones((2, 160), np.float32)}
    expected, got = (
        onnxruntime.InferenceSession(str(path)).run(None, feed)[0] for path in (original, registry.pull("net").path)
    )
    assert expected.any()
    np.testing.assert_array_equal(got, expected)


def test_weight_of_several_chunks_comes_back_byte_for_byte(registry, tmp_path):
    path = save(mlp(width=1100, layers=1), tmp_path / "net.onnx")
    registry.push(path)
    assert Path(registry.pull("net").path).read_bytes() == path.read_bytes()


def test_second_pull_is_the_same_folder_and_moves_no_bytes(registry):
    pushed = registry.push(mlp(), name="net")
    moved, moved_again = [], []
    first = registry.pull("net", progress=lambda done, _: moved.append(done))
    assert registry.pull("net:1", progress=lambda done, _: moved_again.append(done)) == first
    assert (moved[-1], moved_again) == (pushed.bytes, [])
    assert (Path(first.path).parent.name, first.digest, first.stale) == (pushed.digest, pushed.digest, False)


def test_each_kind_of_reference_names_its_version(registry):
    first = registry.push(conv(1), name="nlp/net", alias="production")
    second = registry.push(conv(2), name="nlp/net")
    registry.push(conv(1), name="nlp/net")
    expected = {
        "nlp/net": 3,
        "NLP/Net:LATEST": 3,
        "nlp/net:2": 2,
        "nlp/net:Production": 1,
        f"nlp/net@sha256:{second.digest[:12].upper()}": 2,
        f"nlp/net@sha256:{first.digest}": 3,
    }
    assert {ref: registry.pull(ref).version for ref in expected} == expected
    assert {ref: registry.show(ref).version for ref in expected} == expected


def test_references_to_nothing_say_what_there_is(registry, refused):
    registry.push(conv(), name="resnet", alias="staging")
    for ref, kind, code, advice in [
        ("resnte", NotFound, "no-such-model", "Did you mean resnet"),
        ("resnet:0", NotFound, "no-such-version", "latest is resnet:1"),
        ("resnet:2", NotFound, "no-such-version", "latest is resnet:1"),
        ("resnet:production", NotFound, "no-such-alias", "It has staging"),
        ("resnet@sha256:" + "0" * 12, NotFound, "no-such-version", "latest is resnet:1"),
        ("resnet#other.onnx", NotFound, "no-such-graph", "It has model.onnx"),
        ("resnet@sha256:abc", BadInput, "bad-reference", "12 to 64"),
        ("resnet:" + "9" * 30, BadInput, "bad-reference", "too large"),
    ]:
        for ask in (registry.pull, registry.show):
            with refused(kind, code, advice):
                ask(ref)


def test_bundle_gives_its_folder_or_the_graph_after_the_hash(registry, bundle):
    registry.push(bundle, bundle=True)
    folder = Path(registry.pull("whisper").path)
    assert contents(folder).items() >= contents(bundle).items()
    for graph in ("encoder.onnx", "onnx/encoder.onnx"):
        assert Path(registry.pull(f"whisper:1#{graph}").path) == folder / "onnx/encoder.onnx"


def test_output_folder_gets_exactly_the_files_and_can_be_pulled_into_again(registry, bundle, tmp_path):
    (bundle / "empty.txt").touch()
    registry.push(bundle, bundle=True)
    output = tmp_path / "new/folder"
    for _ in range(2):
        assert Path(registry.pull("whisper", output).path) == output
        assert contents(output) == contents(bundle)


def test_different_file_in_the_output_folder_is_overwritten_only_with_force(registry, tmp_path, refused):
    for seed in (1, 2):
        registry.push(save(mlp(seed), tmp_path / f"{seed}/net.onnx", external="weights.bin"))
    output = tmp_path / "output"
    registry.pull("net:1", output)
    (output / "mine.txt").write_bytes(b"mine")
    with refused(Conflict, "file-exists", "--force"):
        registry.pull("net:2", output)
    assert contents(output) == contents(tmp_path / "1") | {"mine.txt": b"mine"}
    registry.pull("net:2", output, force=True)
    assert contents(output) == contents(tmp_path / "2") | {"mine.txt": b"mine"}


def test_editing_an_output_file_leaves_the_cache_alone(registry, tmp_path):
    registry.push(conv(), name="net")
    cached = Path(registry.pull("net").path)
    Path(registry.pull("net", tmp_path).path).write_bytes(b"edited")
    assert cached.read_bytes() == conv().SerializeToString()


def test_offline_gives_the_last_answer_after_the_alias_has_moved(registry, tmp_path, refused):
    registry.push(conv(1), name="net", alias="production")
    with refused(NotFound, "not-cached"):
        registry.pull("net:production", offline=True)
    first = registry.pull("net:production")
    registry.push(conv(2), name="net", alias="production")
    for ref in ("NET:production", "net:1"):
        last = registry.pull(ref, offline=True)
        assert (last.version, last.path, last.stale) == (1, first.path, True)
    assert Path(registry.pull("net:1", tmp_path, offline=True).path).read_bytes() == conv(1).SerializeToString()
    fresh = registry.pull("net:production", allow_stale=True)
    assert (fresh.version, fresh.stale) == (2, False)
    assert registry.pull("net:production", offline=True).version == 2


def test_edited_or_deleted_cache_file_is_fetched_again(registry, refused):
    registry.push(conv(), name="net")
    path = Path(registry.pull("net").path)

    def overwrite():
        later = path.stat().st_mtime + 1  # the file system's clock may not have ticked yet
        path.write_bytes(bytes(path.stat().st_size))
        os.utime(path, (later, later))

    for damage in (overwrite, lambda: path.write_bytes(b"short"), path.unlink):
        damage()
        with refused(NotFound, "not-cached"):
            registry.pull("net", offline=True)
        assert Path(registry.pull("net").path).read_bytes() == conv().SerializeToString()


def test_cache_past_its_limit_drops_the_least_recently_used(registry, monkeypatch):
    monkeypatch.setenv("ONNX_REGISTRY_CACHE_SIZE", "500kB")
    paths = []
    for seed in range(3):
        registry.push(mlp(seed), name="net")
        paths.append(Path(registry.pull("net").path))
        if seed == 1:
            registry.tag("net:1", {"used": "again"})
            registry.pull("net:1")
    assert [path.exists() for path in paths] == [True, False, True]


def test_version_larger_than_the_cache_is_still_pulled(registry, monkeypatch):
    monkeypatch.setenv("ONNX_REGISTRY_CACHE_SIZE", "1")
    registry.push(conv(), name="net")
    assert Path(registry.pull("net").path).read_bytes() == conv().SerializeToString()


def test_concurrent_pulls_of_one_version_all_get_it_whole(registry):
    registry.push(mlp(), name="net")
    with ThreadPoolExecutor(6) as pool:
        pulled = set(pool.map(lambda _: Path(registry.pull("net").path).read_bytes(), range(6)))
    assert pulled == {mlp().SerializeToString()}


def test_data_is_not_put_under_another_versions_graph(registry, tmp_path):
    for seed, stem in enumerate("ab"):
        registry.push(save(mlp(seed), tmp_path / stem / f"{stem}.onnx", external="w.bin"), name="net")
    registry.pull("net:1", tmp_path / "out")
    with pytest.raises(Conflict, match=r"a\.onnx reads w\.bin"):
        registry.pull("net:2", tmp_path / "out", force=True)
    assert (tmp_path / "out/w.bin").read_bytes() == (tmp_path / "a/w.bin").read_bytes()


def test_a_pulled_version_is_found_offline_by_its_digest(registry):
    pushed = registry.push(mlp(), name="net")
    path = registry.pull("net").path
    assert registry.pull(f"net@sha256:{pushed.digest[:14]}", offline=True).path == path
