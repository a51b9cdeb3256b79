"""Exact statistics of values that arrive a block at a time."""

import math
from dataclasses import dataclass

import numpy as np

from registry.model.dtypes import Array, DType, decode, value_table
from registry.records.recipes import Bytes

_STEP = 1 << 18  # elements: as float64 they stay in the processor's cache
_ROW = 8192  # elements of one dot product: past 10,000, BLAS starts threads that compete with ours


@dataclass(slots=True)
class Statistics:
    finite: int = 0
    min: float = math.inf
    max: float = -math.inf
    mean: float = 0.0
    std: float = 0.0
    zeros: int = 0
    nans: int = 0
    infs: int = 0
    rounding: float = 0.0
    """The true mean less `mean`. Without it, two large means would seem further apart than they are."""

    def add(self, other: "Statistics") -> None:
        self.zeros += other.zeros
        self.nans += other.nans
        self.infs += other.infs
        if not other.finite:
            return
        if not self.finite:
            self.mean, self.std, self.rounding = other.mean, other.std, other.rounding
        else:
            # Chan's merge, on deviations and halves, so that nothing is squared and nothing overflows.
            total = self.finite + other.finite
            ours, theirs = self.finite / total, other.finite / total
            half_gap = other.mean / 2 - self.mean / 2 + (other.rounding - self.rounding) / 2
            between = half_gap * (2 * math.sqrt(ours * theirs))
            self.std = math.hypot(self.std * math.sqrt(ours), other.std * math.sqrt(theirs), between)
            before, half_step = self.mean, half_gap * theirs + self.rounding / 2
            self.mean = before + half_step + half_step
            self.rounding = 2 * (before / 2 - self.mean / 2 + half_step)
        self.finite += other.finite
        self.min, self.max = min(self.min, other.min), max(self.max, other.max)


def measure(dtype: DType, raw: Bytes, count: int) -> Statistics:
    """Of the first `count` values of bytes laid out as `raw_data`."""
    total, view = Statistics(), memoryview(raw)
    if count >= _STEP and (dtype.bits in (2, 4) or (dtype.bits == 8 and dtype.is_float)):
        pairs = count * dtype.bits // 16
        total, view, count = _by_counting(dtype, view[: 2 * pairs]), view[2 * pairs :], count - pairs * 16 // dtype.bits
    for start in range(0, count, _STEP):
        part = view[dtype.byte_size(start) : dtype.byte_size(start + _STEP)]
        total.add(_of(decode(dtype, part, min(_STEP, count - start))))
    return total


def dot(one: Array, other: Array) -> float:
    if not (whole := len(one) - len(one) % _ROW):
        return float(one @ other)
    rows = one[:whole].reshape(-1, 1, _ROW) @ other[:whole].reshape(-1, _ROW, 1)
    return float(rows.sum() + one[whole:] @ other[whole:])


def _by_counting(dtype: DType, raw: memoryview) -> Statistics:
    """Where a byte has few meanings, counting the bytes is several times quicker than decoding them."""
    pairs, seen = np.frombuffer(raw, np.uint16), np.zeros((256, 256), np.int64)
    for start in range(0, len(pairs), _STEP):
        seen += np.bincount(pairs[start : start + _STEP], minlength=1 << 16).reshape(256, 256)
    table = value_table(dtype)
    values, counts = table.ravel().astype(np.float64), np.repeat(seen.sum(0) + seen.sum(1), table.shape[1])
    zeros, nans, infs = (int(counts[which].sum()) for which in (values == 0, np.isnan(values), np.isinf(values)))
    kept = np.isfinite(values) & (counts > 0)
    values, counts = values[kept], counts[kept]
    if not len(values):
        return Statistics(nans=nans, infs=infs)
    mean = float(np.average(values, weights=counts))
    std = math.sqrt(np.average((values - mean) ** 2, weights=counts))
    return Statistics(int(counts.sum()), float(values.min()), float(values.max()), mean, std, zeros, nans, infs)


def _of(values: Array) -> Statistics:
    if values.size == 1 and values.dtype.kind != "c" and math.isfinite(only := float(values[0])):
        return Statistics(1, only, only, only, zeros=int(only == 0))
    found = Statistics(zeros=int(np.count_nonzero(values == 0)))
    if values.dtype.kind == "c":
        found.nans, found.infs = int(np.isnan(values).sum()), int(np.isinf(values).sum())
        return found
    low, high = float(values.min()), float(values.max())
    if not (math.isfinite(low) and math.isfinite(high)):
        found.nans, found.infs = int(np.isnan(values).sum()), int(np.isinf(values).sum())
        values = values[np.isfinite(values)]
        if not values.size:
            return found
        low, high = float(values.min()), float(values.max())
    found.finite, found.min, found.max, found.mean = values.size, low, high, low
    if low != high:
        # Summed from the bound nearest to zero, or the rounding of a large mean would pass for spread.
        origin = min(max(low, 0.0), high)
        wide, scale = values.astype(np.float64), max(origin - low, high - origin)
        if origin:
            wide -= origin
        if 1e-100 < scale < 1e100:
            scale = 1.0
        else:  # the squares would leave float64's range
            wide /= scale
        mean = float(np.einsum("i->", wide)) / wide.size
        wide -= mean
        found.mean = origin + mean * scale
        found.rounding = origin - found.mean + mean * scale
        found.std = math.sqrt(dot(wide, wide) / wide.size) * scale
    return found
