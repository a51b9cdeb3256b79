"""Fingerprints are stored, and `same-graph:` compares those of versions that different releases indexed."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node

from registry import Registry
from tests.support.models import save


def value(name):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, [2])


def tensor(name, start):
    return numpy_helper.from_array(np.arange(start, start + 2, dtype=np.float32), name)


def model_of(nodes, weights=(), functions=(), domains=()):
    graph = helper.make_graph(nodes, "g", [value("x")], [value("y")], list(weights))
    imports = [helper.make_opsetid("", 17), *(helper.make_opsetid(domain, 1) for domain in domains)]
    return helper.make_model(graph, opset_imports=imports, functions=list(functions), ir_version=8)


def plain():
    """Unsorted, with a Constant, each kind of attribute, omitted values, and slots that sort differently as text."""
    nodes = [
        make_node("Sum", ["a", "b", "x", "w", *["c"] * 8], ["y"]),
        make_node("Constant", [], ["k"], value=tensor("", 3)),
        make_node("LeakyRelu", ["x"], ["r"], alpha=0.25),
        make_node("LeakyRelu", ["r"], ["s"], alpha=0.5),
        make_node("Clip", ["s", "", "k"], ["t"]),
        make_node("Transpose", ["t"], ["u"], perm=[0]),
        make_node("Split", ["u"], ["a", "", "b"], axis=0),
        make_node("Einsum", ["x", "w"], ["c", ""], equation="i,i->i"),
    ]
    return model_of(nodes, [tensor("w", 1)])


def nested():
    def branch(op_type):
        return helper.make_graph([make_node(op_type, ["x", "w"], ["z"])], "b", [], [value("z")], [tensor("w", 5)])

    function = helper.make_function(
        "local", "Twice", ["p"], ["q"], [make_node("Add", ["p", "p"], ["q"])], [helper.make_opsetid("", 17)]
    )
    nodes = [
        make_node("If", ["undefined"], ["a"], then_branch=branch("Add"), else_branch=branch("Mul")),
        make_node("Twice", ["a"], ["y"], domain="local"),
    ]
    return model_of(nodes, functions=[function], domains=["local"])


def cyclic():
    return model_of([make_node("Add", ["x", "y"], ["a"]), make_node("Relu", ["a"], ["y"])])


def classical_without_weights():
    return model_of([make_node("Normalizer", ["x"], ["y"], domain="ai.onnx.ml", norm="L1")], domains=["ai.onnx.ml"])


def classical():
    node = make_node("Scaler", ["x"], ["y"], domain="ai.onnx.ml", offset=[1.0, 2.0], scale=[3.0, 4.0])
    return model_of([node], domains=["ai.onnx.ml"])


# The start of `structure`, `values` and `computation`, as release 0.2.0 computes them.
DIGESTS = {
    plain: ("d42588722be52a6c", "a7a838974aa92983", "7a35ea4603ab3145"),
    nested: ("b580d3bd34e8f81e", "91be213326530b22", "6c3238c7865ec1c6"),
    cyclic: ("05671eb2612a0a5e", "4f53cda18c2baa0c", "2d872db2e8a26647"),
    classical_without_weights: ("7a1afcbca7bce6b0", "4f53cda18c2baa0c", "2fcea79e8bb6ee2f"),
    # 0.2.0 took this op's weights for attributes, so this one dates from INDEXER 2, and `reindex` renews the old.
    classical: ("00e2e8052bbd1245", "a7a838974aa92983", "80f55d3dcb9aa756"),
}


@pytest.mark.parametrize("build", DIGESTS, ids=lambda build: build.__name__)
def test_fingerprints_are_those_that_registries_already_hold(build, tmp_path):
    fingerprint = Registry.inspect(save(build(), tmp_path / "model.onnx")).graphs[0].fingerprint
    assert (fingerprint.structure[:16], fingerprint.values[:16], fingerprint.computation[:16]) == DIGESTS[build]
