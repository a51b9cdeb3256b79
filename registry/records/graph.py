"""Graph metadata: the records that describe a model's files, graphs and tensors."""

import hashlib
import re
from collections.abc import Iterable
from typing import Final, Literal, NamedTuple

from msgspec import UNSET, Struct, UnsetType

from registry.records.text import plural

INDEXER = 2
"""Increase this whenever the graph metadata read from a model changes, so that `reindex` knows what is outdated."""

Format = Literal["onnx", "tflite", "tensorflow", "caffe", "ncnn"]
ONNX: Final = "onnx"
FORMAT_NAMES: dict[Format, str] = {
    ONNX: "ONNX",
    "tflite": "TFLite",
    "tensorflow": "TensorFlow",
    "caffe": "Caffe",
    "ncnn": "NCNN",
}
FORMAT_OF_SUFFIX: dict[str, Format] = {
    ".tflite": "tflite",
    ".pb": "tensorflow",
    ".pbtxt": "tensorflow",
    ".prototxt": "caffe",
    ".param": "ncnn",
}
"""The extensions of graphs in the formats other than ONNX."""
DEFAULT_DOMAIN = "ai.onnx"
UNKNOWN_TYPE = "?"
REMOVABLE = "node=removable"
"""In a requirement's settings if the optimiser may remove the node before the runtime looks for a kernel."""
VALIDATED = "validated"
"""The name of a graph's `ir` requirement if its indexer validated the graph. The first indexer did not."""
FINDING: Final = "finding"
"""The kind of a requirement that holds a finding. Its name is the message; its settings are the level and code."""
FindingLevel = Literal["invalid", "doubtful", "unchecked"]
"""onnxruntime refuses the graph; it may refuse it; or the graph has an op that there is no schema to check."""
INVALID_GRAPH = "invalid-graph"
FileRole = Literal["graph", "data", "attachment"]
TensorKind = Literal["initializer", "constant", "sparse", "attribute"]
"""A weight in a classical op's attribute is a `constant`. An `attribute` is a setting, and is not counted."""
LabelRole = Literal["values", "keys", "columns"]
"""An output holds the labels themselves, maps them to scores, or has a column of scores for each."""


class Notice(Struct):
    code: str
    message: str


class Property(Struct):
    key: str
    value: str


class Header(Struct):
    ir_version: int
    producer_name: str
    producer_version: str
    domain: str
    model_version: int | str
    """A string when it is packed SemVer, which is too large for a JSON number."""
    doc_string: str
    graph_name: str
    metadata: list[Property]


class Op(Struct):
    domain: str
    op_type: str
    since_version: int | None
    count: int


class Value(Struct):
    """An input or output. `shape` is None for an unknown rank; in it, a str or None is a dynamic dimension."""

    name: str
    type: str
    dtype: str | None
    shape: list[int | str | None] | None

    def pattern(self) -> str:
        """Return the type with every dynamic dimension written as `?`."""
        if self.shape is None:
            return re.sub(r"(?<=[\[,])(?!\d+[],]|\.\.\.])[^][,()]+(?=[],])", "?", self.type)
        dims = ",".join(str(dim) if isinstance(dim, int) else "?" for dim in self.shape)
        return f"sparse({self.dtype}[{dims}])" if self.type.startswith("sparse(") else f"{self.dtype}[{dims}]"


class Function(Struct):
    domain: str
    name: str
    overload: str
    inputs: list[str]
    outputs: list[str]
    nodes: int


class Totals(Struct):
    tensors: int = 0
    parameters: int = 0
    bytes: int = 0


class Weights(Totals):
    by_dtype: dict[str, Totals] = {}


class Forest(Struct):
    """Decision trees. `nodes` counts their branches and leaves."""

    trees: int
    nodes: int

    def text(self) -> str:
        return f"{plural(self.trees, 'tree')}, {plural(self.nodes, 'node')}"


class PackedWeights(Struct):
    """The tensors that an op keeps packed in the same way."""

    dtype: str
    bits: int
    block_size: int
    """How many values share a scale. 0 if the op does not say."""
    tensors: int

    def text(self) -> str:
        blocks = f" in blocks of {self.block_size:,}" if self.block_size else ""
        return f"{plural(self.tensors, 'tensor')} of {self.bits} bits{blocks}"


