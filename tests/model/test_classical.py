import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from registry.records.graph import Forest
from tests.model.building import metadata_of
from tests.model.oracle import assert_agrees
from tests.support.classical import ML, forest, model_of, renumbered_forest

VALUES = np.random.default_rng(0).normal(size=8).tolist()


def single(op, domain=ML, **attributes):
    return model_of([helper.make_node(op, ["x"], ["y"], domain=domain, **attributes)], {"y": TensorProto.FLOAT})


@pytest.mark.parametrize(
    ("model", "parameters"),
    [
        (forest(), 100),
        (forest(as_tensor=True), 100),
        (forest(trees=10_000, as_tensor=True), 50_000),
        (single("LinearRegressor", coefficients=VALUES, intercepts=[1.0, 2.0], targets=2), 10),
        (single("SVMRegressor", support_vectors=VALUES, coefficients=[1.0, -1.0], rho=[0.5], n_supports=2), 11),
        (single("Scaler", offset=VALUES[:4], scale=VALUES[4:]), 8),
        (single("Imputer", imputed_value_floats=VALUES[:4], replaced_value_float=np.nan), 4),
        (single("TfIdfVectorizer", "", weights=VALUES, pool_int64s=range(8)), 8),
        (single("Scaler", "acme", offset=VALUES), 0),
    ],
    ids=lambda value: None if isinstance(value, int) else value.graph.node[0].op_type,
)
def test_weights_in_attributes_agree_with_numpy(model, parameters):
    graph = metadata_of(model)
    assert_agrees(graph, model)
    assert graph.weights.parameters == parameters
    assert "nan" not in [notice.code for notice in graph.warnings]


def test_the_nans_that_end_sets_are_no_fault():
    model = single(
        "TreeEnsemble",
        tree_roots=[0],
        nodes_featureids=[0],
        leaf_targetids=[0, 0],
        nodes_splits=numpy_helper.from_array(np.zeros(1)),
        leaf_weights=numpy_helper.from_array(np.ones(2)),
        membership_values=numpy_helper.from_array(np.array([1, 2, np.nan])),
    )
    graph = metadata_of(model)
    assert (graph.forest, graph.weights.parameters) == (Forest(1, 3), 3)
    assert "nan" not in [notice.code for notice in graph.warnings]


def test_both_forms_of_an_attribute_are_the_same_model():
    assert metadata_of(forest()).fingerprint == metadata_of(forest(as_tensor=True)).fingerprint


def test_a_push_says_what_changed_in_a_forest(registry, name, cli):
    registry.push(forest(), name=name)
    assert registry.push(renumbered_forest(), name=name).summary == "same graph, the same weights in other places"
    assert registry.push(forest(1, 24), name=name).summary == "same graph, new weights"
    assert "24 trees, 72 nodes" in cli("show", f"{name}:3").stdout


def test_a_nan_leaf_is_found_and_fails_the_gate(registry, name):
    registry.push(forest(), name=name)
    registry.push(forest(target_weights=[np.nan] + [1.0] * 39), name=name)
    assert [hit.version for hit in registry.search(f"name:{name} has:nan params:100", all_versions=True)] == [2]
    assert registry.diff(f"{name}:1", f"{name}:2", fail_on="nan").failed_on == ["nan"]
