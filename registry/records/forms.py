"""Which form of a model a file's name stands for. Apart from `model/formats.py`, so that a pull need not load onnx."""

import posixpath

BINARY = "protobuf"
TEXT_FORMS = {
    **dict.fromkeys((".json", ".onnxjson"), "json"),
    **dict.fromkeys((".textproto", ".txtpb", ".prototxt", ".pbtxt"), "textproto"),
    **dict.fromkeys((".onnxtxt", ".onnxtext"), "onnxtxt"),
}


def format_of(path: str) -> str:
    return TEXT_FORMS.get(posixpath.splitext(path)[1].lower(), BINARY)
