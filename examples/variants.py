"""Writes the demo's other forms of a model: quantised copies, and a TFLite copy. It needs onnxruntime."""

import logging
from collections.abc import Sequence
from pathlib import Path

import flatbuffers
import numpy as np
import onnx
from models import Builder
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import quantize_dynamic

_FULLY_CONNECTED = 9


def tflite_dense(weight: np.ndarray, bias: np.ndarray) -> bytes:
    """The TFLite model of `features @ weight + bias`. A converter would need TensorFlow."""
    builder = flatbuffers.Builder()

    def table(offsets: dict[int, int], numbers: dict[int, int] | None = None) -> int:
        """The keys are the fields' positions in TFLite's schema."""
        builder.StartObject(5)
        for slot, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
        for slot, number in (numbers or {}).items():
            builder.PrependInt32Slot(slot, number, 0)
        return builder.EndObject()

    def tables(*offsets: int) -> int:
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    def integers(*values: int) -> int:
        return builder.CreateNumpyVector(np.array(values, np.int32))

    def tensor(name: str, shape: Sequence[int], buffer: int = 0) -> int:
        return table({0: integers(*shape), 3: builder.CreateString(name)}, {2: buffer})

    rows, columns = weight.shape
    buffers = tables(table({}), *(table({0: builder.CreateByteVector(data.tobytes())}) for data in (weight.T, bias)))
    tensors = tables(
        tensor("features", [1, rows]),
        tensor("head.weight", [columns, rows], buffer=1),
        tensor("head.bias", [columns], buffer=2),
        tensor("logits", [1, columns]),
    )
    operator = table({1: integers(0, 1, 2), 2: integers(3)})
    graph = table({0: tensors, 1: integers(0), 2: integers(3), 3: tables(operator)})
    code = table({}, {0: _FULLY_CONNECTED, 3: _FULLY_CONNECTED})
    builder.Finish(table({1: tables(code), 2: tables(graph), 4: buffers}, {0: 3}), b"TFL3")
    return bytes(builder.Output())


def write_variants(folder: Path) -> None:
    """Adds to the folder that `models.write_all` wrote."""
    (bundle := folder / "keywords").mkdir(exist_ok=True)
    net = Builder(3)
    net.dense("head", "features", 490, 12)
    features = helper.make_tensor_value_info("features", TensorProto.FLOAT, ["batch", 490])
    logits = helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", 12])
    onnx.save(net.model("A keyword spotter with random weights.", 17, features, logits), bundle / "model.onnx")
    (bundle / "model.tflite").write_bytes(tflite_dense(*map(numpy_helper.to_array, net.weights)))
    logging.getLogger().setLevel(logging.ERROR)  # the quantiser advises steps that models this small do not need
    quantize_dynamic(bundle / "model.onnx", bundle / "model_int8.onnx")
    quantize_dynamic(folder / "encoder.onnx", folder / "encoder-int8.onnx", op_types_to_quantize=["MatMul"])
