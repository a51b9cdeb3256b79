"""Exact statistics of values that arrive a block at a time."""

import math
from collections.abc import Sequence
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
    """The true mean minus `mean`. Without it, two large means would seem further apart than they are."""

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
            own_share, other_share = self.finite / total, other.finite / total
            half_gap = other.mean / 2 - self.mean / 2 + (other.rounding - self.rounding) / 2
            between = half_gap * (2 * math.sqrt(own_share * other_share))
            self.std = math.hypot(self.std * math.sqrt(own_share), other.std * math.sqrt(other_share), between)
            before, half_step = self.mean, half_gap * other_share + self.rounding / 2
            self.mean = before + half_step + half_step
            self.rounding = 2 * (before / 2 - self.mean / 2 + half_step)
        self.finite += other.finite
        self.min, self.max = min(self.min, other.min), max(self.max, other.max)


def measure(dtype: DType, raw: Bytes, count: int) -> Statistics:
    """Returns the statistics of the first `count` values of `raw_data` bytes."""
    total, view = Statistics(), memoryview(raw)
    if count >= _STEP and (dtype.bits in (2, 4) or (dtype.bits == 8 and dtype.is_float)):
        pairs = count * dtype.bits // 16
        total = _measure_by_histogram(dtype, view[: 2 * pairs])
        view, count = view[2 * pairs :], count - pairs * 16 // dtype.bits
    for start in range(0, count, _STEP):
        part = view[dtype.byte_size(start) : dtype.byte_size(start + _STEP)]
        total.add(_measure_array(decode(dtype, part, min(_STEP, count - start))))
    return total


def measure_each(dtype: DType, raws: Sequence[Bytes], count: int) -> list[Statistics]:
    """Measures blocks of `count` values each. For small ones, calling NumPy takes longer than the arithmetic."""
    if not (len(raws) > 1 and 1 < count < _ROW and dtype.bits >= 8 and dtype.numpy.kind != "c"):
        return [measure(dtype, raw, count) for raw in raws]
    rows = decode(dtype, b"".join(raws), count * len(raws)).reshape(-1, count)
    with np.errstate(all="ignore"):  # rows that are not plain are measured again below
        wide = rows.astype(np.float64)
        low, high = wide.min(axis=1), wide.max(axis=1)
        origin = np.minimum(np.maximum(low, 0.0), high)
        scale = np.maximum(origin - low, high - origin)
        wide -= origin[:, None]
        shift = np.einsum("ij->i", wide) / count
        wide -= shift[:, None]
        mean, std = origin + shift, np.sqrt((wide[:, None, :] @ wide[:, :, None]).ravel() / count)
        columns = (
            (scale > 1e-100) & (scale < 1e100),
            low,
            high,
            mean,
            std,
            (rows == 0).sum(axis=1),
            origin - mean + shift,
        )
    return [
        Statistics(count, low, high, mean, std, zeros, 0, 0, rounding) if is_plain else _measure_array(rows[index])
        for index, (is_plain, low, high, mean, std, zeros, rounding) in enumerate(
            zip(*(column.tolist() for column in columns), strict=True)
        )
    ]


def dot(left: Array, right: Array) -> float:
    if not (aligned := len(left) - len(left) % _ROW):
        return float(left @ right)
    rows = left[:aligned].reshape(-1, 1, _ROW) @ right[:aligned].reshape(-1, _ROW, 1)
    return float(rows.sum() + left[aligned:] @ right[aligned:])


def _measure_by_histogram(dtype: DType, raw: memoryview) -> Statistics:
    """Measures a narrow type from a histogram of its bytes, which is several times faster than decoding them."""
    pairs, histogram = np.frombuffer(raw, np.uint16), np.zeros((256, 256), np.int64)
    for start in range(0, len(pairs), _STEP):
        histogram += np.bincount(pairs[start : start + _STEP], minlength=1 << 16).reshape(256, 256)
    table = value_table(dtype)
    values, counts = table.ravel().astype(np.float64), np.repeat(histogram.sum(0) + histogram.sum(1), table.shape[1])
    zeros, nans, infs = (int(counts[mask].sum()) for mask in (values == 0, np.isnan(values), np.isinf(values)))
    kept = np.isfinite(values) & (counts > 0)
    values, counts = values[kept], counts[kept]
    if not len(values):
        return Statistics(nans=nans, infs=infs)
    mean = float(np.average(values, weights=counts))
    std = math.sqrt(np.average((values - mean) ** 2, weights=counts))
    return Statistics(int(counts.sum()), float(values.min()), float(values.max()), mean, std, zeros, nans, infs)


def _measure_array(values: Array) -> Statistics:
    if values.size == 1 and values.dtype.kind != "c" and math.isfinite(only := float(values[0])):
        return Statistics(1, only, only, only, zeros=int(only == 0))
    stats = Statistics(zeros=int(np.count_nonzero(values == 0)))
    if values.dtype.kind == "c":
        stats.nans, stats.infs = int(np.isnan(values).sum()), int(np.isinf(values).sum())
        return stats
    low, high = float(values.min()), float(values.max())
    if not (math.isfinite(low) and math.isfinite(high)):
        stats.nans, stats.infs = int(np.isnan(values).sum()), int(np.isinf(values).sum())
        values = values[np.isfinite(values)]
        if not values.size:
            return stats
        low, high = float(values.min()), float(values.max())
    stats.finite, stats.min, stats.max, stats.mean = values.size, low, high, low
    if low != high:
        # Sum relative to the bound nearest to zero, or the rounding error of a large mean would inflate the std.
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
        stats.mean = origin + mean * scale
        stats.rounding = origin - stats.mean + mean * scale
        stats.std = math.sqrt(dot(wide, wide) / wide.size) * scale
    return stats
