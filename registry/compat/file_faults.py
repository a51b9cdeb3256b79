"""Faults in how a model is laid out in files, which the registry can read and onnxruntime refuses."""

import re
from collections.abc import Iterator

from registry.compat.findings import Finding
from registry.compat.rules import NEAR_MEMORY, PAST_MEMORY
from registry.model.open_model import OpenModel
from registry.records.graph import FindingLevel
from registry.records.paths import BINARY, format_of
from registry.records.text import storable

_PROTOBUF_BYTES = 2**31 - 1
_WASM_BYTES = 2**32
_KEYS = ("location", "offset", "length", "checksum")


def file_faults(model: OpenModel) -> Iterator[tuple[Finding, str]]:
    """Yields each fault, with the name of the tensor that has it."""
    if format_of(model.path) == BINARY and model.source.size > _PROTOBUF_BYTES:
        yield Finding("file-too-large", "the file is 2 GiB or more, which protobuf cannot parse"), ""
    weights = sum(tensor.size for tensor in model.stored())
    if weights >= _WASM_BYTES:
        yield (
            Finding(PAST_MEMORY, "its weights take 4 GiB or more, which is all of WebAssembly's memory", "doubtful"),
            "",
        )
    elif weights > _WASM_BYTES // 4:  # loading holds the file, its parsed copy and the packed weights at once
        yield Finding(NEAR_MEMORY, "its weights take over 1 GiB, and loading copies them within 4 GiB", "doubtful"), ""
    external = [tensor for tensor in model.stored() if tensor.location and tensor.location.external]
    if not external:
        return
    # onnxruntime drops an initializer that nothing reads before it looks for the data.
    read = {storable(model.tables.name(value)) for body in model.bodies for value in body.table.inputs.flat}
    read.update(storable(value.name) for value in model.proto.graph.output)
    for tensor in external:
        for entry in tensor.proto.external_data:
            if problem := _entry_problem(storable(entry.key, 40), storable(entry.value, 2000)):
                level: FindingLevel = "invalid" if tensor.name in read else "doubtful"
                yield Finding("bad-external-data", f"a tensor's external data {problem}", level), tensor.name


def _entry_problem(key: str, value: str) -> str | None:
    if key not in _KEYS and not key.startswith("prepacked"):
        return f"has the unknown key '{key}'"
    if not value:
        return f"has an empty {key}"
    if key in ("offset", "length") and not re.fullmatch(r"\s*\+?[0-9]+", value):
        return f"has a {key} that is not a plain number"
    if key == "location" and "\\" in value:
        return "has a backslash in its location, which works only on Windows"
    return None
