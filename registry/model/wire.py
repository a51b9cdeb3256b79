"""Lifts large tensor payloads out of a serialised model without reading them.

The walk goes only into fields large enough to hold a payload. What is left, the skeleton, is a valid message
for protobuf's own parser, with a marker where each payload was.
"""

import os
from collections.abc import Callable, Collection
from functools import cache
from typing import Any, NamedTuple

from onnx import ModelProto, TensorProto

from registry.model.part_limits import MAX_DEPTH, Budget, is_value_list
from registry.model.part_limits import TYPED_FIELDS as TYPED_FIELDS
from registry.records.errors import TooLarge
from registry.records.limits import MIB, PAYLOAD_MIN, SKELETON_BYTES
from registry.records.recipes import Bytes
from registry.records.sources import Source

_VARINT, _FIXED64, _SIZED, _GROUP_START, _GROUP_END, _FIXED32 = range(6)
_MAX_UNKNOWN_FIELDS = 100_000
_COUNTED_AT_ONCE = MIB
_SHORT_TAGS = frozenset(number << 3 | _SIZED for number in range(1, 16))  # those that take one byte


@cache
def _nested_and_lists(message: Any) -> tuple[dict[int, Any], set[int]]:
    """Returns the types of a message's nested messages by field number, and the numbers of its value lists.

    A list that is written an entry at a time runs to millions, so the walk stops at the first and copies the rest.
    """
    nested = {field.number: field.message_type for field in message.fields if field.message_type}
    return nested, {field.number for field in message.fields if is_value_list(field)}


class Payload(NamedTuple):
    field: str
    offset: int
    length: int


class Skeleton(NamedTuple):
    data: bytes
    payloads: list[Payload]
    marker: str
    """A random string, so that no file can forge it. The marker plus a payload's index is that payload's label."""


class Layout(NamedTuple):
    """Where a protobuf format has its payloads. `model` and `tensor` are the descriptors of message types."""

    model: Any
    tensor: Any
    fields: Collection[str]
    """The tensor's fields to lift."""
    stand_in: Callable[[str, str], bytes]
    """Takes a field's name and a payload's label, and returns the serialised fields that replace the payload."""
    lift_small: bool = False


class Malformed(Exception):
    pass


class SplitField(Exception):
    """A field is in several parts, which only protobuf's own parser can merge in the right order."""


class Truncated(Malformed):
    def __init__(self, declared: int) -> None:
        self.declared = declared


def varint(value: int) -> bytes:
    out = bytearray()
    while value > 0x7F:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*out, value])


def sized_field(number: int, content: Bytes) -> bytes:
    return b"".join((varint(number << 3 | _SIZED), varint(len(content)), content))


def _onnx_stand_in(field: str, label: str) -> bytes:
    """The label replaces `raw_data` or is the key of an `external_data` entry, so it merges as the payload would."""
    tensor = TensorProto()
    if field == "raw_data":
        tensor.raw_data = label.encode()
    else:
        tensor.external_data.add(key=label)
    return tensor.SerializeToString()


def onnx_layout(*, typed: bool) -> Layout:
    """If `typed` is false, only `raw_data` payloads are lifted."""
    fields = ("raw_data", *TYPED_FIELDS) if typed else ("raw_data",)
    return Layout(ModelProto.DESCRIPTOR, TensorProto.DESCRIPTOR, fields, _onnx_stand_in)


def lift_payloads(source: Source, budget: Budget, layout: Layout) -> Skeleton:
    """Returns the model's skeleton. Raises TooLarge as soon as the model has more parts than `budget` allows."""
    walk = _Walk(source, budget, layout)
    return Skeleton(walk.message(layout.model, 0, source.size, 0), walk.payloads, walk.marker)


