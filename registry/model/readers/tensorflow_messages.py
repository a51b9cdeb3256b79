"""The parts of TensorFlow's GraphDef that the reader needs, and its data types.

Field names and numbers are those of tensorflow/core/framework/*.proto. A map is declared as its list of entries.
"""

from typing import NamedTuple

from onnx import TensorProto

from registry.model.readers.protobuf_files import declare


class DataType(NamedTuple):
    name: str
    onnx: int = TensorProto.UNDEFINED
    """The ONNX type whose values have the same bytes, if there is one."""
    field: str = ""
    """The field that may hold the values in place of `tensor_content`."""


_T = TensorProto
_REFERENCE = 100  # added to a type's code for a reference to a variable of that type
_TYPES = [  # in the order of their codes
    DataType("INVALID"),
    DataType("FLOAT", _T.FLOAT, "float_val"),
    DataType("DOUBLE", _T.DOUBLE, "double_val"),
    DataType("INT32", _T.INT32, "int_val"),
    DataType("UINT8", _T.UINT8, "int_val"),
    DataType("INT16", _T.INT16, "int_val"),
    DataType("INT8", _T.INT8, "int_val"),
    DataType("STRING", _T.STRING, "string_val"),
    DataType("COMPLEX64", _T.COMPLEX64, "scomplex_val"),
    DataType("INT64", _T.INT64, "int64_val"),
    DataType("BOOL", _T.BOOL, "bool_val"),
    DataType("QINT8", _T.INT8, "int_val"),
    DataType("QUINT8", _T.UINT8, "int_val"),
    DataType("QINT32", _T.INT32, "int_val"),
    DataType("BFLOAT16", _T.BFLOAT16, "half_val"),
    DataType("QINT16", _T.INT16, "int_val"),
    DataType("QUINT16", _T.UINT16, "int_val"),
    DataType("UINT16", _T.UINT16, "int_val"),
    DataType("COMPLEX128", _T.COMPLEX128, "dcomplex_val"),
    DataType("HALF", _T.FLOAT16, "half_val"),
    DataType("RESOURCE"),
    DataType("VARIANT"),
    DataType("UINT32", _T.UINT32, "uint32_val"),
    DataType("UINT64", _T.UINT64, "uint64_val"),
    DataType("FLOAT8_E5M2", _T.FLOAT8E5M2, "float8_val"),
    DataType("FLOAT8_E4M3FN", _T.FLOAT8E4M3FN, "float8_val"),
    DataType("FLOAT8_E4M3FNUZ", _T.FLOAT8E4M3FNUZ, "float8_val"),
    DataType("FLOAT8_E4M3B11FNUZ"),
    DataType("FLOAT8_E5M2FNUZ", _T.FLOAT8E5M2FNUZ, "float8_val"),
    *map(DataType, ("INT4", "UINT4", "INT2", "UINT2", "FLOAT4_E2M1FN", "FLOAT8_E8M0FNU")),
]
_BY_CODE = dict(enumerate(_TYPES)) | {
    code + _REFERENCE: kind._replace(name=f"{kind.name}_REF") for code, kind in enumerate(_TYPES) if code
}
_VALUES = "{0} bytes s 2, {0} int64 i 3, {0} float f 4, {0} bool b 5, {0} DataType type 6, {0} Shape shape 7, "
_VALUES += "{0} TensorProto tensor 8"
_MESSAGES = {
    "GraphDef": "repeated NodeProto node 1, Library library 2, int32 version 3, Versions versions 4, bytes debug 5",
    "Versions": "int32 producer 1, int32 min_consumer 2",
    "NodeProto": "string name 1, string op 2, repeated string input 3, repeated AttributeProto attr 5",
    "AttributeProto": "string key 1, Value value 2",
    "Value": _VALUES.format("oneof") + ", oneof List list 1, oneof string placeholder 9, oneof Call func 10",
    "List": _VALUES.format("repeated") + ", repeated Call func 9",
    "Call": "string name 1, repeated AttributeProto attr 2",
    "Shape": "repeated Dim dim 2, bool unknown_rank 3",
    "Dim": "int64 size 1",
    "TensorProto": "DataType dtype 1, Shape tensor_shape 2, bytes tensor_content 4, repeated float float_val 5, "
    "repeated double double_val 6, repeated int32 int_val 7, repeated bytes string_val 8, "
    "repeated float scomplex_val 9, repeated int64 int64_val 10, repeated bool bool_val 11, "
    "repeated double dcomplex_val 12, repeated int32 half_val 13, repeated uint32 uint32_val 16, "
    "repeated uint64 uint64_val 17, bytes float8_val 18",
    "Library": "repeated FunctionProto function 1",
    "FunctionProto": "Signature signature 1, repeated NodeProto node_def 3, repeated Return ret 4",
    "Signature": "string name 1, repeated Argument input_arg 2, repeated Argument output_arg 3",
    "Argument": "string name 1",
    "Return": "string key 1, string value 2",
}
_ENUMS = {"DataType": {f"DT_{kind.name}": code for code, kind in _BY_CODE.items()}}
GraphDef = declare("tensorflow", _MESSAGES, _ENUMS)["GraphDef"]


def data_type(code: int) -> DataType:
    return _BY_CODE.get(code) or DataType(str(code))
