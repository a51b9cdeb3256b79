"""The changes in a classical model that its tensors do not show."""

from msgspec import Struct

from registry.records.graph import Forest


class ClassicalChange(Struct):
    """A node whose trees or support vectors differ."""

    name: str
    op_type: str
    old: Forest | None
    new: Forest | None
    """None for a support vector machine, and on the side that lacks the node."""
    structure: list[str]
    """The attributes that differ among those that say where each weight applies, such as `nodes_featureids`."""
    same_weights: bool
