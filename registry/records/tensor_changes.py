"""How the tensors of two graphs differ."""

from msgspec import Struct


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


class TensorChanges(Struct):
    added: list[TensorRef] = []
    removed: list[TensorRef] = []
    changed: list[TensorChange] = []
    """Most changed first."""
    unchanged: int = 0
    identical_parameters: int = 0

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
