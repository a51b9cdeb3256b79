"""How the tensors of two graphs differ."""

from typing import Literal

from msgspec import Struct

Role = Literal["weight", "activation-scale", "weight-scale", "zero-point", "factor", "epsilon", "fill", "index"]
"""What a tensor is for. A fill is a mask's stand-in for infinity; an index is a shape, an axis or another integer."""
WIDE_FLOATS = frozenset(("float64", "float32", "float16", "bfloat16"))
"""The types that hold a weight without quantising it."""
Outcome = Literal[
    "identical",
    "rearranged",
    "moved",
    "reordered",
    "swapped",
    "negated",
    "zeroed",
    "replaced",
    "added",
    "resized",
    "non-finite",
    "not-comparable",
]
"""What happened to a tensor's values.

Rearranged values are in another layout, which the graph was changed to read. Reordered ones are read as before, so they
change the outputs. Swapped ones are another old tensor's, and replaced ones are unrelated to the old. In a non-finite
tensor, only NaNs or infinities differ.
"""


class TensorRef(Struct):
    name: str
    label: str
    type: str
    elements: int
    parameter: bool
    """False for auxiliary tensors: shapes, scalars, scales and zero points."""
    nans: int = 0
    new_infs: int = 0
    """The infinities in an added tensor. 0 if it is a mask like one that the old graph had."""
    role: Role = "weight"


class TensorChange(Struct):
    """A changed tensor. Distances cover the elements that are finite in both, and are None if not comparable."""

    old: str
    new: str
    label: str
    old_type: str
    new_type: str
    elements: int
    parameter: bool
    max_abs: float | None = None
    relative_l2: float | None = None
    """The L2 distance divided by the old tensor's norm. Also None if the old tensor was all zeros."""
    cosine: float | None = None
    new_nans: int = 0
    note: str = ""
    position: int = 0
    """The position of the node that uses the tensor, in topological order."""
    new_infs: int = 0
    gone_nans: int = 0
    """How many NaNs became finite. `gone_infs` counts the same for infinities."""
    gone_infs: int = 0
    mask_infs: int = 0
    """Mask values that stood for an infinity, such as -3.4e38, and are now infinite. Not counted in `new_infs`."""
    role: Role = "weight"
    outcome: Outcome = "moved"
    factor: float | None = None
    """For an activation scale, the new value divided by the old."""
    new_zeros: int = 0
    """How many more of a float tensor's values are zero, as after pruning."""

    @property
    def dtypes(self) -> tuple[str, str]:
        """The old and the new data type, without the shapes."""
        return self.old_type.partition("[")[0], self.new_type.partition("[")[0]

    @property
    def acts_on_outputs(self) -> bool:
        """False for a constant whose change says little: a weight's scale is part of that weight's figures."""
        return self.role in ("weight", "activation-scale", "factor")


class LayerChange(Struct):
    name: str
    relative_l2: float | None
    """Over all its weights that can be compared. None if none of those changed, or they were all zeros."""
    replaced: int
    """How many of its tensors did not just move, but were replaced, zeroed or the like."""
    left_out: int
    """How many of its tensors are not in the figure, since they were added or cannot be compared."""


class Hazard(Struct, frozen=True):
    problem: Literal["zero-scale", "infinite-scale", "zero-epsilon"]
    label: str


class TensorChanges(Struct):
    added: list[TensorRef] = []
    removed: list[TensorRef] = []
    changed: list[TensorChange] = []
    """Most changed first."""
    unchanged: int = 0
    identical_parameters: int = 0
    parameters: dict[Outcome, int] = {}
    """How many of the new graph's parameters had each outcome. Scales, shapes and other constants are left out."""
    layers: list[LayerChange] = []
    hazards: list[Hazard] = []

    def non_finite(self) -> dict[str, list[tuple[str, int]]]:
        """Return what fails the `nan` gate: for each kind of problem, the label and count of each tensor."""
        nans = [(tensor.label, tensor.new_nans) for tensor in self.changed]
        nans += [(tensor.label, tensor.nans) for tensor in self.added]
        infs = [(tensor.label, tensor.new_infs) for tensor in self.changed]
        infs += [(tensor.label, tensor.new_infs) for tensor in self.added]
        return {
            "new NaNs in": [(label, count) for label, count in nans if count],
            "new infinities in": [(label, count) for label, count in infs if count],
        }

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.changed)
