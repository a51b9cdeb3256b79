"""Parses and writes a model's binary and text formats, using `onnx.serialization`."""

import warnings

from google.protobuf import json_format, text_format
from google.protobuf.message import DecodeError
from onnx import ModelProto, parser, serialization

from registry.model import not_onnx
from registry.model.part_limits import Budget
from registry.model.traversal import bodies, tensors_in
from registry.model.wire import Malformed, Skeleton, Truncated, lift_payloads, onnx_layout
from registry.records.errors import BadInput, BadModel, TooLarge
from registry.records.limits import MIB, TEXT_MODEL_BYTES
from registry.records.paths import BINARY as BINARY
from registry.records.paths import format_of as format_of
from registry.records.recipes import Bytes
from registry.records.sources import Source
from registry.records.text import storable

_TEXT_ERRORS = (
    json_format.Error,
    text_format.Error,
    parser.ParseError,
    DecodeError,
    ValueError,
    RuntimeError,
    IndexError,
)


def parse(path: str, source: Source, budget: Budget, *, typed: bool = True) -> tuple[ModelProto, Skeleton | None]:
    """Parses a model. A binary model is returned without its large tensor payloads, which the skeleton locates."""
    form = format_of(path)
    if form == BINARY:
        model, skeleton = _parse_binary(path, source, budget, typed)
    else:
        model, skeleton = _parse_text(path, source, budget, form), None
    if not model.graph.ListFields():
        raise not_onnx.identify(path, source) or not_onnx.plain_text(path, source) or _no_graph(path)
    return model, skeleton


def serialise(model: ModelProto, form: str) -> bytes:
    data: bytes = serialization.registry.get(BINARY if form == "onnx" else form).serialize_proto(model)
    return data


def as_text(path: str, model: ModelProto) -> bytes:
    """Serialises to the format of `path`. The text is parsed back, since onnx drops or garbles what it cannot write."""
    form = format_of(path)
    try:
        data = serialise(model, form)
        check_text_size(path, len(data))
        if _outline(_from_text(data, form)) == _outline(model):
            return data
    except _TEXT_ERRORS:
        pass
    raise BadInput(
        f"{path} was not written, since the {form} form cannot hold this model. No text form has names that are not "
        "UTF-8, and onnxtxt lacks sparse and complex tensors, among others. Choose another --format, or none.",
        "lossy-format",
    )


def _outline(model: ModelProto) -> list[object]:
    outline: list[object] = [value.name for value in (*model.graph.input, *model.graph.output)]
    for body in bodies(model):
        outline += [(node.op_type, node.input[:], node.output[:]) for node in body.proto.node]
        outline += [(tensor.name, tensor.proto.dims[:]) for tensor in tensors_in(body)]
    return outline


def check_text_size(path: str, size: int) -> None:
    if size > TEXT_MODEL_BYTES:
        raise TooLarge(
            f"{path} is {size:,} bytes as text, and the limit for text forms is {TEXT_MODEL_BYTES // MIB} MiB. "
            "Use the binary form, or save the weights as external data."
        )


def _no_graph(path: str) -> BadModel:
    return BadModel(
        f"{path} has no graph, so it is not an ONNX model. It may be a tensor, a bare graph or another protobuf, "
        "or a model that was truncated in its first bytes.",
        "no-graph",
    )


def _parse_binary(path: str, source: Source, budget: Budget, typed: bool) -> tuple[ModelProto, Skeleton]:
    if not_onnx.is_tensor(source):
        raise not_onnx.identify(path, source) or _no_graph(path)
    try:
        skeleton = lift_payloads(source, budget, onnx_layout(typed=typed))
        return ModelProto.FromString(skeleton.data), skeleton
    except TooLarge as error:
        raise not_onnx.identify(path, source) or TooLarge(f"{path}: {error}") from None
    except (Malformed, DecodeError) as error:
        if wrong_format := not_onnx.identify(path, source) or not_onnx.plain_text(path, source):
            raise wrong_format from None
        if isinstance(error, Truncated):
            raise BadModel(
                f"{path} is truncated: it declares at least {error.declared:,} bytes and has {source.size:,}. "
                "Copy or download it again.",
                "truncated",
            ) from None
        raise BadModel(
            f"{path} has no graph that can be read: it is damaged, or is not an ONNX model. Export or copy it again."
        ) from None


def _from_text(data: Bytes, form: str) -> ModelProto:
    text = str(data, "utf-8-sig")
    with warnings.catch_warnings(action="ignore"):  # onnx calls onnxtxt experimental at every use
        model: ModelProto = serialization.registry.get(form).deserialize_proto(text, ModelProto())
    return model


def _parse_text(path: str, source: Source, budget: Budget, form: str) -> ModelProto:
    check_text_size(path, source.size)
    if wrong_format := not_onnx.identify(path, source):
        raise wrong_format
    try:
        model = _from_text(source.read(0, source.size), form)
    except _TEXT_ERRORS as error:
        cause = " ".join(storable(error.args[0] if isinstance(error, parser.ParseError) else str(error), 300).split())
        raise BadModel(f"{path} is not an ONNX model in {form} form: {cause}", "bad-text") from None
    if not model.graph.ListFields():
        raise _no_graph(path)
    try:
        budget.count_fields(ModelProto.DESCRIPTOR, model.SerializeToString())
    except TooLarge as error:
        raise TooLarge(f"{path}: {error}") from None
    return model
