"""Writes a few small example models into a folder: python examples/models.py FOLDER"""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper


class Builder:
    def __init__(self, seed: int, drift: float = 0) -> None:
        """Models with the same seed have the same weights, moved by `drift` as fine-tuning would."""
        self.random, self.noise, self.drift = np.random.default_rng(seed), np.random.default_rng(99), drift
        self.nodes: list[NodeProto] = []
        self.weights: list[TensorProto] = []

    def weight(self, name: str, *shape: int) -> str:
        values = self.random.normal(0, 0.05, shape) + self.noise.normal(0, 0.05 * self.drift, shape)
        self.weights.append(numpy_helper.from_array(values.astype(np.float32), name))
        return name

    def op(self, scope: str, op_type: str, *inputs: str, **attributes: int | list[int]) -> str:
        name = f"/{scope}/{op_type}"
        self.nodes.append(helper.make_node(op_type, inputs, [f"{name}_output"], name, None, None, None, **attributes))
        return f"{name}_output"

    def dense(self, scope: str, x: str, rows: int, columns: int) -> str:
        product = self.op(scope, "MatMul", x, self.weight(f"{scope}.weight", rows, columns))
        return self.op(scope, "Add", product, self.weight(f"{scope}.bias", columns))

    def model(
        self, doc: str, opset: int, graph_input: onnx.ValueInfoProto, graph_output: onnx.ValueInfoProto
    ) -> ModelProto:
        self.nodes[-1].output[0] = graph_output.name
        graph = helper.make_graph(self.nodes, "main", [graph_input], [graph_output], self.weights)
        opsets = [helper.make_opsetid("", opset)]
        ir = helper.find_min_ir_version_for(opsets)
        return helper.make_model(graph, opset_imports=opsets, ir_version=ir, producer_name="examples", doc_string=doc)


def classifier(*, drift: float = 0, batch: int | str = "batch", activation: str = "Relu") -> ModelProto:
    net, x, channels = Builder(1, drift), "image", 3
    for index, width in enumerate((32, 64, 128)):
        kernel = net.weight(f"conv{index}.weight", width, channels, 3, 3)
        x = net.op(f"block{index}", activation, net.op(f"block{index}", "Conv", x, kernel, pads=[1] * 4))
        x, channels = net.op(f"block{index}", "MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]), width
    net.dense("head", net.op("pool", "Flatten", net.op("pool", "GlobalAveragePool", x)), channels, 10)
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, [batch, 3, 32, 32])
    logits = helper.make_tensor_value_info("logits", TensorProto.FLOAT, [batch, 10])
    return net.model("An image classifier with random weights.", 13, image, logits)


def with_shuffled_classes(model: ModelProto) -> ModelProto:
    """What a wrong label order at export does. The graph and the signature stay as they were."""
    for tensor in model.graph.initializer:
        if tensor.name.startswith("head."):
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor)[..., ::-1], tensor.name))
    return model


def encoder() -> ModelProto:
    net = Builder(2)
    x = net.op("embed", "Gather", net.weight("embed.weight", 2000, 128), "input_ids")
    for scope in ("layer.0", "layer.1"):
        query, key, value = (net.dense(f"{scope}.{part}", x, 128, 128) for part in "qkv")
        scores = net.op(f"{scope}.scores", "MatMul", query, net.op(scope, "Transpose", key, perm=[0, 2, 1]))
        mixed = net.op(f"{scope}.mix", "MatMul", net.op(scope, "Softmax", scores), value)
        x = net.op(scope, "Add", x, net.op(scope, "Gelu", mixed))
        x = net.op(scope, "LayerNormalization", x, net.weight(f"{scope}.norm.weight", 128))
    tokens = helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["batch", "tokens"])
    hidden = helper.make_tensor_value_info("hidden", TensorProto.FLOAT, ["batch", "tokens", 128])
    return net.model("A text encoder with random weights.", 20, tokens, hidden)


def write_all(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(classifier(), folder / "classifier.onnx")
    onnx.save(classifier(drift=0.02), folder / "classifier-tuned.onnx")
    onnx.save(classifier(drift=0.03, batch=1, activation="LeakyRelu"), folder / "classifier-fixed-batch.onnx")
    onnx.save(with_shuffled_classes(classifier(drift=0.02)), folder / "classifier-broken.onnx")
    onnx.save(encoder(), folder / "encoder.onnx")


if __name__ == "__main__":
    write_all(Path(sys.argv[1]))
