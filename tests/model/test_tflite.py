"""The TFLite reader, against NumPy and TFLite's own runtime."""

import json
import random
import runpy
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from onnx import helper

from registry.model.describe import describe
from registry.model.open_model import open_model
from registry.model.tensor_stats import TensorStats
from registry.reader.disk import MemoryFile
from registry.records import limits
from registry.records.errors import BadModel, RegistryError, TooLarge
from tests.support.tflite import Builder, dense, quantised, small_model, table

WEIGHTS = np.random.default_rng(0).normal(size=(6, 16)).astype(np.float32)


def opened(data):
    return open_model("model.tflite", MemoryFile(data), lambda _: None)


def graph_of(path):
    return describe(opened(path.read_bytes()), TensorStats())


def runtime(path):
    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(str(path), experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    return interpreter


def output_of(path):
    interpreter = runtime(path)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def assert_statistics(tensor, values):
    values = values.astype(np.float64)
    assert (tensor.elements, tensor.min, tensor.max) == (values.size, values.min(), values.max())
    assert (tensor.mean, tensor.std) == pytest.approx((values.mean(), values.std()), abs=1e-5)
    assert tensor.zeros == (values == 0).sum()


def converting(op, values, **fields):
    builder = Builder()
    weight = builder.weight("w", values, **fields)
    builder.op(op, [weight], [builder.output("y", builder.graph.tensors[weight].shape)])
    return builder


def sparse(segments=(0, 2, 2, 3), indices=(0, 3, 1)):
    compressed = table(
        "DimensionMetadata",
        format=1,
        arraySegmentsType=1,
        arraySegments=table("Int32Vector", values=list(segments)),
        arrayIndicesType=3,
        arrayIndices=table("Uint8Vector", values=list(indices)),
    )
    dimensions = [table("DimensionMetadata", denseSize=3), compressed]
    sparsity = table("SparsityParameters", traversalOrder=[0, 1], dimMetadata=dimensions)
    return converting("DENSIFY", np.float32([1, -2, 4]), shape=[3, 4], sparsity=sparsity)


def branching():
    """Two signatures. The first has an IF, whose branches share a weight with the second."""
    builder = Builder()
    buffer = builder.buffer(WEIGHTS.tobytes())
    inputs = [builder.input("flag", [1], "bool"), builder.input("x", WEIGHTS.shape, shapeSignature=[-1, 16])]
    options = table("IfOptions", thenSubgraphIndex=1, elseSubgraphIndex=2)
    builder.op("IF", inputs, [builder.output("y", WEIGHTS.shape)], options)
    builder.signature("choose")
    for op, prefix in ("ADD", ""), ("MUL", ""), ("SUB", "other_"):
        builder.subgraph(op.lower())
        inputs = [builder.input(f"{prefix}x", WEIGHTS.shape), builder.value("w", WEIGHTS.shape, buffer=buffer)]
        builder.op(op, inputs, [builder.output(f"{prefix}y", WEIGHTS.shape)])
    builder.signature("other")
    return builder


def integer_model(scale=0.5, zero_point=0, weight_scale=0.25, prefix=""):
    """All its activations have the same scale, unless `scale` changes one."""
    builder = Builder()
    x = builder.input("x", [1, 16], "int8", quantization=quantised(0.5))
    hidden = builder.value(f"{prefix}hidden", [1, 6], "int8", quantization=quantised(scale, zero_point))
    weight = builder.weight(f"{prefix}w", np.int8(WEIGHTS * 30), quantization=quantised([weight_scale] * 6))
    builder.op("FULLY_CONNECTED", [x, weight, -1], [hidden])
    builder.op("QUANTIZE", [hidden], [builder.output("y", [1, 6], "int8", quantization=quantised(0.5, 3))])
    return builder


def with_custom_op(options=b"\x01\xff"):
    builder = dense(WEIGHTS)
    text = builder.buffer(np.int32([2, 16, 17, 20]).tobytes() + b"abcd")
    words = builder.value("words", [2], "string", buffer=text)
    builder.op("Lookup", [1, words], [builder.output("z", [1])], version=2, customOptions=list(options))
    for name, data in ("min_runtime_version", b"1.5.0\0\0"), ("binary", b"\x01\xff"):
        builder.model.metadata.append(table("Metadata", name=name, buffer=builder.buffer(data)))
    return builder


@pytest.mark.parametrize("past_the_end", [False, True])
def test_a_model_is_what_its_runtime_reads(tmp_path, past_the_end):
    path = dense(WEIGHTS).save(tmp_path / "m.tflite", past_the_end=past_the_end)
    graph, interpreter = graph_of(path), runtime(path)
    details = interpreter.get_input_details() + interpreter.get_output_details()
    assert [(value.name, value.dtype, value.shape) for value in graph.inputs + graph.outputs] == [
        (value["name"], value["dtype"].__name__, list(value["shape_signature"])) for value in details
    ]
    assert (graph.format, graph.opsets, graph.warnings) == ("tflite", {"tflite": 3}, [])
    assert [(op.domain, op.op_type) for op in graph.ops] == [("tflite", "FULLY_CONNECTED")]
    (tensor,) = graph.tensors
    assert_statistics(tensor, interpreter.get_tensor(2))
    assert path.read_bytes()[tensor.offset :][: tensor.bytes] == WEIGHTS.tobytes()


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, ml_dtypes.int4, np.float16])
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_a_diff_dequantises_as_the_runtime_does(tmp_path, registry, dtype, axis):
    values = np.clip(np.abs(WEIGHTS * 3) if dtype == np.uint8 else WEIGHTS * 3, -7, 7).astype(dtype)
    scale = 0.1 if axis is None else np.linspace(0.1, 2, WEIGHTS.shape[axis])
    quantization = None if dtype == np.float16 else quantised(scale, 2 * (dtype in (np.int8, np.uint8)), axis or 0)
    if dtype == np.int16 and axis is not None:  # the runtime has no kernel for this
        expected = values * np.expand_dims(np.float32(scale), 1 - axis)
    else:
        expected = output_of(converting("DEQUANTIZE", values, quantization=quantization).save(tmp_path / "q.tflite"))
    new = dense(values, quantization).save(tmp_path / "new.tflite")
    graph = graph_of(new)
    assert_statistics(graph.tensors[0], values)
    assert (graph.weights.tensors, graph.weights.parameters) == (1, values.size)
    assert ("quantization" in graph.traits) == bool(quantization)
    (change,) = registry.diff(small_model(tmp_path, expected), new).graphs[0].tensors.changed
    assert change.max_abs == pytest.approx(0, abs=1e-6)