class _Walk:
    def __init__(self, source: Source, budget: Budget, layout: Layout) -> None:
        self.source = source
        self.budget = budget
        self.layout = layout
        self.lifted = {layout.tensor.fields_by_name[name].number: name for name in layout.fields}
        self.smallest = 1 if layout.lift_small else PAYLOAD_MIN
        self.marker = os.urandom(12).hex()
        self.payloads: list[Payload] = []
        self.copied = 0
        self.window: Bytes = b""
        self.window_start = 0

    def message(self, message: Any, at: int, end: int, depth: int) -> bytes:
        if depth > MAX_DEPTH:
            raise Malformed
        children, lists = _nested_and_lists(message)
        parts: list[Bytes] = []
        copy_from, open_groups, unknown = at, 0, 0
        while at < end:
            if at - copy_from >= _COUNTED_AT_ONCE and not open_groups:
                parts.append(self._copy(message, copy_from, at))
                copy_from = at
            if depth and not lists and (at := self._skip_short(at, end)) == end:
                break
            field_start = at
            tag, at = self._varint(at)
            number, kind, length = tag >> 3, tag & 7, 0
            if kind == _SIZED:
                length, at = self._varint(at)
            elif kind == _VARINT:
                _, at = self._varint(at)
            elif kind in (_FIXED32, _FIXED64):
                length = 4 if kind == _FIXED32 else 8
            elif kind in (_GROUP_START, _GROUP_END):
                open_groups += 1 if kind == _GROUP_START else -1
            else:
                raise Malformed
            known = depth > 0 or number in message.fields_by_number
            if not known:
                unknown += 1
            if number == 0 or open_groups < 0 or unknown > _MAX_UNKNOWN_FIELDS:
                raise Malformed
            if at + length > end:
                raise Truncated(at + length) if depth == 0 and known and kind == _SIZED else Malformed
            replacement = None
            if length >= self.smallest and kind == _SIZED and not open_groups:
                if number in children:
                    self.budget.count_message(children[number])
                    replacement = sized_field(number, self.message(children[number], at, at + length, depth + 1))
                elif message is self.layout.tensor and number in self.lifted:
                    replacement = self._lift(Payload(self.lifted[number], at, length))
            at += length
            if replacement:
                parts += self._copy(message, copy_from, field_start), replacement
                copy_from = at
            elif number in lists:
                break
        return b"".join((*parts, self._copy(message, copy_from, end)))

    def _skip_short(self, at: int, end: int) -> int:
        """Skips a run of sized fields that are too short for a payload, as most nodes are. It stops at any oddity."""
        window, index, last = self.window, at - self.window_start, end - self.window_start
        stop = min(len(window) - 2, last, index + _COUNTED_AT_ONCE)
        while 0 <= index < stop and window[index] in _SHORT_TAGS:
            length, content = window[index + 1], index + 2
            if length >= 0x80:
                if (high := window[content]) >= 0x80:
                    break
                length, content = length & 0x7F | high << 7, content + 1
            if length >= self.smallest or content + length > last:
                break
            index = content + length
        return self.window_start + index

    def _lift(self, payload: Payload) -> bytes:
        self.payloads.append(payload)
        return self.layout.stand_in(payload.field, f"{self.marker}{len(self.payloads) - 1}")

    def _copy(self, message: Any, start: int, end: int) -> Bytes:
        self.copied += end - start
        if self.copied > SKELETON_BYTES:
            raise TooLarge(
                f"apart from its packed tensors it is over {SKELETON_BYTES // MIB} MiB, the limit for a graph. "
                "Save its weights as raw_data or external data."
            )
        data = self.source.read(start, end - start) if end > start else b""
        self.budget.count_fields(message, data)
        return data

    def _varint(self, at: int) -> tuple[int, int]:
        value = 0
        for shift in range(0, 70, 7):
            index = at - self.window_start
            if not 0 <= index < len(self.window):
                if at >= self.source.size:
                    raise Truncated(at + 1)
                self.window, self.window_start, index = self.source.peek(at), at, 0
            byte = self.window[index]
            at += 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value, at
        raise Malformed
