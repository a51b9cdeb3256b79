"""Decides whether a changed tensor is a new one, or the old one moved."""

from registry.records.tensor_changes import TensorChange

_UNRELATED = 0.5  # below this cosine, the new values count as unrelated to the old


def is_replaced(change: TensorChange) -> bool:
    return change.relative_l2 is None or (change.relative_l2 > 0.5 and abs(change.cosine or 0) < _UNRELATED)
