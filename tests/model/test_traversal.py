import pytest
from onnx import AttributeProto, ModelProto, NodeProto, TensorProto

from tests.model.building import gather_bytes, holding

ATTRIBUTE_TYPES = {"t": "TENSOR", "g": "GRAPH"}


def routes(message=ModelProto.DESCRIPTOR, taken=()):
    """Yields every chain of fields from a model to a tensor, with graphs nested up to three deep."""
    if message is TensorProto.DESCRIPTOR:
        yield taken
    elif sum(field.containing_type is message for field in taken) < 3:
        for field in message.fields:
            # Types nest without end and hold no tensor, which the last test checks.
            if field.message_type and field.message_type.name != "TypeProto":
                yield from routes(field.message_type, (*taken, field))


def planted(route, size, op_type, with_types):
    model = message = holding()
    for field in route:
        if isinstance(message, NodeProto):
            message.op_type = op_type
            message.output.append("out")
        if isinstance(message, AttributeProto) and with_types:
            message.type = AttributeProto.AttributeType.Value(ATTRIBUTE_TYPES.get(field.name, field.name.upper()))
        child = getattr(message, field.name)
        if field.message_type is TensorProto.DESCRIPTOR and field.name in ("values", "indices"):
            for part in (message.values, message.indices):
                part.CopyFrom(TensorProto(data_type=TensorProto.UINT8, dims=[0]))
        message = child.add() if hasattr(child, "add") else child
    message.CopyFrom(TensorProto(data_type=TensorProto.UINT8, dims=[size], raw_data=b"\7" * size))
    return model


@pytest.mark.parametrize(
    ("size", "op_type", "with_types"), [(3, "Custom", True), (3, "Custom", False), (70_000, "Constant", True)]
)
def test_a_tensor_is_found_in_every_place_that_the_descriptors_allow(size, op_type, with_types):
    every, missed = list(routes()), []
    assert len(every) > 200
    for route in every:
        (model,) = gather_bytes(planted(route, size, op_type, with_types).SerializeToString()).models
        tensors = [(b"".join(tensor.blocks()), bool(tensor.location)) for tensor in model.stored() if tensor.elements]
        if tensors != [(b"\7" * size, size > 3)]:
            missed.append(".".join(field.name for field in route))
    assert missed == []


def test_types_hold_no_tensors():
    reached = [AttributeProto.DESCRIPTOR.fields_by_name["tp"].message_type]
    for message in reached:
        reached += {field.message_type for field in message.fields if field.message_type} - {*reached}
    assert len(reached) > 5 and TensorProto.DESCRIPTOR not in reached
