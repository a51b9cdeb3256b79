"""Measures how far one tensor's values are from another's. Both are streamed."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from registry.diff.weights.masks import fills_to_infinity
from registry.diff.weights.quantisation import View
from registry.diff.weights.values import (
    STEP,
    NotComparable,
    dims,
    stored_order,
    transposed_order,
)
from registry.model.dtypes import Array
from registry.model.statistics import dot
from registry.records.sources import Range

_QUANTISED_TYPES = ("int8", "uint8", "int4", "uint4", "int2", "uint2", "int16", "uint16", "int32")
ANOTHER_SHAPE = "another shape"
_NOTES = {
    "new_infs": "became infinite",
    "mask_infs": "became infinite in a mask",
    "gone_nans": "ceased to be NaN",
    "gone_infs": "ceased to be infinite",
}


class Distance(NamedTuple):
    max_abs: float | None
    relative_l2: float | None
    cosine: float | None
    non_finite: dict[str, int]
    """Keyed by TensorChange's field names, such as `new_nans`."""
    note: str
    old_norm: float = 0
    """The L2 norm of the old values that were compared."""
    delta_norm: float = 0


class Sums(NamedTuple):
    largest: float
    """The largest absolute difference."""
    delta_squares: float
    old_squares: float
    new_squares: float
    product: float


def distance(old: View, new: View, *, mask: bool = False) -> Distance:
    """`mask` is True if the new tensor is a mask. Raises NotComparable, with the reason."""
    transposed = _needs_transpose(old, new)
    notes = []
    if old.scale or new.scale:
        notes.append("dequantised")
    if transposed:
        notes.append("transposed")
    with np.errstate(all="ignore"):
        return _measure(stored_order(old), transposed_order(new) if transposed else stored_order(new), notes, mask)


def reads(old: View, new: View) -> list[list[Range]]:
    """Returns the byte ranges that `distance` will read, for `fetching_ahead`."""
    try:
        _needs_transpose(old, new)
    except NotComparable:
        return []
    factors = (tensor for view in (old, new) for tensor in (view.scale, view.zero_point, view.input_scale) if tensor)
    return [*(tensor.ranges for tensor in factors), old.tensor.ranges + new.tensor.ranges]


def _needs_transpose(old: View, new: View) -> bool:
    """True if the new tensor must be transposed. Raises NotComparable if types or shapes rule out a comparison."""
    tensors = old.tensor, new.tensor
    if not all(tensor.dtype.bits for tensor in tensors):
        raise NotComparable("not numbers")
    if any(tensor.indices or tensor.dtype.numpy.kind == "c" for tensor in tensors):
        raise NotComparable("sparse or complex")
    if old.tensor.dtype != new.tensor.dtype or bool(old.scale) != bool(new.scale):
        indices = any(tensor.dtype.name == "int64" for tensor in tensors)
        if not indices and any(not view.scale and view.tensor.dtype.name in _QUANTISED_TYPES for view in (old, new)):
            raise NotComparable("quantised, and its scale was not found")
    before, after = dims(old), dims(new)
    transposed = old.transposed != new.transposed and len(before) > 1 and before == [*after[:-2], *after[:-3:-1]]
    if before != after and not transposed:
        raise NotComparable(ANOTHER_SHAPE)
    return transposed


def _measure(olds: Iterable[Array], news: Iterable[Array], notes: list[str], mask: bool) -> Distance:
    largest = delta_squares = old_squares = new_squares = product = 0.0
    compared, counts = 0, Counter[str]()
    for before, after in _aligned_blocks(iter(olds), iter(news)):
        old, new = before.astype(np.float64), after.astype(np.float64)
        squares = dot(old, old), dot(new, new)
        compared += len(old)
        if not math.isfinite(sum(squares)):
            finite = np.isfinite(old) & np.isfinite(new)
            compared -= int((~finite).sum())
            counts.update(_count_non_finite(old, new, mask))
            old, new = np.where(finite, old, 0), np.where(finite, new, 0)
            squares = dot(old, old), dot(new, new)
        product += dot(old, new)
        new -= old
        largest = max(largest, float(new.max()), -float(new.min()))
        delta_squares, old_squares, new_squares = (
            delta_squares + dot(new, new),
            old_squares + squares[0],
            new_squares + squares[1],
        )
    notes += [f"{counts[key]:,} {text}" for key, text in _NOTES.items() if counts[key]]
    if not compared:
        return Distance(None, None, None, counts, ", ".join(["not comparable: no finite values", *notes]))
    return figures_of(Sums(largest, delta_squares, old_squares, new_squares, product), counts, ", ".join(notes))


def figures_of(sums: Sums, non_finite: dict[str, int], note: str) -> Distance:
    largest, delta_squares, old_squares, new_squares, product = sums
    relative: float | None = None  # a change from all zeros has no relative size
    if old_squares:
        relative = math.sqrt(delta_squares / old_squares)
    elif not delta_squares:
        relative = 0.0
    lengths = math.sqrt(old_squares) * math.sqrt(new_squares)
    cosine = min(max(product / lengths, -1.0), 1.0) if lengths else None
    return Distance(
        _finite(largest), _finite(relative), _finite(cosine), non_finite, note, old_squares**0.5, delta_squares**0.5
    )


def _finite(figure: float | None) -> float | None:
    return figure if figure is None or math.isfinite(figure) else None


def _count_non_finite(old: Array, new: Array, mask: bool) -> dict[str, int]:
    became = np.isinf(new) & (old != new)
    filled = became & (fills_to_infinity(old) == new) & mask
    places = {
        "new_nans": np.isnan(new) & ~np.isnan(old),
        "new_infs": became & ~filled,
        "mask_infs": filled,
        "gone_nans": np.isnan(old) & np.isfinite(new),
        "gone_infs": np.isinf(old) & np.isfinite(new),
    }
    return {key: int(where.sum()) for key, where in places.items()}


def _aligned_blocks(olds: Iterator[Array], news: Iterator[Array]) -> Iterator[tuple[Array, Array]]:
    """Yields blocks of equal length from the two streams."""
    new = np.empty(0)
    for old in olds:
        while len(old):
            new = new if len(new) else next(news)
            count = min(len(old), len(new), STEP)
            yield old[:count], new[:count]
            old, new = old[count:], new[count:]
