"""Tells the infinities of a mask, which are meant, from those of a weight that overflowed."""

from collections.abc import Iterable

import numpy as np

from registry.model.dtypes import Array
from registry.model.tensors import StoredTensor
from registry.records.graph import Tensor

# Masks are filled with -1e4, -1e9 or the lowest float. Upwards only "no limit" is meant: 1e5 is a factor.
_LOW, _HIGH = -1e4, 1e30
_READ = 1 << 20


def meant(values: Array) -> Array:
    """With the infinity that each stands for, in place of values that stand for one."""
    return np.where(values <= _LOW, -np.inf, np.where(values >= _HIGH, np.inf, values))


def _bounds(facts: Tensor) -> set[float]:
    return set(meant(np.array([one for one in (facts.min, facts.max) if one is not None])).tolist())


def is_mask(tensor: StoredTensor, facts: Tensor) -> bool:
    """Its finite values, if it has any, end at 0, at 1, or at what stands for an infinity."""
    return tensor.dtype.is_float and _bounds(facts) <= {0, 1, -np.inf, np.inf}


def infinities(tensor: StoredTensor, facts: Tensor) -> set[float]:
    """Which of the two it holds. The index has only their number, so a tensor that has any is read."""
    blocks = tensor.values(_READ) if facts.infs and tensor.dtype.is_float else ()
    return {float(one) for block in blocks for one in np.unique(block[np.isinf(block)])}


def fills(tensors: Iterable[tuple[StoredTensor, Tensor]]) -> set[float]:
    """The infinities that the masks among these hold or stand for."""
    masks = [one for one in tensors if is_mask(*one)]
    return {fill for tensor, facts in masks for fill in infinities(tensor, facts) | _bounds(facts)} - {0, 1}
