"""Names tensors and layers for a reader, where an exporter only numbered them."""

import re

from registry.diff.weights.quantisation import View
from registry.records.text import storable

_GENERATED = re.compile(
    r"(onnx::\w+|val|_?v|tensor|const\w*|initializer|t|permute|transpose)?[_:]*\d+|reorder(_token_\d+)?|/.*_output_\d+",
    re.I,
)
_SUFFIX = re.compile(r"(_(quantized|transposed|Q\d|DQ_Q\d|fp16))+$", re.I)


def base_name(view: View) -> str:
    """Returns a tensor's name without the suffixes that converters add."""
    return _SUFFIX.sub("", view.tensor.name)


def is_generated(name: str) -> bool:
    return bool(_GENERATED.fullmatch(name))


def label(view: View) -> str:
    """Returns a tensor's name or, for a generated name such as `val_100`, the scope of the node that uses it."""
    # TFLite's converter joins the names of all that it fused.
    name, node = base_name(view).partition(";")[0], view.user
    if not is_generated(name) or not node or node.proto is None:
        return name
    op = node.op.rpartition(".")[2]
    notes = {entry.key: entry.value for entry in node.proto.metadata_props}
    # PyTorch's newer exporter lists the modules around a node, then the node itself.
    if len(scopes := re.findall(r"'([\w.]+)'", str(notes.get("pkg.torch.onnx.name_scopes", "")))) > 1:
        return storable(f"{scopes[-2]} ({op})")
    scope = node.name.strip("/").rpartition("/")[0].replace("/", ".")
    return f"{scope} ({op})" if scope else f"{name} ({node.name})" if node.name else name


def pair_label(old: View, new: View) -> str:
    """Returns the new tensor's label, unless it is only a number, or names several weights that were packed."""
    new_label = label(new)
    return label(old) if new.part or is_generated(new_label.partition(" (")[0]) else new_label


def layer_name(tensor_label: str, *, numbered: bool) -> str:
    """Returns the module of a tensor. With `numbered`, all of `layers.3` is one layer."""
    if numbered and (prefix := re.match(r".*?\.\d+\b", tensor_label)):
        return prefix[0]
    return re.sub(r"\.(weight|bias)$|(?<=\D) \(\w+\)$", "", tensor_label)
