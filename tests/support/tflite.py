"""Builds TFLite models with the runtime's own schema classes."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from onnx import numpy_helper


def table(kind, /, **fields):
    result = getattr(schema, f"{kind}T")()
    assert fields.keys() <= vars(result).keys()
    vars(result).update(fields)
    return result


def quantised(scale, zero_point=0, axis=0):
    scale = np.atleast_1d(np.float32(scale))
    zero_point = np.broadcast_to(np.int64(zero_point), scale.shape).copy()
    return table("QuantizationParameters", scale=scale, zeroPoint=zero_point, quantizedDimension=axis)


class Builder:
    """Tensors and ops go into the latest subgraph."""

    def __init__(self):
        self.model = table(
            "Model", version=3, operatorCodes=[], subgraphs=[], buffers=[table("Buffer")], metadata=[], signatureDefs=[]
        )
        self.subgraph("main")

    def subgraph(self, name):
        self.graph = table("SubGraph", name=name, tensors=[], operators=[], inputs=[], outputs=[])
        self.model.subgraphs.append(self.graph)

    def buffer(self, data):
        self.model.buffers.append(table("Buffer", data=np.frombuffer(data, np.uint8)))
        return len(self.model.buffers) - 1

    def value(self, name, shape, dtype="float32", **fields):
        data_type = getattr(schema.TensorType, dtype.upper())
        self.graph.tensors.append(table("Tensor", name=name, shape=list(shape), type=data_type, **fields))
        return len(self.graph.tensors) - 1

    def input(self, *args, **fields):
        self.graph.inputs.append(self.value(*args, **fields))
        return self.graph.inputs[-1]

    def output(self, *args, **fields):
        self.graph.outputs.append(self.value(*args, **fields))
        return self.graph.outputs[-1]

    def weight(self, name, values, shape=None, **fields):
        buffer = self.buffer(numpy_helper.from_array(values).raw_data)
        return self.value(name, shape or values.shape, values.dtype.name, buffer=buffer, **fields)

    def op(self, name, inputs, outputs, options=None, version=1, **fields):
        code = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        self.model.operatorCodes.append(
            table(
                "OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127), customCode=name, version=version
            )
        )
        if options:
            kind = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
            fields |= {"builtinOptions": options, "builtinOptionsType": kind}
        index = len(self.model.operatorCodes) - 1
        self.graph.operators.append(table("Operator", opcodeIndex=index, inputs=inputs, outputs=outputs, **fields))

    def signature(self, key):
        inputs, outputs = (
            [table("TensorMap", name=f"{prefix}{slot}", tensorIndex=index) for slot, index in enumerate(indices)]
            for prefix, indices in (("in", self.graph.inputs), ("out", self.graph.outputs))
        )
        index = len(self.model.subgraphs) - 1
        self.model.signatureDefs.append(
            table("SignatureDef", signatureKey=key, inputs=inputs, outputs=outputs, subgraphIndex=index)
        )

    def save(self, path, *, past_the_end=False):
        """With `past_the_end`, the buffers follow the flatbuffer, as in a model of over 2 GB."""
        tail = b""
        if past_the_end:
            moved = [(buffer, buffer.data.tobytes()) for buffer in self.model.buffers[1:]]
            for buffer, data in moved:
                buffer.data, buffer.offset, buffer.size = None, 1, len(data)
            start = len(self._flatbuffer())
            for buffer, data in moved:
                tail += bytes(-(start + len(tail)) % 16)
                buffer.offset = start + len(tail)
                tail += data
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self._flatbuffer() + tail)
        return path

    def _flatbuffer(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def dense(weights, quantization=None):
    """Returns the builder of y = relu(x @ weights.T)."""
    builder = Builder()
    x, y = builder.input("x", [1, weights.shape[1]]), builder.output("y", [1, weights.shape[0]])
    weight = builder.weight("w", weights, quantization=quantization)
    builder.op("FULLY_CONNECTED", [x, weight, -1], [y], table("FullyConnectedOptions", fusedActivationFunction=1))
    return builder


def small_model(folder, weights):
    """Writes `model.tflite`, which has one weight: `weights`, as a float32 matrix with a row for each output."""
    weights = np.atleast_2d(np.asarray(weights, np.float32))
    return dense(weights.reshape(len(weights), -1)).save(folder / "model.tflite")
