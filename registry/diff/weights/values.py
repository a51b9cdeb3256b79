"""Streams a tensor's values as the graph reads them: dequantised, and transposed or cut where needed."""

import math
from collections.abc import Iterator

import numpy as np

from registry.diff.weights.quantisation import View
from registry.model.dtypes import Array
from registry.model.tensors import StoredTensor

_READ = 1 << 20  # elements read at a time

STEP = 1 << 16  # elements computed with at a time: as float64 they stay in the processor's cache

_STRIP = 1 << 22  # elements of a transposed tensor that are held at once


class NotComparable(Exception):
    pass


def dims(view: View) -> list[int]:
    return [dim for dim in view.shape if dim != 1]


def _read_all(tensor: StoredTensor) -> Array:
    if not tensor.dtype.bits or not tensor.elements:
        raise NotComparable("its scale cannot be read")
    return np.concatenate(list(tensor.values(_READ)))


def stored_order(view: View) -> Iterator[Array]:
    """Yields the values, dequantised if they have a scale, in the order in which they are stored."""
    if view.axes is not None:
        return _permuted(view._replace(axes=None), view.axes)
    if view.part:
        whole, (axis, start, stop) = view._replace(part=None), view.part
        inner = math.prod(whole.shape[axis + 1 :])
        return _columns(stored_order(whole), whole.shape[axis] * inner, start * inner, stop * inner)
    if not view.scale:
        return view.tensor.values(_READ)
    scale, zero = _read_all(view.scale), _read_all(view.zero_point) if view.zero_point else None
    if view.input_scale:
        scale = scale * _read_all(view.input_scale)[0]
    return _from_packed_rows(view, scale, zero) if view.bits else _dequantised(view, scale, zero)


def _dequantised(view: View, scale: Array, zero: Array | None) -> Iterator[Array]:
    shape = view.shape or [1]
    if view.divides:
        scale = np.divide(1, scale, out=np.zeros_like(scale), where=scale != 0)  # NCNN reads a scale of 0 as zeros
        if view.axis == 0 and view.tensor.elements % len(scale) == 0:
            shape = [len(scale), view.tensor.elements // len(scale)]
    axis = view.axis % len(shape)
    length, inner = shape[axis], math.prod(shape[axis + 1 :])
    blocks = -(-length // view.block) if view.block > 0 else 0
    expected = math.prod(shape[:axis]) * blocks * inner if blocks else length
    zero = np.zeros(1, np.float32) if zero is None else zero.astype(np.float32)
    if {len(scale), len(zero)} - {1, expected}:
        raise NotComparable("its scale does not fit its shape")
    for number, values in enumerate(view.tensor.values(STEP)):
        at: Array | int = 0
        if max(len(scale), len(zero)) > 1:
            place = np.arange(number * STEP, number * STEP + len(values))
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
    at_once = max(1, STEP // row_bytes)
    for number, packed in enumerate(view.tensor.values(at_once * row_bytes)):
        part = slice(number * at_once, (number + 1) * at_once)
        values = unpacked(packed).reshape(-1, blocks, view.block) - zero[part, :, None]
        yield (values * scale.reshape(rows, blocks, 1)[part]).reshape(len(values), -1)[:, : view.columns].ravel()


def transposed_order(view: View) -> Iterator[Array]:
    """Yields the values with the last two axes swapped. Each pass gives a strip of columns, which bounds the memory."""
    *batch, rows, columns = dims(view)
    width, size = max(1, _STRIP // rows), rows * columns
    for start in range(0, math.prod(batch) * size, size):
        for first in range(0, columns, width):
            matrix = _columns(stored_order(view), math.prod(view.shape), start, start + size)
            strip = np.concatenate(list(_columns(matrix, columns, first, min(first + width, columns))))
            yield strip.reshape(rows, -1).T.ravel()


def _permuted(view: View, axes: tuple[int, ...]) -> Iterator[Array]:
    if not axes:
        yield from stored_order(view)
    elif axes == (1, 0):
        yield from transposed_order(view)
    else:  # a kernel, which is small enough to hold
        yield np.concatenate(list(stored_order(view))).reshape(dims(view)).transpose(axes).ravel()


def _columns(blocks: Iterator[Array], length: int, start: int, stop: int) -> Iterator[Array]:
    """Reads the stream as rows of `length` values, and keeps those from `start` to `stop` of each."""
    if stop - start == length:
        yield from blocks
        return
    position = 0
    for block in blocks:
        rows = range(-(position % length), len(block), length)
        kept = np.concatenate([block[max(0, row + start) : max(0, row + stop)] for row in rows])
        position += len(block)
        if len(kept):
            yield kept
