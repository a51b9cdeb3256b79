from unittest.mock import patch

import numpy as np
import onnx
import pytest
from google.protobuf.message import DecodeError
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import ModelProto, TensorProto, helper, numpy_helper

from registry.model import wire
from registry.model.open_model import full_proto
from registry.model.part_limits import Budget
from registry.reader.disk import MemoryFile
from registry.records.errors import BadModel
from tests.model.building import NUMERIC, any_bits, gather_bytes, holding, metadata_of, sized, typed, varint
from tests.model.oracle import assert_agrees
from tests.support.models import mlp, weight

UNKNOWN = [
    varint(900 << 3) + varint(-1),
    varint(901 << 3 | 1) + bytes(8),
    varint(902 << 3 | 5) + bytes(4),
    sized(903, b"\xff" * 50),
    # A group, holding what outside it would be a graph, an initializer or raw_data.
    varint(904 << 3 | 3) + b"".join(sized(number, b"\xff" * 50) for number in (7, 5, 9)) + varint(904 << 3 | 4),
]


@pytest.fixture
def small_payloads():
    """So that models of a few hundred bytes take every path of the walk."""
    with patch.object(wire, "PAYLOAD_MIN", 16):
        yield


@st.composite
def models(draw):
    def tensor(name):
        array = any_bits(draw(st.sampled_from(NUMERIC)), draw(st.integers(0, 60)), draw(st.integers(0, 9)))
        return typed(name, array) if draw(st.booleans()) else numpy_helper.from_array(array, name)

    def constant(name):
        return helper.make_node("Constant", [], [name], value=tensor(name))

    body = helper.make_graph([constant("inner")], "body", [], [], [tensor("nested")])
    function = helper.make_function("local", "F", [], ["f"], [constant("f")], [helper.make_opsetid("", 17)])
    nodes = [constant("c"), helper.make_node("Loop", [], [], body=body)]
    return holding(tensor("a"), tensor("b"), nodes=nodes, functions=[function], producer_name="a" * 20)


def scalar(field, entry):
    """Returns the entry's wire type and bytes."""
    if field.type in (field.TYPE_FLOAT, field.TYPE_DOUBLE):
        return (5, np.float32(entry).tobytes()) if field.type == field.TYPE_FLOAT else (1, np.float64(entry).tobytes())
    return 0, varint(entry)


def records(field, content, random):
    number, repeated = field.number, not (hasattr(content, "ListFields") or np.isscalar(content))
    if field.message_type:
        if repeated:
            return [sized(number, b"".join(scrambled(child, random))) for child in content]
        parts = scrambled(content, random)
        split = random.randint(0, len(parts))
        return [sized(number, b"".join(half)) for half in random.choice([[parts], [parts[:split], parts[split:]]])]
    if field.type in (field.TYPE_STRING, field.TYPE_BYTES):
        texts = content if repeated else [b"stale" * random.choice([1, 9]), content][random.randint(0, 1) :]
        return [sized(number, text.encode() if isinstance(text, str) else text) for text in texts]
    entries = [scalar(field, entry) for entry in (content if repeated else [content])]
    split, encoded = random.choice([0, random.randint(0, len(entries))]), []
    for run in filter(None, (entries[:split], entries[split:])):
        if repeated and random.random() < 0.7:
            encoded.append(sized(number, b"".join(data for _, data in run)))
        else:
            encoded += [varint(number << 3 | kind) + data for kind, data in run]
    return encoded


def scrambled(message, random):
    """Another encoding of the same message: fields shuffled, split, overridden and mixed with unknown ones."""
    queues = [records(field, content, random) for field, content in message.ListFields()]
    queues.append(random.sample(UNKNOWN, random.choice([0, 0, 2])))
    turns = [queue for queue in queues for _ in queue]
    random.shuffle(turns)
    return [queue.pop(0) for queue in turns]


def without_offsets(graph):
    for tensor in graph.tensors:
        tensor.offset = None
    return graph


@pytest.mark.usefixtures("small_payloads")
@given(models(), st.randoms(use_true_random=True))
def test_any_encoding_of_a_model_gives_the_same_metadata(model, random):
    content = b"".join(scrambled(model, random))
    graph = metadata_of(content)
    assert_agrees(graph, onnx.load_from_string(content))
    assert without_offsets(graph) == without_offsets(metadata_of(model))


@pytest.mark.usefixtures("small_payloads")
@given(models(), st.randoms(use_true_random=True))
def test_the_whole_proto_is_what_onnx_loads(model, random):
    content = b"".join(scrambled(model, random))
    whole = full_proto(gather_bytes(content).models[0])
    whole.DiscardUnknownFields()
    assert whole.SerializeToString() == model.SerializeToString()


@pytest.mark.usefixtures("small_payloads")
@settings(max_examples=8)
@given(models())
def test_a_file_cut_at_any_byte_is_refused_unless_protobuf_sees_a_whole_model(model):
    content = model.SerializeToString()
    for size in range(1, len(content)):
        try:
            loaded = ModelProto.FromString(content[:size])
        except DecodeError:
            loaded = None
        if loaded and loaded.HasField("graph"):
            warned = "no-opset" in [notice.code for notice in metadata_of(content[:size]).warnings]
            assert warned == (not loaded.opset_import)
        else:
            with pytest.raises(BadModel, match="truncated") as refusal:
                metadata_of(content[:size])
            assert refusal.value.code == ("no-graph" if loaded else "truncated")


@pytest.mark.usefixtures("small_payloads")
@settings(max_examples=30)
@given(models(), st.randoms(use_true_random=True))
def test_a_damaged_byte_gives_a_refusal_or_a_model_that_protobuf_reads_too(model, random):
    for _ in range(20):
        content = bytearray(model.SerializeToString())
        content[random.randrange(len(content))] = random.randrange(256)
        try:
            graph = metadata_of(bytes(content))
        except BadModel as refusal:
            assert "model.onnx" in refusal.message
        else:
            assert graph.header.ir_version == ModelProto.FromString(bytes(content)).ir_version


def test_large_payloads_are_located_and_left_out_of_the_skeleton():
    model = holding(weight("raw", 20_000), typed("floats", np.ones(20_000, np.float32)), weight("small", 100))
    content = model.SerializeToString()
    skeleton = wire.lift_payloads(MemoryFile(content), Budget(), wire.onnx_layout(typed=True))
    assert [(field, content[offset : offset + length]) for field, offset, length in skeleton.payloads] == [
        ("raw_data", model.graph.initializer[0].raw_data),
        ("float_data", np.ones(20_000, "<f4").tobytes()),
    ]
    assert len(skeleton.data) < 1000


def test_graphs_nested_deeper_than_protobuf_allows_are_refused():
    graph = sized(5, weight("w", 20_000).SerializeToString())
    for _ in range(400):
        graph = sized(1, sized(5, sized(6, graph)))
    with pytest.raises(BadModel, match="damaged"):
        metadata_of(mlp().SerializeToString() + sized(7, graph))


def test_raw_data_wins_over_a_large_typed_field():
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[20_000], float_data=[1] * 20_000)
    tensor.raw_data = weight("w", 20_000).raw_data
    assert_agrees(metadata_of(holding(tensor)), holding(tensor))
