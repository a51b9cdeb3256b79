"""The forms in which a model is written, binary and text, by way of `onnx.serialization`."""

import posixpath
import warnings

from google.protobuf import json_format, text_format
from google.protobuf.message import DecodeError
from onnx import ModelProto, parser, serialization

from registry.model import strangers
from registry.model.wire import Malformed, Skeleton, Truncated, lift_payloads
from registry.records.errors import BadModel, TooLarge
from registry.records.limits import TEXT_MODEL_BYTES
from registry.records.sources import Source
from registry.records.text import size_text, storable

_BINARY = "protobuf"
_TEXT_ERRORS = (json_format.Error, text_format.Error, parser.ParseError, ValueError, RuntimeError, IndexError)


def format_of(path: str) -> str:
    return serialization.registry.get_format_from_file_extension(posixpath.splitext(path)[1].lower()) or _BINARY


def parse(path: str, source: Source, *, typed: bool = True) -> tuple[ModelProto, Skeleton | None]:
    """The model, without its large payloads if it is binary."""
    form = format_of(path)
    model, skeleton = _parse_binary(path, source, typed) if form == _BINARY else (_parse_text(path, source, form), None)
    if not model.graph.ListFields():
        raise strangers.identify(path, source) or strangers.plain_text(path, source) or _no_graph(path)
    return model, skeleton


def serialise(model: ModelProto, form: str) -> bytes:
    data: bytes = serialization.registry.get(_BINARY if form == "onnx" else form).serialize_proto(model)
    return data


def check_text_size(path: str, size: int) -> None:
    if size > TEXT_MODEL_BYTES:
        raise TooLarge(
            f"{path} is {size_text(size)} as text, and the limit for text forms is {size_text(TEXT_MODEL_BYTES)}. "
            "Use the binary form, or save the weights as external data."
        )


def _no_graph(path: str) -> BadModel:
    return BadModel(
        f"{path} has no graph, so it is not an ONNX model. It may be a tensor, a bare graph or another protobuf, "
        "or a model that was truncated in its first bytes.",
        "no-graph",
    )


def _parse_binary(path: str, source: Source, typed: bool) -> tuple[ModelProto, Skeleton]:
    try:
        skeleton = lift_payloads(source, typed=typed)
        return ModelProto.FromString(skeleton.data), skeleton
    except TooLarge as error:
        raise strangers.identify(path, source) or TooLarge(f"{path}: {error}") from None
    except (Malformed, DecodeError) as error:
        if known := strangers.identify(path, source) or strangers.plain_text(path, source):
            raise known from None
        if isinstance(error, Truncated):
            raise BadModel(
                f"{path} is truncated: it declares at least {error.declared:,} bytes and has {source.size:,}. "
                "Copy or download it again.",
                "truncated",
            ) from None
        raise BadModel(
            f"{path} has no graph that can be read: it is damaged, or is not an ONNX model. Export or copy it again."
        ) from None


def _parse_text(path: str, source: Source, form: str) -> ModelProto:
    check_text_size(path, source.size)
    if known := strangers.identify(path, source):
        raise known
    try:
        text = str(source.read(0, source.size), "utf-8-sig")
        with warnings.catch_warnings(action="ignore"):  # onnx calls onnxtxt experimental at every use
            model = serialization.registry.get(form).deserialize_proto(text, ModelProto())
    except _TEXT_ERRORS as error:
        cause = " ".join(storable(error.args[0] if isinstance(error, parser.ParseError) else str(error), 300).split())
        raise BadModel(f"{path} is not an ONNX model in {form} form: {cause}", "bad-text") from None
    if not model.graph.ListFields():
        raise _no_graph(path)
    return model
