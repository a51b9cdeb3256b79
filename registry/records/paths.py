"""Validates the paths of a version's files. They come from models and from servers, so none is trusted."""

import posixpath
import re

from registry.records.errors import BadInput
from registry.records.limits import PATH_BYTES
from registry.records.text import storable


def normalised(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/"))


def path_problem(path: str) -> str | None:
    """Return why a path is not allowed for a file of a version, or None if it is allowed."""
    if path.startswith("/") or re.match("[A-Za-z]:(/|$)", path):
        return "is absolute"
    parts = path.split("/")
    if ".." in parts:
        return "leads out of the model's folder"
    if path in ("", "."):
        return "is empty"
    if any(part.startswith(".") for part in parts):
        return "is hidden"
    if re.search("[\x00-\x1f\ud800-\udfff]", path):
        return "holds characters that are not text"
    if len(path.encode()) > PATH_BYTES or any(len(part.encode()) > 255 for part in parts):
        return f"is too long (at most {PATH_BYTES:,} bytes, and 255 between slashes)"
    return None if path == normalised(path) else "is not in its plain form"


def checked_path(path: str) -> str:
    if fault := path_problem(path):
        raise BadInput(f"The path '{storable(path, 200)}' {fault}, so it cannot be a file of a version.", "unsafe-path")
    return path


BINARY = "protobuf"
TEXT_FORMS = {
    **dict.fromkeys((".json", ".onnxjson"), "json"),
    **dict.fromkeys((".textproto", ".txtpb", ".prototxt", ".pbtxt"), "textproto"),
    **dict.fromkeys((".onnxtxt", ".onnxtext"), "onnxtxt"),
}


def format_of(path: str) -> str:
    return TEXT_FORMS.get(posixpath.splitext(path)[1].lower(), BINARY)
