"""Distinguishes the intended infinities of a mask from those of a weight that overflowed."""

from collections.abc import Iterable

import numpy as np

from registry.model.dtypes import Array
from registry.model.tensors import StoredTensor
from registry.records.graph import Tensor

# Masks are filled with -1e4, -1e9 or the lowest float. Only a huge positive value means "no limit": 1e5 is a factor.
_LOW, _HIGH = -1e4, 1e30
_READ = 1 << 20


def fills_to_infinity(values: Array) -> Array:
    """Replaces each value that stands for an infinity, such as -1e9, with that infinity."""
    return np.where(values <= _LOW, -np.inf, np.where(values >= _HIGH, np.inf, values))


def _bounds(metadata: Tensor) -> set[float]:
    bounds = [bound for bound in (metadata.min, metadata.max) if bound is not None]
    if all(_LOW < bound < _HIGH for bound in bounds):  # as in nearly every tensor, which spares the calls to NumPy
        return set(bounds)
    return set(fills_to_infinity(np.array(bounds)).tolist())


def is_mask(tensor: StoredTensor, metadata: Tensor) -> bool:
    """True for a float tensor whose finite minimum and maximum, if any, are each 0, 1 or a stand-in for infinity."""
    return tensor.dtype.is_float and _bounds(metadata) <= {0, 1, -np.inf, np.inf}


def is_fill(tensor: StoredTensor, metadata: Tensor) -> bool:
    """True for a constant that is infinite, or stands for an infinity."""
    return tensor.dtype.is_float and not metadata.nans and _bounds(metadata) <= {-np.inf, np.inf}


def infinities(tensor: StoredTensor, metadata: Tensor) -> set[float]:
    """Returns which of -inf and inf the tensor holds. The index has only a count, so a tensor with any is read."""
    blocks = tensor.values(_READ) if metadata.infs and tensor.dtype.is_float else ()
    return {float(value) for block in blocks for value in np.unique(block[np.isinf(block)])}


def fills(tensors: Iterable[tuple[StoredTensor, Tensor]]) -> set[float]:
    """Returns the infinities that the masks among these tensors hold or stand for."""
    masks = [(tensor, metadata) for tensor, metadata in tensors if is_mask(tensor, metadata)]
    return {fill for tensor, metadata in masks for fill in infinities(tensor, metadata) | _bounds(metadata)} - {0, 1}
