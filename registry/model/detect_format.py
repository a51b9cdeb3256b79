"""Tells a graph file's format from its first bytes. No pattern here matches an ONNX model, binary or text."""

import re

from registry.records.graph import ONNX, Format
from registry.records.sources import Source

_HEAD = 1 << 16  # room for a licence in comments
_TEXT_START = rb"(?:\xef\xbb\xbf)?(?:\s|#[^\n]*+)*+"
LENGTH = rb"[\x80-\xff]{0,9}[\0-\x7f]"
# A first node, with a name and an op. In an ONNX model, field 1 is a number. A bare ONNX graph has an input and an
# output in those places, and then an op where TensorFlow has a device.
_BINARY_NODE = (
    rb"\x0a%b\x0a%b[ -~]++\x12[\x01-\x7f][A-Z_]" % (LENGTH, LENGTH)
    + rb"(?![!#-)+-~]*+(?:[\x12\x1a].[!#-)+-~]*+)*+\x22.[A-Z])"
)
_PATTERNS: dict[Format, bytes] = {
    "tflite": rb"(?!\x08.\x12)....TFL3",
    "ncnn": _TEXT_START + rb"7767517\s",
    "tensorflow": _BINARY_NODE + b"|" + _TEXT_START + rb"(?:node|library|versions)\s*:?\s*[{<\[].*\bop\s*:",
    # Other text protobufs start with a name too, such as Triton's config.pbtxt, so a layer must follow.
    "caffe": _TEXT_START
    + rb"(?=(?:name|layers?|input|input_shape|input_dim|force_backward|state|debug_info)\s*[:{<])"
    + rb"(?:#[^\n]*+|[^#])*?\blayers?\s*:?\s*[{<\[]\s*(?:#[^\n]*+\s*)*+[a-z_]+\s*[:{<]",
}


def head_of(source: Source, size: int = _HEAD) -> bytes:
    return bytes(source.read(0, min(source.size, size))) if source.size else b""


def detect_format(path: str, source: Source) -> Format:
    if not path.lower().endswith(".onnx"):
        head = head_of(source)
        for model_format, pattern in _PATTERNS.items():
            if re.match(pattern, head, re.DOTALL):
                return model_format
    return ONNX
