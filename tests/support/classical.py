"""Small classical models, as skl2onnx writes them."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

ML = "ai.onnx.ml"


def model_of(nodes, outputs, initializers=None, ml_opset=3):
    """`outputs` maps each name to its element type, or to a TypeProto."""
    values = [
        helper.make_tensor_value_info(name, kind, None) if isinstance(kind, int) else helper.make_value_info(name, kind)
        for name, kind in outputs.items()
    ]
    tensors = [numpy_helper.from_array(array, name) for name, array in (initializers or {}).items()]
    features = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", 4])
    opsets = [helper.make_opsetid(*opset) for opset in (("", 17), (ML, ml_opset), ("com.microsoft", 1))]
    graph = helper.make_graph(nodes, "main", [features], values, tensors)
    return helper.make_model(graph, opset_imports=opsets, ir_version=9)


def forest(seed=0, trees=20, *, as_tensor=False, **changes):
    """Stumps that each add a step of one feature. Feature 0 matters most."""
    random = np.random.default_rng(seed)
    features = np.arange(trees) % 4
    steps = (np.where(features == 0, 10, 0.1) + random.normal(0, 0.01, trees)) / trees
    attributes = {
        "n_targets": 1,
        "nodes_treeids": np.repeat(np.arange(trees), 3).tolist(),
        "nodes_nodeids": [0, 1, 2] * trees,
        "nodes_featureids": np.repeat(features, 3).tolist(),
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"] * trees,
        "nodes_truenodeids": [1, 0, 0] * trees,
        "nodes_falsenodeids": [2, 0, 0] * trees,
        "nodes_values": np.outer(random.normal(0.3, 0.01, trees), [1, 0, 0]).ravel().tolist(),
        "target_treeids": np.repeat(np.arange(trees), 2).tolist(),
        "target_nodeids": [1, 2] * trees,
        "target_ids": [0, 0] * trees,
        "target_weights": np.outer(steps, [-1, 1]).ravel().tolist(),
    } | changes
    for name in ("nodes_values", "target_weights") if as_tensor else ():
        attributes[f"{name}_as_tensor"] = numpy_helper.from_array(np.array(attributes.pop(name), np.float32))
    node = helper.make_node("TreeEnsembleRegressor", ["x"], ["y"], "trees", domain=ML, **attributes)
    return model_of([node], {"y": TensorProto.FLOAT})


def renumbered_forest():
    return forest(nodes_featureids=np.repeat((np.arange(20) + 1) % 4, 3).tolist())
