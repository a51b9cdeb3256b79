import os

import numpy as np
import onnx
import pytest
from onnx import helper

from tests.model.building import external, holding, write
from tests.model.oracle import assert_agrees, assert_tensor_agrees
from tests.support.models import mlp, save

VALUES = np.random.default_rng(0).standard_normal(60_000).astype(np.float32)


def roles(version):
    return {file.path: file.role for file in version.files}


@pytest.mark.parametrize("single_file", [True, False])
def test_data_as_onnx_saves_it(single_file, accept, tmp_path):
    path = tmp_path / "net.onnx"
    onnx.save(mlp(), path, save_as_external_data=True, all_tensors_to_one_file=single_file, location="net.data")
    write(tmp_path / "net.onnx.data", b"named like its data, and not in any location")
    version = accept(path)
    assert roles(version) == {"net.onnx": "graph"} | dict.fromkeys(
        ["net.data"] if single_file else ["w0", "w1"], "data"
    )
    assert "external-data" in version.graphs[0].traits
    assert_agrees(version.graphs[0], onnx.load(path))


def test_shards_in_subfolders_under_any_name_keep_their_paths(accept, tmp_path):
    paths = {"./a.bin": "a.bin", "shards/1/b": "shards/1/b", "shards\\c": "shards/c", "onnx::Mul_1 é": "onnx::Mul_1 é"}
    shards = np.split(VALUES, 4)
    for path, shard in zip(paths.values(), shards, strict=True):
        write(tmp_path / path, shard.tobytes())
    version = accept(
        write(tmp_path / "net.onnx", holding(*(external(location, [15_000], location) for location in paths)))
    )
    assert [tensor.file for tensor in version.graphs[0].tensors] == list(paths.values())
    for tensor, shard in zip(version.graphs[0].tensors, shards, strict=True):
        assert_tensor_agrees(tensor, shard)


@pytest.mark.parametrize("data", ["shared.bin", "a-weights.onnx", "weights.onnx"])
def test_two_graphs_share_one_data_file(data, accept, tmp_path):
    write(tmp_path / data, VALUES.tobytes())
    write(tmp_path / "decoder.onnx", holding(external("w", [60_000], data)))
    write(tmp_path / "encoder.onnx", holding(external("w", [20_000], data, offset=80_000)))
    version = accept(tmp_path)
    assert roles(version) == {"decoder.onnx": "graph", "encoder.onnx": "graph", data: "data"}
    assert_tensor_agrees(version.graphs[0].tensors[0], VALUES)
    assert_tensor_agrees(version.graphs[1].tensors[0], VALUES[20_000:40_000])


def test_a_bundle_with_one_broken_graph_is_refused(registry, name, cli, tmp_path):
    write(tmp_path / "decoder.onnx", b"")
    write(tmp_path / "encoder.onnx", holding())
    (failed,) = cli.json("push", tmp_path, "--bundle", "--name", name, status=1)["failed"]
    assert failed["code"] == "empty" and "decoder.onnx" in failed["message"]


def test_a_data_file_named_like_a_graph_may_not_link_out_of_a_bundle(registry, name, cli, tmp_path):
    write(tmp_path / "export/net.onnx", holding(external("w", [4], "w.onnx")))
    (tmp_path / "export/w.onnx").symlink_to(write(tmp_path / "outside.bin", bytes(16)))
    (failed,) = cli.json("push", tmp_path / "export", "--bundle", "--name", name, status=1)["failed"]
    assert failed["code"] == "unsafe-path"


def test_more_data_files_than_a_process_may_hold_open(accept, tmp_path):
    resource = pytest.importorskip("resource")
    limit = len(os.listdir("/dev/fd")) + 40
    for index in range(limit + 20):
        write(tmp_path / f"t{index}", np.float32(index).tobytes())
    model = holding(*(external(f"t{index}", [1], f"t{index}") for index in range(limit + 20)))
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, before[1]))
    try:
        version = accept(write(tmp_path / "net.onnx", model))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)
    assert [tensor.mean for tensor in version.graphs[0].tensors] == list(range(limit + 20))


def test_padding_unaligned_overlapping_and_unreferenced_ranges(accept, tmp_path):
    content = b"pad" + VALUES.tobytes() + b"nobody's"
    write(tmp_path / "w.bin", content)
    ranges = {  # name: (type, count, offset)
        "first": (np.float32, 20_000, 3),
        "tied": (np.float32, 20_000, 3),
        "as-bytes": (np.uint8, 80_000, 3),
        "overlapping": (np.float32, 20_000, 40_003),
        "inside": (np.float32, 5, 43),
        "after-a-gap": (np.float32, 17_000, 160_003),
    }
    tensors = [
        external(name, [count], "w.bin", helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), offset=offset)
        for name, (dtype, count, offset) in ranges.items()
    ]
    (graph,) = accept(write(tmp_path / "net.onnx", holding(*tensors))).graphs
    for tensor, layout in zip(graph.tensors, ranges.values(), strict=True):
        assert_tensor_agrees(tensor, np.frombuffer(content, *layout))


@pytest.mark.parametrize("entries", [{}, {"length": 0}], ids=["absent", "zero"])
def test_without_a_length_the_size_comes_from_shape_and_type(entries, accept, tmp_path):
    write(tmp_path / "w.bin", VALUES.tobytes())
    (graph,) = accept(write(tmp_path / "net.onnx", holding(external("w", [5, 2], "w.bin", offset=8, **entries)))).graphs
    assert_tensor_agrees(graph.tensors[0], VALUES[2:12].reshape(5, 2))


def test_the_hugging_face_cache_where_model_and_data_are_links_into_blobs(accept, registry, tmp_path):
    repository = tmp_path / ".cache/hub/models--org--net"
    snapshot = repository / "snapshots" / ("a" * 40) / "onnx"
    save(mlp(), snapshot / "model.onnx", external="model.onnx_data")
    (repository / "blobs").mkdir()
    for file, blob in (("model.onnx", "1f3a"), ("model.onnx_data", "9c0d")):
        (snapshot / file).rename(repository / "blobs" / blob)
        (snapshot / file).symlink_to(f"../../../blobs/{blob}")
    version = accept(snapshot / "model.onnx")
    assert roles(version) == {"model.onnx": "graph", "model.onnx_data": "data"}
    assert_agrees(version.graphs[0], onnx.load(registry.pull(version.name).path))


def test_hard_links(accept, tmp_path):
    original = save(mlp(), tmp_path / "original/net.onnx", external="w.bin")
    (tmp_path / "linked").mkdir()
    for file in original.parent.iterdir():
        os.link(file, tmp_path / "linked" / file.name)
    assert_agrees(accept(tmp_path / "linked/net.onnx").graphs[0], mlp())


@pytest.mark.parametrize(("embed_mode", "more"), [(0, {"npu/ctx.bin": "data"}), (1, {}), (None, {})])
def test_a_compiled_context_is_a_file_of_the_version_unless_embedded(embed_mode, more, accept, tmp_path):
    write(tmp_path / "npu/ctx.bin", b"compiled")
    attributes = {"embed_mode": embed_mode, "ep_cache_context": "npu/ctx.bin"}
    node = helper.make_node("EPContext", ["x"], ["z"], domain="com.microsoft", **attributes)
    version = accept(write(tmp_path / "net.onnx", holding(nodes=[node], domains={"com.microsoft": 1})))
    assert roles(version) == {"net.onnx": "graph", **more}
