"""What the readers of protobuf formats share: declaring messages, and parsing a file without its payloads."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple, TypeVar

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from registry.model.readers.description import Description
from registry.model.wire import Layout, Malformed, Payload, Skeleton, SplitField, Truncated, lift_payloads, sized_field

_T = TypeVar("_T")
_Field = descriptor_pb2.FieldDescriptorProto
_LABELS = 500_000_000  # the number of a field that is added to each format's tensor, for the labels of its payloads


def declare(package: str, messages: Mapping[str, str], enums: Mapping[str, Mapping[str, int]]) -> dict[str, Any]:
    """Builds proto3 message classes. A message is its fields, as in `string name 1, repeated Dim dim 2, oneof ...`.

    A message is counted against the same limit as ONNX's message of that name. Payloads lie in `TensorProto`.
    """
    schema = descriptor_pb2.FileDescriptorProto(name=f"{package}.proto", package=package, syntax="proto3")
    for name, values in enums.items():
        enum = schema.enum_type.add(name=name)
        for value, code in values.items():
            enum.value.add(name=value, number=code)
    for name, fields in messages.items():
        message = schema.message_type.add(name=name)
        if name == "TensorProto":
            fields += f", repeated bytes payload_labels {_LABELS}"
        if "oneof " in fields:
            message.oneof_decl.add(name="value")
        for *label, kind, field_name, number in map(str.split, fields.split(",")):
            field = message.field.add(name=field_name, number=int(number))
            if kind in messages or kind in enums:
                field.type_name = f".{package}.{kind}"
                field.type = _Field.TYPE_MESSAGE if kind in messages else _Field.TYPE_ENUM
            else:
                field.type = getattr(_Field, f"TYPE_{kind.upper()}")
            field.label = _Field.LABEL_REPEATED if label == ["repeated"] else _Field.LABEL_OPTIONAL
            if label == ["oneof"]:
                field.oneof_index = 0
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    return {name: message_factory.GetMessageClass(pool.FindMessageTypeByName(f"{package}.{name}")) for name in messages}


class Parsed(NamedTuple):
    message: Any
    skeleton: Skeleton | None = None

    def payload(self, tensor: Any, field: str) -> Payload | None:
        """Returns where a field of a tensor lies, or None if the tensor still holds its values.

        Raises SplitField if the field is in several parts.
        """
        if not self.skeleton or not tensor.payload_labels:
            return None
        marker = self.skeleton.marker.encode()
        lifted = [
            self.skeleton.payloads[int(label.removeprefix(marker))]
            for label in tensor.payload_labels
            if label.startswith(marker)
        ]
        parts = [payload for payload in lifted if payload.field == field]
        if len(parts) > 1 or (parts and len(getattr(tensor, field))):
            raise SplitField
        return parts[0] if parts else None


def read_binary(
    description: Description,
    path: str,
    root: Any,
    fields: Collection[str],
    read: Callable[[Parsed], _T],
    *,
    lift_small: bool = False,
) -> _T:
    """Parses the graph or its partner as the message class `root`, and passes it to `read`.

    The payloads in these `fields` of its tensors stay in the file. If one is split, it starts again with them parsed.
    """
    used = description.budget.used.copy()
    try:
        return read(_parse(description, path, root, fields, lift_small))
    except SplitField:
        description.budget.used = used
        if path == description.path:
            description.proto.Clear()
        return read(_parse(description, path, root, (), lift_small))


def _parse(description: Description, path: str, root: Any, fields: Collection[str], lift_small: bool) -> Parsed:
    source = description.data_files.get(path, description.source)
    tensor = root.DESCRIPTOR.file.message_types_by_name["TensorProto"]
    subject = "it" if path == description.path else path
    layout = Layout(root.DESCRIPTOR, tensor, fields, lambda _, label: sized_field(_LABELS, label.encode()), lift_small)
    try:
        skeleton = lift_payloads(source, description.budget, layout)
        return Parsed(root.FromString(skeleton.data), skeleton)
    except Truncated as error:
        raise description.error(
            f"{subject} is truncated. It declares at least {error.declared:,} bytes and has {source.size:,}. "
            "Copy or download it again",
            "truncated",
        ) from None
    except (Malformed, DecodeError):
        raise description.error(f"{subject} is damaged, or is another kind of file. Export or copy it again") from None
