"""Models of unusual shapes. Each builder takes a scale, to show how costs grow."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnx import ModelProto, TensorProto, helper, numpy_helper

from benchmarks.graphs import chain, weights

_WIDTH = 1024


def _float16(scale: int) -> ModelProto:
    return chain(weights(12 * scale, _WIDTH, dtype=np.float16))


def _int8(scale: int) -> ModelProto:
    return chain(weights(24 * scale, _WIDTH, dtype=np.int8, scale=25))


def _int4(scale: int) -> ModelProto:
    tensors = weights(48 * scale, _WIDTH, dtype=np.int8, scale=2)
    for tensor in tensors:
        nibbles = np.frombuffer(tensor.raw_data, np.uint8) & 15
        tensor.data_type, tensor.raw_data = TensorProto.INT4, (nibbles[::2] | nibbles[1::2] << 4).tobytes()
    return chain(tensors)


def _typed(field: str, tensors: list[TensorProto]) -> ModelProto:
    for tensor in tensors:
        getattr(tensor, field).extend(numpy_helper.to_array(tensor).ravel().tolist())
        tensor.ClearField("raw_data")
    return chain(tensors)


def _constants(scale: int) -> ModelProto:
    model = chain(weights(6 * scale, _WIDTH))
    nodes = [helper.make_node("Constant", [], [tensor.name], value=tensor) for tensor in model.graph.initializer]
    nodes += model.graph.node
    model.graph.CopyFrom(helper.make_graph(nodes, "constants", model.graph.input, model.graph.output))
    return model


def _many_nodes(scale: int) -> ModelProto:
    model = chain(weights(1, 8) * (2500 * scale))
    del model.graph.initializer[1:]
    return model


def _trees(scale: int) -> ModelProto:
    count, random = 100_000 * scale, np.random.default_rng(0)
    numbers = {
        name: random.integers(0, 1000, count).tolist()
        for name in ("treeids", "nodeids", "featureids", "truenodeids", "falsenodeids")
    }
    attributes = {f"nodes_{name}": values for name, values in numbers.items()}
    attributes |= {"nodes_values": random.random(count).tolist(), "nodes_modes": ["BRANCH_LEQ"] * count}
    node = helper.make_node("TreeEnsembleRegressor", ["x"], ["y"], domain="ai.onnx.ml", n_targets=1, **attributes)
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", None]) for name in "xy")
    graph = helper.make_graph([node], "trees", [x], [y])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("ai.onnx.ml", 3)], ir_version=8)


BUILDERS: dict[str, Callable[[int], ModelProto]] = {
    "float16": _float16,
    "int8": _int8,
    "int4": _int4,
    "float_data": lambda scale: _typed("float_data", weights(6 * scale, _WIDTH)),
    "int32_data": lambda scale: _typed("int32_data", weights(3 * scale, _WIDTH, dtype=np.int8, scale=25)),
    "constants": _constants,
    "nodes": _many_nodes,
    "tensors": lambda scale: chain(weights(2000 * scale, 8)),
    "files": lambda scale: chain(weights(100 * scale, 160)),
    "trees": _trees,
}


def write_odd(kind: str, scale: int, folder: Path) -> None:
    """Writes the model, and a second version with one more attribute."""
    model = BUILDERS[kind](scale)
    for name in ("first", "second"):
        (folder / name).mkdir()
        copy = ModelProto.FromString(model.SerializeToString())
        onnx.save(
            copy, folder / name / "model.onnx", save_as_external_data=kind == "files", all_tensors_to_one_file=False
        )
        model.graph.node[-1].attribute.append(helper.make_attribute("changed", 1))
