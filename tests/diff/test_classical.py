import numpy as np
from onnx import TensorProto, helper

from registry.report.diff import diff_report
from tests.support.classical import ML, forest, model_of, renumbered_forest


def test_a_retrained_forest_has_new_weights_and_the_same_graph(registry, cli):
    for model in (forest(), forest(1, 24)):
        registry.push(model, name="trees")
    assert registry.diff("trees:1", "trees:2").changes == ["weights"]
    assert "20 → 24 trees, 60 → 72 nodes" in cli("diff", "trees:1", "trees:2").stdout


def test_renumbered_features_are_a_change(registry, cli):
    for model in (forest(), renumbered_forest()):
        registry.push(model, name="trees")
    assert registry.diff("trees:1", "trees:2").changes == ["weights"]
    assert "trees has the same weights, but other nodes_featureids" in cli("diff", "trees:1", "trees:2").stdout


def test_infinite_threshold_is_no_fault_but_an_infinite_leaf_is(graph_diff):
    for name, count in (("nodes_values", 0), ("target_weights", 1)):
        new = forest()
        (attribute,) = (attribute for attribute in new.graph.node[0].attribute if attribute.name == name)
        attribute.floats[0] = float("inf")
        assert [change.new_infs for change in graph_diff(forest(), new).tensors.changed] == [count]


def test_another_pipeline_names_its_trees_and_pairs_no_weights_by_their_size_alone(diff):
    last = helper.make_node("Abs", ["p"], ["y"])
    linear = helper.make_node("LinearRegressor", ["x"], ["p"], domain=ML, coefficients=[*map(float, range(16))])
    trees = forest().graph.node[0]
    trees.input[0], trees.output[0] = "h", "p"
    rotation = {"pca": np.random.default_rng(0).standard_normal((4, 4), np.float32)}
    old = model_of([linear, last], {"y": TensorProto.FLOAT})
    new = model_of([helper.make_node("MatMul", ["x", "pca"], ["h"]), trees, last], {"y": TensorProto.FLOAT}, rotation)

    forward, backward = diff(old, new), diff(new, old)
    assert forward.graphs[0].tensors.parameters == {"added": 116}
    _, weights, graph = diff_report(forward).parts[0].sections
    assert weights.headline.startswith("Added 20 trees, 60 nodes.")
    assert graph.items[0].text == f"{ML}.LinearRegressor became (MatMul, {ML}.TreeEnsembleRegressor)"
    assert backward.graphs[0].tensors.parameters == {"added": 16}
    assert diff_report(backward).parts[0].sections[1].headline.startswith("Removed 20 trees, 60 nodes.")


def test_trees_are_not_hidden_behind_a_matrix_in_a_rewrite(graph_diff):
    trees = forest().graph.node[0]
    trees.input[0] = "h"
    nodes = [helper.make_node("Sub", ["x", "x"], ["c"]), helper.make_node("MatMul", ["c", "pca"], ["h"]), trees]
    old = model_of([helper.make_node("Abs", ["x"], ["y"])], {"y": TensorProto.FLOAT})
    new = model_of(nodes, {"y": TensorProto.FLOAT}, {"pca": np.eye(4, dtype=np.float32)})
    assert [rewrite.main_op for rewrite in graph_diff(old, new).nodes.rewrites] == [None]
