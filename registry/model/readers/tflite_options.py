"""The names of TFLite's ops, and their options as attributes. scripts/tflite_schema.py writes the table of both."""

import json
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from onnx import AttributeProto, TensorProto, helper

from registry.model.readers.tflite_flatbuffer import Table
from registry.model.tensors import TensorLocation
from registry.records.limits import PAYLOAD_MIN, TENSORS

_CUSTOM = 32
_SHOWN_BYTES = 64


class OpCode(NamedTuple):
    name: str
    version: int
    is_custom: bool


@cache
def _schema() -> Any:
    return json.loads(files("registry.model.readers").joinpath("tflite_schema.json").read_bytes())


def op_code(table: Table) -> OpCode:
    code = max(table.number(0, "b"), table.number(3, "i"))  # the first field became too narrow
    name = table.text(1) if code == _CUSTOM else _schema()["ops"].get(str(code))
    if not name:
        name = f"BUILTIN_{code}"
        table.file.description.not_indexed("Ops that are not known here are listed by their number, as BUILTIN_n.")
    return OpCode(name, table.number(2, "i", 1), code == _CUSTOM)


def attributes(operator: Table, code: OpCode) -> Iterator[AttributeProto]:
    yield helper.make_attribute("op_version", code.version)
    for union, field in zip(_schema()["options"], (3, 11), strict=True):
        if options := operator.table(field + 1):
            if (fields := union.get(str(operator.number(field, "B")))) is None:
                operator.file.description.not_indexed("The options of some ops are not known here.")
            for row in fields or ():
                yield _option(options, *row)
    custom = operator.vector(5)
    if (offset := operator.number(9, "Q")) > 1:
        custom = operator.file.locate(offset, operator.number(10, "Q"))
    if custom.length >= PAYLOAD_MIN:
        operator.file.description.not_indexed("No figure covers weights that a custom op may have in its options.")
    if custom.length:
        yield _opaque(operator, "custom_options", custom)


def _option(options: Table, name: str, field: int, code: str, default: float, enum: str | None) -> AttributeProto:
    if code == "s":
        return helper.make_attribute(name, options.text(field))
    if code == "[B":
        return _opaque(options, name, options.vector(field))
    if code.startswith("["):
        kind = AttributeProto.FLOATS if code[1] in "fd" else AttributeProto.INTS
        return helper.make_attribute(name, options.numbers(field, code[1].replace("?", "B")), attr_type=kind)
    value = options.number(field, code, default)
    if enum:
        return helper.make_attribute(name, _schema()["enums"][enum].get(str(value), str(value)))
    return helper.make_attribute(name, float(value) if code in "fd" else int(value))


def _opaque(table: Table, name: str, data: TensorLocation) -> AttributeProto:
    """Returns bytes that only the op can interpret: a few in hexadecimal, and more as a tensor."""
    if data.length <= _SHOWN_BYTES:
        return helper.make_attribute(name, table.file.read(data.offset, data.length).hex())
    table.file.description.budget.spend(TENSORS, 1)
    return helper.make_attribute(name, table.file.description.tensor(name, TensorProto.UINT8, [data.length], data))
