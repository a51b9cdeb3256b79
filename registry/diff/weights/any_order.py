"""Tells whether two tensors have the same values in any order. Zeros do not count, since layouts pad with them."""

import math
from collections.abc import Iterable

import numpy as np

from registry.diff.weights.quantisation import View
from registry.diff.weights.values import STEP, NotComparable, stored_order
from registry.records.graph import Tensor

_MULTIPLIERS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)  # those of SplitMix64


def norm(tensor: Tensor) -> float:
    """Returns the L2 norm of the finite values, from their statistics."""
    return math.sqrt(_finite_count(tensor)) * math.hypot(tensor.mean or 0, tensor.std or 0)


def have_same_moments(olds: Iterable[Tensor], news: Iterable[Tensor], tolerance: float = 1e-9) -> bool:
    """Compares the sums of the values, and of their squares. Transposing, packing and padding leave those alone."""
    (old_sum, old_norm), (new_sum, new_norm) = _moments(olds), _moments(news)
    return math.isclose(old_norm, new_norm, rel_tol=tolerance / 2) and math.isclose(  # a root halves the error
        old_sum, new_sum, rel_tol=1e-9, abs_tol=tolerance * old_norm
    )


def _moments(tensors: Iterable[Tensor]) -> tuple[float, float]:
    distinct = {tensor.digest: tensor for tensor in tensors}.values()
    return sum(_finite_count(tensor) * (tensor.mean or 0) for tensor in distinct), math.hypot(*map(norm, distinct))


def _finite_count(tensor: Tensor) -> int:
    return tensor.elements - (tensor.nans or 0) - (tensor.infs or 0)


def may_have_same_values(old: Tensor, new: Tensor) -> bool:
    """Rules out nearly all other pairs from the statistics, without reading them."""
    if old.min is None or new.min is None or old.elements - (old.zeros or 0) != new.elements - (new.zeros or 0):
        return False
    return have_same_moments([old], [new])


def have_same_values(old: View, new: View) -> bool:
    try:
        return _digest(old) == _digest(new)
    except NotComparable:
        return False


def _digest(view: View) -> int:
    """Returns the sum of a 64-bit hash of each value. The hash of zero is zero."""
    total = 0
    with np.errstate(all="ignore"):
        for block in stored_order(view):
            for start in range(0, len(block), STEP):
                bits = (block[start : start + STEP].astype(np.float64) + 0.0).view(np.uint64)  # -0.0 becomes 0.0
                for multiplier in _MULTIPLIERS:
                    bits ^= bits >> np.uint64(32)
                    bits *= multiplier
                total += int((bits ^ bits >> np.uint64(31)).sum())
    return total % 2**64
