"""Counts the parts of a version's graphs, and refuses them once a count passes its limit.

Memory grows with the number of parts and not with their bytes: a node can be two bytes on disk and is kilobytes once
read. So parts are counted in their serialised form, before protobuf builds them.
"""

from collections import Counter
from functools import cache
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from registry.records import limits
from registry.records.errors import TooLarge
from registry.records.recipes import Bytes

MAX_DEPTH = 100  # protobuf's own limit on nesting
TYPED_FIELDS = ("float_data", "int32_data", "int64_data", "double_data", "uint64_data")
# Lists of plain values, which stay in protobuf's arrays. The limit on a graph's bytes bounds them.
_ONNX_LISTS = {"AttributeProto": ("floats", "ints", "strings"), "TensorProto": ("string_data", *TYPED_FIELDS)}

# The readers of other formats give their message types the same names.
_PART_OF_MESSAGE = {
    "NodeProto": limits.NODES,
    "TensorProto": limits.TENSORS,
    "AttributeProto": limits.ATTRIBUTES,
    "ValueInfoProto": limits.VALUE_INFOS,
    "GraphProto": limits.BODIES,
    "FunctionProto": limits.BODIES,
}


def is_value_list(field: Any) -> bool:
    """True for a list of plain values that may run to millions, and is not counted."""
    message = field.containing_type
    if message.file.package == "onnx":
        return field.name in _ONNX_LISTS.get(message.name, ())
    return message.name == "TensorProto" and field.is_repeated and not field.message_type


class Budget:
    """Counts the parts in a version's graphs. Limits are not `enforced` for a version that is already stored."""

    def __init__(self, *, enforced: bool = True) -> None:
        self.enforced = enforced
        self.used: Counter[limits.PartLimit] = Counter()

    def copy(self) -> "Budget":
        other = Budget(enforced=self.enforced)
        other.used = self.used.copy()
        return other

    def spend(self, limit: limits.PartLimit, count: int) -> None:
        self.used[limit] += count
        if self.enforced and self.used[limit] > limit.most:
            raise TooLarge(f"a version may have at most {limit.most:,} {limit.what}, and this one has more.")

    def count_message(self, message: Any) -> None:
        """Counts one message of the type that has this descriptor, without its content."""
        self.spend(_limit_of(message), 1)

    def count_fields(self, message: Any, data: Bytes, depth: int = 0) -> None:
        """Counts every part in `data`, a run of complete fields of this message type. Raises DecodeError."""
        if not self.enforced or not data or depth > MAX_DEPTH:  # protobuf refuses deeper nesting
            return
        shallow_type, counted = _shallow_types(message.file)[message]
        shallow = shallow_type.FromString(data)
        for field in counted:
            if entries := getattr(shallow, field.name):
                self.spend(field.limit, len(entries))
                if field.message:  # concatenated messages parse as a single message with all their fields
                    self.count_fields(field.message, b"".join(entries), depth + 1)


class _CountedField(NamedTuple):
    name: str
    limit: limits.PartLimit
    message: Any


def _message_types(schema: Any) -> list[Any]:
    """Returns the descriptor of each message type in a .proto file."""
    types = list(schema.message_types_by_name.values())
    for message in types:  # grows as nested types are discovered
        types += message.nested_types
    return types


def _limit_of(message: Any) -> limits.PartLimit:
    return _PART_OF_MESSAGE.get(message.name, limits.OTHER_PARTS)


@cache
def _shallow_types(original: Any) -> dict[Any, tuple[Any, list[_CountedField]]]:
    """Builds a shallow copy of each message type in a .proto file, and lists its fields that are counted.

    The copy leaves nested messages as bytes, and keeps only the last entry of a value list.
    """
    schema = descriptor_pb2.FileDescriptorProto(name="shallow.proto")
    counted: dict[Any, list[_CountedField]] = {}
    for message in _message_types(original):
        shallow, counted[message] = schema.message_type.add(name=message.full_name.replace(".", "_")), []
        for field in message.fields:
            if field.type in (field.TYPE_MESSAGE, field.TYPE_STRING):
                kind = field.TYPE_BYTES
            else:
                kind = field.TYPE_INT32 if field.enum_type else field.type
            shallow_field = shallow.field.add(name=field.name, number=field.number, type=kind)
            if child := field.message_type:
                counted[message].append(_CountedField(field.name, _limit_of(child), child))
            elif field.is_repeated and not is_value_list(field):
                limit = limits.CONNECTIONS if field.name in ("input", "output") else limits.OTHER_PARTS
                counted[message].append(_CountedField(field.name, limit, None))
            else:
                continue
            shallow_field.label = shallow_field.LABEL_REPEATED
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    return {
        message: (message_factory.GetMessageClass(pool.FindMessageTypeByName(shallow.name)), fields)
        for shallow, (message, fields) in zip(schema.message_type, counted.items(), strict=True)
    }
