"""Building blocks for made-up models."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import ModelProto, TensorProto, helper, numpy_helper


def weights(
    count: int, width: int, *, seed: int = 0, dtype: Any = np.float32, scale: float = 0.02
) -> list[TensorProto]:
    random = np.random.default_rng(seed)
    return [
        numpy_helper.from_array((random.standard_normal((width, width), np.float32) * scale).astype(dtype), f"w{index}")
        for index in range(count)
    ]


def chain(tensors: list[TensorProto]) -> ModelProto:
    """A MatMul and a Relu for each square weight."""
    nodes = []
    for index, tensor in enumerate(tensors):
        nodes.append(helper.make_node("MatMul", [f"h{index}", tensor.name], [f"m{index}"], f"/layer.{index}/MatMul"))
        nodes.append(helper.make_node("Relu", [f"m{index}"], [f"h{index + 1}"], f"/layer.{index}/Relu"))
    first, last = (
        helper.make_tensor_value_info(f"h{index}", tensors[0].data_type, ["batch", tensors[0].dims[0]])
        for index in (0, len(tensors))
    )
    graph = helper.make_graph(nodes, "chain", [first], [last], tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def deep(tensors: list[TensorProto], *, inserted: bool = False) -> ModelProto:
    """Five nodes for each square weight. With `inserted`, one more in the middle."""
    model, nodes = chain(tensors), []
    for index, tensor in enumerate(tensors):
        source = f"h{index}"
        if inserted and index == len(tensors) // 2:
            nodes.append(helper.make_node("Abs", [source], [source := "inserted"], "inserted"))
        steps = [
            ("MatMul", [source, tensor.name], f"m{index}"),
            ("LeakyRelu", [f"m{index}"], f"r{index}"),
            ("Sigmoid", [f"r{index}"], f"s{index}"),
            ("Mul", [f"r{index}", f"s{index}"], f"g{index}"),
            ("Add", [f"g{index}", source], f"h{index + 1}"),
        ]
        nodes += [helper.make_node(op, inputs, [output], f"/layer.{index}/{op}") for op, inputs, output in steps]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    return model


def look_alikes(size: int, length: int, *, edited: bool) -> ModelProto:
    """Identical branches of `length` nodes, summed. Edited, it has other names and ten nodes changed or added."""
    nodes, ends, prefix = [], [], "new" if edited else "old"
    for index in range(size):
        source, name = "x" if index % length == 0 else f"{prefix}{index - 1}", f"{prefix}{index}"
        tenth, position = divmod(index, size // 10)
        edit_here = edited and position == 102
        if edit_here and tenth % 2 == 0:
            nodes.append(helper.make_node("Abs", [source], [source := f"inserted{index}"]))
        nodes.append(
            helper.make_node("LeakyRelu", [source], [name], alpha=0.5 if edit_here and tenth % 2 == 1 else 0.1)
        )
        if index % length == length - 1:
            ends.append(name)
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1]) for name in "xy")
    graph = helper.make_graph([*nodes, helper.make_node("Sum", ends, ["y"])], "look-alikes", [x], [y])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def write(model: ModelProto, folder: Path) -> None:
    onnx.save(model, folder / "model.onnx")