def test_blocks_have_their_scales_in_a_tensor(tmp_path, registry):
    values, scales = np.int8(WEIGHTS * 30), np.arange(1, 13, dtype=np.float16).reshape(6, 2)
    details = table("BlockwiseQuantization", scales=3, zeroPoints=-1, blockSize=8)
    builder = dense(values, table("QuantizationParameters", detailsType=2, details=details))
    assert builder.weight("scales", scales) == 3
    old = small_model(tmp_path, values * np.float32(scales).repeat(8, 1))
    tensors = registry.diff(old, builder.save(tmp_path / "new.tflite")).graphs[0].tensors
    assert tensors.parameters == {"identical": values.size}


@pytest.mark.parametrize("prefix", ["", "renamed_"])
def test_a_changed_activation_scale_shows_in_a_diff(tmp_path, registry, prefix):
    old, new = integer_model().save(tmp_path / "a.tflite"), integer_model(2, prefix=prefix).save(tmp_path / "b.tflite")
    runtime(new)
    diff = registry.diff(old, new)
    tensors = diff.graphs[0].tensors
    assert [(change.new, change.role, change.factor) for change in tensors.changed] == [
        (f"{prefix}hidden.scale", "activation-scale", 4)
    ]
    assert diff.changes == ["metadata"] * bool(prefix) + ["weights"]
    assert tensors.added == tensors.removed == []
    assert tensors.parameters == {"identical": WEIGHTS.size}


def test_the_index_sees_a_zero_point_that_took_the_value_of_another(tmp_path):
    old, new = (graph_of(integer_model(zero_point=zero).save(tmp_path / "m.tflite")).fingerprint for zero in (0, 3))
    assert old.structure == new.structure and old.computation != new.computation


