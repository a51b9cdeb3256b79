"""Measures many small tensors at once, since a call to NumPy costs more than the arithmetic on one of them."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from registry.diff.weights.distance import Distance, Sums, figures_of
from registry.diff.weights.quantisation import View
from registry.diff.weights.values import STEP
from registry.model.dtypes import Array, DType, decode

_SMALL = 1024  # elements


def small_distances(pairs: Sequence[tuple[View, View]]) -> dict[int, Distance]:
    """Returns what `distance` would, by position, for the pairs that are small, finite and compared as stored."""
    alike: dict[tuple[DType, int], list[int]] = defaultdict(list)
    for position, (old, new) in enumerate(pairs):
        is_alike = old.tensor.dtype == new.tensor.dtype and old.tensor.shape == new.tensor.shape
        if is_alike and old.transposed == new.transposed and _is_small_and_plain(old) and _is_small_and_plain(new):
            alike[old.tensor.dtype, old.tensor.elements].append(position)
    distances = {}
    for (dtype, count), positions in alike.items():
        for start in range(0, len(positions), STEP // count):
            batch = positions[start : start + STEP // count]
            with np.errstate(all="ignore"):
                olds, news = (_rows(dtype, count, [pairs[position][side] for position in batch]) for side in (0, 1))
                delta = news - olds
                squares = (_dots(rows, rows) for rows in (delta, olds, news))
                sums = np.stack((abs(delta).max(axis=1), *squares, _dots(olds, news)), axis=1)
                are_finite = np.isfinite(sums.sum(axis=1)).tolist()
            for position, row, is_finite in zip(batch, sums.tolist(), are_finite, strict=True):
                if is_finite:
                    distances[position] = figures_of(Sums(*row), {}, "")
    return distances


def _is_small_and_plain(view: View) -> bool:
    tensor = view.tensor
    if view.scale or view.bits or view.part or view.axes is not None or tensor.location or tensor.indices:
        return False
    return 0 < tensor.elements <= _SMALL and tensor.dtype.bits >= 8 and tensor.dtype.numpy.kind != "c"


def _rows(dtype: DType, count: int, views: list[View]) -> Array:
    raw = b"".join([view.tensor.inline_bytes() for view in views])
    return decode(dtype, raw, count * len(views)).astype(np.float64).reshape(-1, count)


def _dots(left: Array, right: Array) -> Array:
    products: Array = left[:, None, :] @ right[:, :, None]
    return products.ravel()
