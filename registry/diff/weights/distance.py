"""Measures how far one tensor's values are from another's. Both are streamed."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from registry.diff.weights.masks import fills_to_infinity
from registry.diff.weights.quantisation import View
from registry.model.dtypes import Array
from registry.model.statistics import dot
from registry.model.tensors import StoredTensor
from registry.records.sources import Range

_READ = 1 << 20  # elements read at a time
_STEP = 1 << 16  # elements computed with at a time: as float64 they stay in the processor's cache
_STRIP = 1 << 22  # elements of a transposed tensor that are held at once
_QUANTISED_TYPES = ("int8", "uint8", "int4", "uint4", "int2", "uint2", "int16", "uint16", "int32")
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
    non_finite: Counter[str]
    """Keyed by TensorChange's field names, such as `new_nans`."""
    note: str


class NotComparable(Exception):
    pass


def distance(old: View, new: View, *, mask: bool = False) -> Distance:
    """`mask` is True if the new tensor is a mask. Raises NotComparable, with the reason."""
    transposed = _needs_transpose(old, new)
    notes = []
    if old.scale or new.scale:
        notes.append("dequantised")
    if transposed:
        notes.append("transposed")
    with np.errstate(all="ignore"):
        return _measure(_values(old), _transposed(new, *_dims(new)) if transposed else _values(new), notes, mask)


def reads(old: View, new: View) -> list[list[Range]]:
    """Returns the byte ranges that `distance` will read, for `fetching_ahead`."""
    try:
        _needs_transpose(old, new)
    except NotComparable:
        return []
    factors = (tensor for view in (old, new) for tensor in (view.scale, view.zero_point, view.input_scale) if tensor)
    return [*(tensor.ranges for tensor in factors), old.tensor.ranges + new.tensor.ranges]


def _dims(view: View) -> list[int]:
    return [dim for dim in view.shape if dim != 1]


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
    before, after = _dims(old), _dims(new)
    transposed = old.transposed != new.transposed and len(before) == 2 and before == after[::-1]
    if before != after and not transposed:
        raise NotComparable("another shape")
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
    relative: float | None = None  # a change from all zeros has no relative size
    if old_squares:
        relative = math.sqrt(delta_squares / old_squares)
    elif not delta_squares:
        relative = 0.0
    lengths = math.sqrt(old_squares) * math.sqrt(new_squares)
    cosine = float(np.clip(product / lengths, -1, 1)) if lengths else None
    max_abs, relative, cosine = (
        figure if figure is None or math.isfinite(figure) else None for figure in (largest, relative, cosine)
    )
    return Distance(max_abs, relative, cosine, counts, ", ".join(notes))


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
            count = min(len(old), len(new), _STEP)
            yield old[:count], new[:count]
            old, new = old[count:], new[count:]


def _read_all(tensor: StoredTensor) -> Array:
    if not tensor.dtype.bits or not tensor.elements:
        raise NotComparable("its scale cannot be read")
    return np.concatenate(list(tensor.values(_READ)))


def _values(view: View) -> Iterator[Array]:
    """Yields the values, dequantised if they have a scale, in the order in which they are stored."""
    if not view.scale:
        return view.tensor.values(_READ)
    scale, zero = _read_all(view.scale), _read_all(view.zero_point) if view.zero_point else None
    if view.input_scale:
        scale = scale * _read_all(view.input_scale)[0]
    return _from_packed_rows(view, scale, zero) if view.bits else _dequantised(view, scale, zero)


def _dequantised(view: View, scale: Array, zero: Array | None) -> Iterator[Array]:
    shape = view.shape or [1]
    axis = view.axis % len(shape)
    length, inner = shape[axis], math.prod(shape[axis + 1 :])
    blocks = -(-length // view.block) if view.block > 0 else 0
    expected = math.prod(shape[:axis]) * blocks * inner if blocks else length
    zero = np.zeros(1, np.float32) if zero is None else zero.astype(np.float32)
    if {len(scale), len(zero)} - {1, expected}:
        raise NotComparable("its scale does not fit its shape")
    for number, values in enumerate(view.tensor.values(_STEP)):
        at: Array | int = 0
        if max(len(scale), len(zero)) > 1:
            place = np.arange(number * _STEP, number * _STEP + len(values))
            at = place // inner % length
            if blocks:
                at = (place // (inner * length) * blocks + at // view.block) * inner + place % inner
        yield (values.astype(np.float32) - zero.take(at, mode="clip")) * scale.take(at, mode="clip")


def _from_packed_rows(view: View, scale: Array, zero: Array | None) -> Iterator[Array]:
    """Dequantises a MatMulNBits weight, which has a row for each output, in blocks with a scale each."""
    rows, blocks = view.shape[0], -(-view.columns // max(view.block, 1))
    fits = view.bits in (2, 4, 8) and view.tensor.elements * 8 == rows * blocks * view.block * view.bits > 0
    if (
        not fits
        or view.tensor.dtype.name != "uint8"
        or len(scale) != rows * blocks
        or (zero is not None and len(zero) % rows)
    ):
        raise NotComparable("its packing is not known")

    def unpacked(packed: Array) -> Array:
        values: Array = packed[:, None] >> np.arange(0, 8, view.bits, dtype=np.uint8) & (1 << view.bits) - 1
        return values

    if zero is None:
        zero = np.full(len(scale), 1 << view.bits - 1, np.float32)
    zero = (unpacked(zero) if zero.dtype == np.uint8 else zero).reshape(rows, -1)[:, :blocks].astype(np.float32)
    if zero.shape != (rows, blocks):
        raise NotComparable("its packing is not known")
    row_bytes = view.tensor.elements // rows
    at_once = max(1, _STEP // row_bytes)
    for number, packed in enumerate(view.tensor.values(at_once * row_bytes)):
        part = slice(number * at_once, (number + 1) * at_once)
        values = unpacked(packed).reshape(-1, blocks, view.block) - zero[part, :, None]
        yield (values * scale.reshape(rows, blocks, 1)[part]).reshape(len(values), -1)[:, : view.columns].ravel()


def _transposed(view: View, rows: int, columns: int) -> Iterator[Array]:
    """Yields the transposed values, a strip of columns for each pass over the tensor, so that memory stays bounded."""
    width = max(1, _STRIP // rows)
    for first in range(0, columns, width):
        strips, pending = [], np.empty(0, np.float32)
        for values in _values(view):
            pending = np.concatenate([pending, values])
            complete = len(pending) - len(pending) % columns
            strips.append(pending[:complete].reshape(-1, columns)[:, first : first + width].T.copy())
            pending = pending[complete:]
        yield np.concatenate(strips, axis=1).ravel()