def test_a_changed_weight_scale_changes_the_weight(tmp_path, registry):
    old, new = integer_model().save(tmp_path / "a.tflite"), integer_model(weight_scale=0.3).save(tmp_path / "b.tflite")
    tensors = registry.diff(old, new).graphs[0].tensors
    assert [change.role for change in tensors.changed] == ["weight", "weight-scale"]
    assert tensors.changed[0].relative_l2 == pytest.approx(0.2)
    assert tensors.parameters == {"moved": WEIGHTS.size}


def test_a_sparse_tensor_has_its_dense_shape_and_its_stored_values(tmp_path):
    path = sparse().save(tmp_path / "m.tflite")
    (tensor,), values = graph_of(path).tensors, output_of(path)
    assert (tensor.kind, tensor.shape) == ("sparse", list(values.shape))
    assert_statistics(tensor, values[values != 0])
    for moved in sparse(segments=(0, 1, 2, 3)), sparse(indices=(0, 2, 1)):
        assert graph_of(moved.save(path)).tensors[0].digest != tensor.digest


def test_subgraphs_and_signatures(tmp_path):
    path = branching().save(tmp_path / "m.tflite")
    graph = graph_of(path)
    assert {op.op_type: op.count for op in graph.ops} == {"IF": 1, "ADD": 1, "MUL": 1, "SUB": 1}
    assert [(value.name, value.type) for value in graph.inputs] == [
        ("flag", "bool[1]"),
        ("x", "float32[?,16]"),
        ("other_x", "float32[6,16]"),
    ]
    assert runtime(path).get_signature_list()["other"] == {"inputs": ["in0"], "outputs": ["out0"]}
    assert {entry.key: entry.value for entry in graph.header.metadata} == {
        "signature.choose": "in0=flag, in1=x -> out0=y",
        "signature.other": "in0=other_x -> out0=other_y",
    }
    assert (graph.weights.parameters, graph.warnings) == (WEIGHTS.size, [])
    assert "subgraphs" in graph.traits


def test_a_subgraph_that_calls_itself_counts_once(tmp_path):
    builder = branching()
    builder.model.subgraphs[0].operators[0].builtinOptions.thenSubgraphIndex = 0
    assert [op.count for op in graph_of(builder.save(tmp_path / "m.tflite")).ops] == [1, 1, 1, 1]


def test_options_custom_ops_strings_and_metadata(tmp_path):
    path = with_custom_op().save(tmp_path / "m.tflite")
    proto, graph = opened(path.read_bytes()).proto, graph_of(path)
    builtin, custom = (
        {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        for node in proto.graph.node
    )
    assert (builtin["fused_activation_function"], builtin["keep_num_dims"]) == (b"RELU", 0)
    assert (proto.graph.node[1].op_type, custom) == ("Lookup", {"op_version": 2, "custom_options": b"01ff"})
    assert proto.graph.initializer[1].string_data == [b"a", b"bcd"]
    assert graph.traits == ["custom-ops"]
    assert graph.header.metadata[0].value == "1.5.0"
    assert graph.header.metadata[1].value.startswith("2 bytes, digest ")


def test_what_no_figure_covers_is_said(tmp_path):
    builder = with_custom_op(bytes(1 << 16))
    builder.graph.tensors[2].buffer = 0
    builder.model.operatorCodes[0].builtinCode = 9999
    assert [notice.message for notice in graph_of(builder.save(tmp_path / "m.tflite")).warnings] == [
        "Ops that are not known here are listed by their number, as BUILTIN_n.",
        "No figure covers weights that a custom op may have in its options.",
        "The file does not hold the values of w.",
    ]


@pytest.mark.parametrize("past_the_end", [False, True])
def test_opening_reads_no_weights(tmp_path, past_the_end):
    lengths = []

    class Counted(MemoryFile):
        def read(self, offset, length):
            lengths.append(length)
            return super().read(offset, length)

    path = dense(np.ones((1024, 1024), np.float32)).save(tmp_path / "m.tflite", past_the_end=past_the_end)
    open_model("m.tflite", Counted(path.read_bytes()), lambda _: None)
    assert sum(lengths[1:]) < 1000  # the first read tells the format


def test_many_tables_take_few_reads_and_none_inside_a_large_weight(tmp_path):
    """On disk each read opens the file, and in a registry one inside a weight fetches a chunk of it."""
    builder, large, offsets = Builder(), np.full((1, 20_000), 0.3, np.float32), []
    x = builder.input("x", [1, 1])
    for index in range(500):
        weight = builder.weight(f"w{index}", large if index % 100 == 50 else np.float32([[index]]))
        builder.op("MUL", [x, weight], [x := builder.value(f"h{index}", [1, 1])])
    builder.graph.outputs.append(x)
    data = builder.save(tmp_path / "m.tflite").read_bytes()

    class Counted(MemoryFile):
        def read(self, offset, length):
            offsets.append(offset)
            return super().read(offset, length)

        def peek(self, offset):
            offsets.append(offset)
            return super().peek(offset)

    assert len(open_model("m.tflite", Counted(data), lambda _: None).tensors) == 500
    assert len(offsets) < 100
    assert not any(data[offset : offset + 8] in large.tobytes() for offset in offsets)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"buffer": 7}, "refers to buffer 7, and has only 2"),
        ({"shape": [6, 17]}, "96 bytes of data where it needs 102"),
        ({"shape": [-6, -16]}, "impossible shape"),
        ({"quantization": quantised([1, 2])}, "scales or zero points of 'w' do not fit"),
        ({"type": 5}, "strings of 'w' are damaged"),
    ],
)
def test_an_inconsistent_tensor_is_refused(tmp_path, fields, message):
    builder = dense(np.int8(WEIGHTS * 30))
    vars(builder.graph.tensors[2]).update(fields)
    with pytest.raises(BadModel, match=message):
        graph_of(builder.save(tmp_path / "m.tflite"))


