import pytest
from onnx import numpy_helper

from registry import NotFound
from tests.support.models import conv, mlp


def test_show_gives_the_header_signature_ops_and_weights(registry):
    registry.push(mlp(producer_name="pytorch", doc_string="A perceptron"), name="net")
    (graph,) = registry.show("net").graphs
    assert (graph.header.ir_version, graph.header.producer_name) == (8, "pytorch")
    assert (graph.header.doc_string, graph.opsets) == ("A perceptron", {"ai.onnx": 17})
    assert {(op.op_type, op.since_version, op.count) for op in graph.ops} == {
        ("MatMul", 13, 2),
        ("Add", 14, 2),
        ("Relu", 14, 2),
    }
    assert [(value.name, value.type, value.shape) for value in graph.inputs] == [
        ("x", "float32[batch,160]", ["batch", 160])
    ]
    assert (graph.weights.tensors, graph.weights.parameters) == (4, 2 * 161 * 160)
    assert not graph.tensors


def test_show_with_tensors_gives_their_statistics(registry):
    registry.push(mlp(), name="net")
    shown = {tensor.name: tensor for tensor in registry.show("net", tensors=True).graphs[0].tensors}
    for initializer in mlp().graph.initializer:
        values, tensor = numpy_helper.to_array(initializer).astype(float), shown[initializer.name]
        expected = (values.min(), values.max(), values.mean(), values.std())
        assert (tensor.min, tensor.max, tensor.mean, tensor.std) == pytest.approx(expected)


def test_pushed_version_has_the_graph_metadata_of_its_files_before_and_after_reindex(registry, bundle):
    registry.push(bundle, bundle=True, alias="production", tags={"team": "speech"}, message="multilingual")
    shown, inspected = registry.show("whisper", tensors=True), registry.inspect(bundle, tensors=True)
    assert (shown.digest, shown.files, shown.graphs) == (inspected.digest, inspected.files, inspected.graphs)
    assert registry.reindex().failed == []
    assert registry.show("whisper", tensors=True) == shown
    assert registry.search("multilingual op:Tanh").total == 1


def test_show_of_one_graph_leaves_out_the_others(registry, bundle):
    registry.push(bundle, bundle=True)
    assert [graph.path for graph in registry.show("whisper#decoder.onnx").graphs] == ["onnx/decoder.onnx"]


def test_reindex_covers_one_version_all_or_only_the_outdated(registry):
    for seed in (1, 2):
        registry.push(conv(seed), name="net")
    reports = registry.reindex("net:1"), registry.reindex(), registry.reindex(outdated=True)
    assert [report.reindexed for report in reports] == [1, 2, 0]


def test_empty_registry_lists_nothing(registry, refused):
    assert (registry.models(), registry.search().results, registry.ops().ops) == ([], [], [])
    with refused(NotFound, "no-such-model"):
        registry.versions("net")


def test_models_are_listed_by_name_and_versions_newest_first(registry):
    registry.push(conv(1), name="Zebra", alias="production")
    registry.push(conv(2), name="zebra")
    latest = registry.push(mlp(width=4), name="zebra")
    registry.push(conv(), name="ant")
    ant, zebra = registry.models()
    assert (ant.name, ant.latest, ant.versions, ant.aliases, ant.parameters) == ("ant", 1, 1, {}, 108)
    assert (zebra.latest, zebra.versions, zebra.aliases, zebra.size) == (3, 3, {"production": 1}, latest.bytes)
    assert [(hit.version, hit.aliases) for hit in registry.versions("ZEBRA")] == [(3, []), (2, []), (1, ["production"])]
    newest = registry.versions("zebra", limit=2)
    assert (newest.total, [hit.version for hit in newest]) == (3, [3, 2])
