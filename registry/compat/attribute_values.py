"""Attribute values that the standard rules out only in prose. onnx accepts them, and onnxruntime's kernels do not."""

from collections.abc import Iterator, Mapping

from onnx import NodeProto, defs

from registry.compat.findings import Finding
from registry.records.text import storable

_AUTO_PAD = {"auto_pad": ("NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", "")}
_DIRECTION = {"direction": ("forward", "reverse", "bidirectional")}
_POOLS = ("AveragePool", "MaxPool", "LpPool")
_GRID_PADDING = {"padding_mode": ("zeros", "border", "reflection")}
# By op, or by op and version. A kernel may take more than the standard lists, and these are the kernel's lists.
_CHOICES: dict[str, Mapping[str, tuple[str, ...] | tuple[int, ...]]] = {
    **dict.fromkeys((*_POOLS, "Conv", "ConvTranspose", "ConvInteger", "QLinearConv"), _AUTO_PAD),
    **dict.fromkeys(("RNN", "GRU", "LSTM"), _DIRECTION),
    "BitShift": {"direction": ("LEFT", "RIGHT")},
    "DepthToSpace": {"mode": ("DCR", "CRD")},
    "GridSample": {"mode": ("linear", "nearest", "cubic"), **_GRID_PADDING},
    "GridSample@16": {"mode": ("bilinear", "nearest", "bicubic"), **_GRID_PADDING},
    "LpNormalization": {"p": (1, 2)},
    "Mod": {"fmod": (0, 1)},
    "Pad": {"mode": ("constant", "reflect", "edge", "wrap")},
    "Resize": {
        "mode": ("nearest", "linear", "cubic"),
        "nearest_mode": ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil", ""),
        "keep_aspect_ratio_policy": ("stretch", "not_larger", "not_smaller"),
        "coordinate_transformation_mode": (
            *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"),
            *("tf_half_pixel_for_nn", "tf_crop_and_resize"),
        ),
    },
    "StringNormalizer": {"case_change_action": ("LOWER", "UPPER", "NONE")},
    "TensorScatter": {"mode": ("linear", "circular")},
    "TfIdfVectorizer": {"mode": ("TF", "IDF", "TFIDF")},
    "Upsample": {"mode": ("nearest", "linear", "cubic")},
    "Normalizer": {"norm": ("MAX", "L1", "L2")},
}


def attribute_faults(schema: defs.OpSchema, node: NodeProto) -> Iterator[Finding]:
    op = schema.name
    choices = _CHOICES.get(f"{op}@{schema.since_version}") or _CHOICES.get(op, {})
    attributes = {attribute.name: attribute for attribute in node.attribute}
    if op == "Resize" and "mode" in attributes and attributes["mode"].s != b"nearest":
        attributes.pop("nearest_mode", None)  # the kernel does not read it
    for name, allowed in choices.items():
        if attribute := attributes.get(name):
            value = attribute.i if isinstance(allowed[0], int) else storable(attribute.s, 40)
            if value not in allowed:
                listed = ", ".join(str(choice) for choice in allowed if choice != "")
                yield Finding("bad-value", f"the attribute {name} of {op} is {value!r}, and must be one of {listed}")
    if op == "Transpose" and "perm" in attributes:
        perm = attributes["perm"].ints[:]
        if sorted(perm) != [*range(len(perm))]:
            yield Finding("bad-value", f"the attribute perm of Transpose is {perm[:8]}, which is no permutation")
