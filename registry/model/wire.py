"""Lifts large tensor payloads out of a serialised model without reading them.

The walk goes only into fields large enough to hold a payload. What is left, the skeleton, is a valid ModelProto
for protobuf's own parser, with a marker where each payload was.
"""

import os
import re
from functools import cache
from typing import Any, NamedTuple

from onnx import AttributeProto, ModelProto, TensorProto

from registry.model.part_limits import MAX_DEPTH, VALUE_LISTS, Budget, message_types
from registry.model.part_limits import TYPED_FIELDS as TYPED_FIELDS
from registry.records.errors import TooLarge
from registry.records.limits import MIB, PAYLOAD_MIN, SKELETON_BYTES
from registry.records.recipes import Bytes
from registry.records.sources import Source

_VARINT, _FIXED64, _SIZED, _GROUP_START, _GROUP_END, _FIXED32 = range(6)
_MAX_UNKNOWN_FIELDS = 100_000
_COUNTED_AT_ONCE = MIB
_MANY_FIELDS = 1000  # with fewer fields, skipping the short ones saves less than compiling the pattern costs


def _field_numbers(message: Any, *names: str) -> dict[int, str]:
    return {message.DESCRIPTOR.fields_by_name[name].number: name for name in names}


_TENSOR, _MODEL = TensorProto.DESCRIPTOR.full_name, ModelProto.DESCRIPTOR.full_name
_PAYLOADS = _field_numbers(TensorProto, "raw_data", *TYPED_FIELDS)
# Lists written an entry at a time. They run to millions, so the walk stops at the first and copies the rest.
_LISTS = {
    message.DESCRIPTOR.full_name: _field_numbers(message, *VALUE_LISTS[message.DESCRIPTOR.name])
    for message in (AttributeProto, TensorProto)
}
# For each message type, the types of its nested messages by field number.
_CHILD_MESSAGES = {
    name: {field.number: field.message_type.full_name for field in message.fields if field.message_type}
    for name, message in message_types().items()
}


@cache
def _short_fields(shorter_than: int) -> re.Pattern[bytes]:
    """Matches a run of sized fields whose tag and length are a byte each, as most nodes are."""
    tags = re.escape(bytes(number << 3 | _SIZED for number in range(1, 16)))
    contents = b"|".join(b"\\x%02x.{%d}" % (length, length) for length in range(min(shorter_than, 0x80)))
    return re.compile(b"(?:[%b](?:%b))*+" % (tags, contents), re.DOTALL)


class Payload(NamedTuple):
    field: str
    offset: int
    length: int


class Skeleton(NamedTuple):
    data: bytes
    payloads: list[Payload]
    marker: str
    """A random string, so that no file can forge it. The marker plus a payload's index replaces `raw_data` or, for a
    typed field, is the key of an `external_data` entry. Either way protobuf merges it as it would the payload."""


class Malformed(Exception):
    pass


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


def lift_payloads(source: Source, budget: Budget, *, typed: bool = True) -> Skeleton:
    """Returns the model's skeleton. If `typed` is false, only `raw_data` payloads are lifted.

    Raises TooLarge as soon as the model has more parts than `budget` allows.
    """
    walk = _Walk(source, budget, typed)
    return Skeleton(walk.message(_MODEL, 0, source.size, 0), walk.payloads, walk.marker)


class _Walk:
    def __init__(self, source: Source, budget: Budget, typed: bool) -> None:
        self.source = source
        self.budget = budget
        self.typed = typed
        self.marker = os.urandom(12).hex()
        self.payloads: list[Payload] = []
        self.copied = 0
        self.window: Bytes = b""
        self.window_start = 0

    def message(self, name: str, at: int, end: int, depth: int) -> bytes:
        if depth > MAX_DEPTH:
            raise Malformed
        children, lists = _CHILD_MESSAGES[name], _LISTS.get(name, ())
        parts: list[Bytes] = []
        copy_from, open_groups, unknown, fields = at, 0, 0, 0
        while at < end:
            if at - copy_from >= _COUNTED_AT_ONCE and not open_groups:
                parts.append(self._copy(name, copy_from, at))
                copy_from = at
            fields += 1
            if fields > _MANY_FIELDS and depth and not lists and (at := self._skip_short(at, end)) == end:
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
            known = depth > 0 or number in ModelProto.DESCRIPTOR.fields_by_number
            if not known:
                unknown += 1
            if number == 0 or open_groups < 0 or unknown > _MAX_UNKNOWN_FIELDS:
                raise Malformed
            if at + length > end:
                raise Truncated(at + length) if depth == 0 and known and kind == _SIZED else Malformed
            replacement = None
            if length >= PAYLOAD_MIN and not open_groups:
                if number in children:
                    self.budget.count_message(children[number])
                    replacement = sized_field(number, self.message(children[number], at, at + length, depth + 1))
                elif name == _TENSOR and number in _PAYLOADS:
                    replacement = self._lift(Payload(_PAYLOADS[number], at, length))
            at += length
            if replacement:
                parts += self._copy(name, copy_from, field_start), replacement
                copy_from = at
            elif number in lists:
                break
        return b"".join((*parts, self._copy(name, copy_from, end)))

    def _skip_short(self, at: int, end: int) -> int:
        start = at - self.window_start
        if not 0 <= start < len(self.window):
            return at
        run = _short_fields(PAYLOAD_MIN).match(self.window, start, start + min(end - at, _COUNTED_AT_ONCE))
        assert run  # it may be empty
        return self.window_start + run.end()

    def _lift(self, payload: Payload) -> bytes | None:
        label, replacement = f"{self.marker}{len(self.payloads)}", TensorProto()
        if payload.field == "raw_data":
            replacement.raw_data = label.encode()
        elif self.typed:
            replacement.external_data.add(key=label)
        else:
            return None
        self.payloads.append(payload)
        return replacement.SerializeToString()

    def _copy(self, name: str, start: int, end: int) -> Bytes:
        self.copied += end - start
        if self.copied > SKELETON_BYTES:
            raise TooLarge(
                f"apart from its packed tensors it is over {SKELETON_BYTES // MIB} MiB, the limit for a graph. "
                "Save its weights as raw_data or external data."
            )
        data = self.source.read(start, end - start) if end > start else b""
        self.budget.count_fields(name, data)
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
