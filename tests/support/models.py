"""Small models for tests. Their opset is pinned, since onnx's default runs ahead of onnxruntime."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

OPSET, IR = 17, 8


def value(name, shape, dtype=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, dtype, shape)


def make_model(nodes, inputs, outputs, initializers=(), *, opset=OPSET, ir=IR, domains=None, **fields):
    opsets = [helper.make_opsetid(domain, version) for domain, version in {"": opset, **(domains or {})}.items()]
    graph = helper.make_graph(nodes, "test", inputs, outputs, list(initializers))
    return helper.make_model(graph, opset_imports=opsets, ir_version=ir, **fields)


def weight(name, shape, seed=0, dtype=np.float32):
    return numpy_helper.from_array((np.random.default_rng(seed).standard_normal(shape) * 0.05).astype(dtype), name)


def mlp(seed=0, *, width=160, layers=2, activation="Relu", batch="batch", **options):
    """At the default width each weight is 100 KiB: large enough to be a chunk of its own."""
    nodes, weights, current = [], [], "x"
    for index in range(layers):
        weights += [weight(f"w{index}", (width, width), [seed, index]), weight(f"b{index}", (width,), [seed, index, 1])]
        following = "y" if index == layers - 1 else f"h{index}"
        nodes += [
            helper.make_node("MatMul", [current, f"w{index}"], [f"m{index}"], f"layer{index}/matmul"),
            helper.make_node("Add", [f"m{index}", f"b{index}"], [f"a{index}"], f"layer{index}/add"),
            helper.make_node(activation, [f"a{index}"], [following], f"layer{index}/activation"),
        ]
        current = following
    return make_model(nodes, [value("x", [batch, width])], [value("y", [batch, width])], weights, **options)


def conv(seed=0, **attributes):
    node = helper.make_node("Conv", ["image", "kernel"], ["features"], "conv", kernel_shape=[3, 3], **attributes)
    image, features = value("image", ["batch", 3, 8, 8]), value("features", ["batch", 4, None, None])
    return make_model([node], [image], [features], [weight("kernel", (4, 3, 3, 3), seed)])


def save(model, path, *, external=None):
    """`external` names the data file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if external:
        (path.parent / external).unlink(missing_ok=True)  # onnx would append to it
        copy = onnx.ModelProto.FromString(model.SerializeToString())
        onnx.save(copy, path, save_as_external_data=True, location=external)
    else:
        onnx.save(model, path)
    return path
