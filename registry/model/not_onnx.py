"""Recognises files that are not ONNX models, so that the error can say what they are."""

import re

from registry.model.detect_format import LENGTH, head_of
from registry.records.errors import BadModel
from registry.records.sources import Source
from registry.records.units import size_text

_CONVERT = "Convert it to ONNX, or --attach it to its ONNX model."
_UNPACK = "Unpack it, and push the model inside."
_RENAME = "To have it read as one, end its name with"
_TENSORFLOW_OP = rb"\x12(\x0bPlaceholder|\x05Const[\x22\x2a]|\x04NoOp)"
# A MetaGraph starts with a header: maybe a version of its own, and then a list of ops or TensorFlow's version.
_META_GRAPH = (
    rb"\x0a%b(\x0a.[ -~]*)?(\x12%b\x0a%b\x0a.[A-Z_]|(\x12\0)?\x2a.\d+\.\d+\.)" % (LENGTH, LENGTH, LENGTH)
    + rb"|\s*meta_info_def\s*\{"
)
_NCNN_PAIR = "Name it NAME.bin, and put its graph beside it as NAME.param."
_NCNN_TAG = rb"\0{4}|\x47\x6b\x30\x01|\x83\x8b\x34\x01|\x38\x4b\x0d\0"
# pnnx writes its own intermediate form beside an NCNN model, with the same magic number.
PNNX_GRAPH = rb"7767517\s+\d+\s+\d+\s+pnnx\."

# (pattern at the start of the file, code, what it is, advice). The first match wins.
_KINDS = [
    (rb".{4}ORTM", "other-format", "an onnxruntime .ort file", "Push the .onnx that it came from, and --attach this."),
    (rb".{4}TFL3", "other-format", "a TFLite model", f"{_RENAME} .tflite."),
    (rb"PK\x03\x04.*(data\.pkl|/constants\.pkl|/\.data/)", "other-format", "a PyTorch file", _CONVERT),
    (rb"\x80[\x02-\x05]", "other-format", "a PyTorch checkpoint or another pickle", _CONVERT),
    (rb".{4}\0{4}\{\s*[\"}]", "other-format", "a safetensors file", _CONVERT),
    (rb"GGUF", "other-format", "a GGUF model", _CONVERT),
    (rb"\x89HDF", "other-format", "an HDF5 (Keras) file", _CONVERT),
    (PNNX_GRAPH, "other-format", "pnnx's intermediate graph", "Push the .ncnn.param that pnnx wrote beside it."),
    (rb"7767517\s", "other-format", "an NCNN model", f"{_RENAME} .param."),
    (rb"\xdd\x85\x76\0", "other-format", "an NCNN model in binary form", f"{_CONVERT} Its text .param can be pushed."),
    (rb"\x47\x6b\x30\x01", "other-format", "the weights of an NCNN model", _NCNN_PAIR),
    (rb"PK\x03\x04|PK\x05\x06", "archive", "a zip archive", _UNPACK),
    (rb"\x1f\x8b", "archive", "a gzip archive", _UNPACK),
    (rb".{257}ustar", "archive", "a tar archive", _UNPACK),
    (rb"\xff\xfe[^\0]\0|\xfe\xff\0", "bad-text", "UTF-16 text", "If it is a model's text, save it as UTF-8."),
    (rb"\x89PNG", "image", "a PNG image", "Check the path."),
    (rb"\xff\xd8\xff", "image", "a JPEG image", "Check the path."),
    (rb"GIF8[79]a|RIFF.{4}WEBP", "image", "an image", "Check the path."),
    (
        rb"(?i)(\xef\xbb\xbf)?\s*(<!--.*?-->\s*)?<(!doctype|html|head|body|\?xml)",
        "web-page",
        "a web page (HTML or XML)",
        "The download probably saved a page about the model: use the link to the raw file.",
    ),
    (
        rb"\x08\x01\x12.*" + _TENSORFLOW_OP,
        "other-format",
        "a TensorFlow SavedModel",
        _CONVERT,
    ),
    (
        _META_GRAPH,
        "other-format",
        "the MetaGraph of a TensorFlow checkpoint",
        "Freeze the checkpoint into a .pb, convert it to ONNX, or --attach it to its ONNX model.",
    ),
    (rb"\x0a.*" + _TENSORFLOW_OP, "other-format", "a TensorFlow GraphDef", f"{_RENAME} .pb."),
    (
        rb"(\x0a|\xa2\x06).*\x12(\x0bConvolution|\x0cInnerProduct|\x05Input|\x04Data|\x04ReLU)",
        "other-format",
        "a Caffe model",
        "Name it NAME.caffemodel, and put its deploy .prototxt beside it.",
    ),
]


def _head(source: Source) -> bytes:
    return head_of(source, 4096)


def is_text(source: Source) -> bool:
    return not re.search(rb"[\0-\x08\x0e-\x1a]", _head(source))


def lfs_pointer(path: str, source: Source) -> BadModel | None:
    pattern = rb"(?s)(?:\xef\xbb\xbf)?version https://git-lfs\S+\s.*?\bsize (\d{1,19})"
    if source.size > 1024 or not (match := re.match(pattern, _head(source))):
        return None
    size = int(match[1])
    return BadModel(
        f"{path} is a Git LFS pointer to a file of {size_text(size)} ({size:,} bytes). Run `git lfs pull` to fetch it.",
        "lfs-pointer",
    )


def identify(path: str, source: Source) -> BadModel | None:
    """Returns the error for a file that is empty or has another known format, and otherwise None."""
    head = _head(source)
    if not head:
        return BadModel(f"{path} is empty. Export or download it again.", "empty")
    for pattern, code, description, advice in _KINDS:
        if re.match(pattern, head, re.DOTALL):
            if advice.startswith(_RENAME) and not path.lower().endswith(".onnx"):
                advice = _CONVERT  # under any other name, it would have been read if it could be
            return BadModel(f"{path} is {description}, not an ONNX model. {advice}", code)
    return lfs_pointer(path, source) or _by_name(path, head)


def _by_name(path: str, head: bytes) -> BadModel | None:
    if path.lower().endswith(".tflite"):
        return BadModel(f"{path} is damaged, or is not a TFLite model: it lacks the identifier TFL3. Copy it again.")
    if path.lower().endswith(".param"):
        return BadModel(
            f"{path} is damaged, or is not an NCNN model: it does not start with 7767517. "
            "If it is from before 2018, convert the model again."
        )
    if path.endswith(".bin") and re.match(_NCNN_TAG, head):
        return BadModel(
            f"{path} is not an ONNX model. It starts like the weights of an NCNN model, "
            f"but their graph {path.removesuffix('.bin')}.param is missing or damaged. Put it beside it.",
            "missing-graph",
        )
    return None


def is_tensor(source: Source) -> bool:
    """True if the file starts like a TensorProto: dimensions, then a data type. No model starts that way.

    Parsing alone would not show it, since a tensor's `int64_data` can parse as a model's graph.
    """
    return bool(source.size and re.match(rb"(\x08[\x80-\xff]{0,9}[\0-\x7f]){0,255}\x10", source.peek(0)))


def plain_text(path: str, source: Source) -> BadModel | None:
    if not is_text(source):
        return None
    return BadModel(
        f"{path} is plain text, not an ONNX model. "
        "If it is a model's text form, end its name with .json, .textproto or .onnxtxt.",
        "plain-text",
    )