@pytest.mark.parametrize("build", [sparse, branching, integer_model, with_custom_op])
def test_a_damaged_file_gets_only_our_errors(tmp_path, build):
    data = build().save(tmp_path / "m.tflite", past_the_end=True).read_bytes()
    for size in range(8, len(data), 11):
        with pytest.raises(BadModel, match="truncated"):
            opened(data[:size])
    rng, refused = random.Random(0), 0
    for _ in range(300):
        damaged = bytearray(data)
        for _ in range(rng.randint(1, 3)):
            damaged[rng.randrange(len(data))] = rng.choice([0, 1, 4, 255, rng.randrange(256)])
        try:
            describe(opened(bytes(damaged)), TensorStats())
        except RegistryError:
            refused += 1
    assert 0 < refused < 300


def test_a_long_name_counts_wherever_it_is_used(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "SKELETON_BYTES", 50_000)
    builder = Builder()
    builder.op("ADD_N", [builder.input("x" * 1000, [1])] * 100, [builder.output("y", [1])])
    with pytest.raises(TooLarge, match="without the weights"):
        graph_of(builder.save(tmp_path / "m.tflite"))


def test_the_table_of_ops_agrees_with_the_runtime():
    script = runpy.run_path(Path(__file__).parents[2] / "scripts/tflite_schema.py")
    ours, theirs = json.loads(script["TARGET"].read_text()), json.loads(json.dumps(script["schema"]()))
    assert ours["ops"].items() <= theirs["ops"].items()  # a newer runtime only adds to the schema
    for our_union, their_union in zip(ours["options"], theirs["options"], strict=True):
        assert all(row in their_union[number] for number, rows in our_union.items() for row in rows)


@pytest.mark.parametrize("side", ["registry", "remote"])
def test_versions_come_back_byte_for_byte(tmp_path, request, side):
    registry = request.getfixturevalue(side)
    weights = np.random.default_rng(1).normal(size=(256, 256)).astype(np.float32)
    paths = [small_model(tmp_path / str(factor), weights * factor) for factor in (1, 1.01)]
    for path in paths:
        registry.push(path, name="m")
    for number, path in enumerate(paths, 1):
        assert Path(registry.pull(f"m:{number}").path).read_bytes() == path.read_bytes()
    (change,) = registry.diff("m:1", "m:2").graphs[0].tensors.changed
    assert change.relative_l2 == pytest.approx(0.01, rel=1e-3)
