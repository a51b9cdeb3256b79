"""Tells a graph file's format from its first bytes. No pattern here matches an ONNX model, binary or text."""

import re

from registry.records.graph import ONNX, Format
from registry.records.sources import Source

_HEAD = 1 << 16  # room for a licence in comments
_TEXT_START = rb"(?:\xef\xbb\xbf)?(?:\s|#[^\n]*+)*+"
_LENGTH = rb"[\x80-\xff]{0,9}[\0-\x7f]"
_PATTERNS: dict[Format, bytes] = {
    "tflite": rb"(?!\x08.\x12)....TFL3",
    "ncnn": _TEXT_START + rb"7767517\s",
    # A first node, with a name and an op. In ONNX, field 1 is a number.
    "tensorflow": rb"\x0a%b\x0a%b[ -~]+\x12.[A-Z_]|%b(?:node|library|versions)\s*:?\s*[{<]"
    % (_LENGTH, _LENGTH, _TEXT_START),
    "caffe": _TEXT_START + rb"(?:name|layers?|input|input_shape|input_dim|force_backward|state)\s*[:{]",
}


def detect_format(path: str, source: Source) -> Format:
    if source.size and not path.lower().endswith(".onnx"):
        head = bytes(source.read(0, min(source.size, _HEAD)))
        for model_format, pattern in _PATTERNS.items():
            if re.match(pattern, head, re.DOTALL):
                return model_format
    return ONNX