class ClassLabels(Struct):
    """The classes of one output. They are sorted, unless they name columns."""

    output: str
    role: LabelRole
    count: int
    first: list[int | str]
    """At most 1,000 of them."""
    digest: str
    """Covers all of them."""

    def text(self) -> str:
        shown = [repr(label) for label in self.first[:5]]
        return f"[{', '.join(shown)}{f', and {self.count - 5:,} more' if self.count > 5 else ''}]"


class Tensor(Struct):
    """A tensor and its statistics. These cover its finite values, and are None if it has none.

    A packed weight has the type, shape and count of the values that it holds, and the size that it is stored in.
    """

    name: str
    kind: TensorKind
    dtype: str
    shape: list[int]
    elements: int
    bytes: int
    min: float | None
    max: float | None
    mean: float | None
    std: float | None
    zeros: int | None
    nans: int | None
    infs: int | None
    digest: str
    """A digest of the values, the same whichever field or file stores them."""
    file: str
    offset: int | None
    """The data's offset in `file`. None for a small tensor that is stored with the graph's own bytes."""


class Requirement(Struct, frozen=True, array_like=True):
    """Something that a runtime must support. Types are written as in ONNX's schemas; "" is an omitted value."""

    kind: Literal["ir", "opset", "type", "op", "depth", "finding"]
    name: str = ""
    version: int | None = None
    """The IR or opset version. For an op, the version of the opset that the model imports for it."""
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()
    body: "tuple[Requirement, ...] | None" = None
    """The requirements of the op's function body, which apply instead if the op has no kernel."""


class RequirementUse(Struct):
    need: Requirement
    count: int
    example: str


class Fingerprint(Struct):
    """Digests of a graph that do not depend on names, order or file layout."""

    structure: str
    """Covers the graph and its opsets, without the weights."""
    values: str
    """Covers the weights, without the graph."""
    computation: str
    """Covers the graph and the weights, including where each weight is used."""


class Graph(Struct):
    """One model file of a version."""

    path: str
    header: Header
    opsets: dict[str, int]
    ops: list[Op]
    inputs: list[Value]
    outputs: list[Value]
    functions: list[Function]
    weights: Weights
    traits: list[str]
    warnings: list[Notice]
    fingerprint: Fingerprint
    contexts: list[str]
    """The compiled files that the graph's EPContext nodes refer to."""
    tensors: list[Tensor] | UnsetType = UNSET
    needs: list[RequirementUse] | UnsetType = UNSET
    runtimes: str | UnsetType = UNSET
    """The onnxruntime releases that load the graph, as text for display."""
    labels: list[ClassLabels] = []
    forest: Forest | None = None
    """All the graph's trees together."""
    packed: list[PackedWeights] = []
    format: Format = ONNX


class File(Struct):
    path: str
    role: FileRole
    size: int
    sha256: str


class Contents(Struct):
    """A set of files and the metadata of their graphs."""

    digest: str
    files: list[File]
    graphs: list[Graph]


def op_label(domain: str, op_type: str) -> str:
    return op_type if domain == DEFAULT_DOMAIN else f"{domain}.{op_type}"


def signature_digest(graphs: Iterable[tuple[list[Value], list[Value]]]) -> str:
    """Digest each graph's (inputs, outputs), ignoring the names of dynamic dimensions."""
    signatures = [[[(value.name, value.pattern()) for value in values] for values in graph] for graph in graphs]
    return hashlib.sha256(ascii(signatures).encode()).hexdigest()


def op_order(op: Op) -> tuple[int, str, str, int]:
    return -op.count, op.domain, op.op_type, op.since_version or 0


def weights_of(by_dtype: dict[str, Totals]) -> Weights:
    totals = by_dtype.values()
    return Weights(
        sum(total.tensors for total in totals),
        sum(total.parameters for total in totals),
        sum(total.bytes for total in totals),
        dict(sorted(by_dtype.items(), key=lambda item: (-item[1].bytes, item[0]))),
    )


class LargeTensor(NamedTuple):
    name: str
    kind: tuple[str, tuple[int, ...]]
    """The tensor's data type and shape."""
    path: str
    offset: int
    size: int
