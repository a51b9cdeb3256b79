"""Measures how far one model's outputs are from another's."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from registry.records.run import OutputComparison

Array = NDArray[Any]
_MOST_CLASSES = 1024
_LEAST_ROWS = 4
_ROUNDING = 1e-6
_MASKED = -1e9  # a score that stands for minus infinity would drown the others
_BLOCK = 1 << 17  # values that are widened to float64 at once, since an output can have hundreds of megabytes


def as_array(value: Any) -> Array:
    """A tensor as it is. A sequence of maps, as ZipMap gives, has a row for each. Other sequences are joined flat."""
    if isinstance(value, np.ndarray):
        return value
    items = [value] if isinstance(value, dict) else list(value or ())
    if items and isinstance(items[0], dict):
        return np.array([[row[key] for key in sorted(row)] for row in items])
    return np.concatenate([as_array(item).ravel() for item in items]) if items else np.zeros(0)


def is_float(arrays: list[Array]) -> bool:
    return all(array.dtype.kind == "f" for array in arrays)


def compare_output(name: str, olds: list[Array], news: list[Array]) -> OutputComparison:
    """`olds` and `news` are one output's values for each input."""
    pairs = [(old, new) for old, new in zip(olds, news, strict=True) if old.shape == new.shape]
    result = OutputComparison(name)
    if len(pairs) < len(olds):
        old, new = next((old, new) for old, new in zip(olds, news, strict=True) if old.shape != new.shape)
        result.note = f"the shape {list(old.shape)} became {list(new.shape)}"
    if not (pairs := [pair for pair in pairs if pair[0].size]):
        return result
    if not is_float([array for pair in pairs for array in pair]):
        result.top1 = sum(int(np.sum(old == new)) for old, new in pairs) / sum(old.size for old, _ in pairs)
        return result
    sums, largest, agreeing, rows = np.zeros(4), None, 0, 0
    for old, new in pairs:
        for before, after in _blocks(old.reshape(-1, 1), new.reshape(-1, 1)):
            counted = np.maximum(before, after) > _MASKED
            if not counted.all():
                before, after = before[counted], after[counted]
            if before.size:
                error = after - before
                with np.errstate(over="ignore"):
                    sums += _square(before), _square(after), float(np.vdot(before, after)), _square(error)
                largest = max(largest or 0, float(np.abs(error).max()))
        if old.ndim and old.shape[-1] > 1:
            agreeing += int(np.sum((old.argmax(-1) == new.argmax(-1)) & (np.isnan(old) == np.isnan(new)).all(-1)))
            rows += old.size // old.shape[-1]
    old_norm, new_norm, product, error_norm = map(float, sums)
    result.max_abs, result.top1 = largest, agreeing / rows if rows else None
    if largest is not None and np.isfinite(sums).all():
        result.relative_l2 = math.sqrt(error_norm / old_norm) if old_norm else None if error_norm else 0.0
        if old_norm and new_norm:
            result.cosine = min(1, max(-1, product / math.sqrt(old_norm) / math.sqrt(new_norm)))
    return result


def _blocks(old: Array, new: Array) -> Iterator[tuple[Array, Array]]:
    """Yields the rows that are finite in both matrices, a few at a time, as float64."""
    step = max(1, _BLOCK // old.shape[1])
    for start in range(0, len(old), step):
        before, after = old[start : start + step], new[start : start + step]
        if not (finite := np.isfinite(before) & np.isfinite(after)).all():
            rows = finite.all(1)
            before, after = before[rows], after[rows]
        yield before.astype(np.float64), after.astype(np.float64)


def _square(array: Array) -> float:
    return float(np.vdot(array, array))


def exceeds(comparison: OutputComparison, tolerance: float) -> bool:
    """For float outputs. With no relative error, as against zeros, any error past rounding counts."""
    if comparison.relative_l2 is None:
        return (comparison.max_abs or 0) > _ROUNDING
    return comparison.relative_l2 > tolerance


def is_repeatable(first: Array, second: Array) -> bool:
    """False if two runs on one input differ, as they do with random ops."""
    if first.shape != second.shape or not is_float([first]):
        return np.array_equal(first, second)
    return np.allclose(first, second, 1e-3, 1e-4, equal_nan=True)


def new_non_finite(olds: list[Array], news: list[Array]) -> str | None:
    """`NaN` or `infinities`, if the new output has them where the old does not."""
    for word, test in (("NaN", np.isnan), ("infinities", np.isinf)):
        for old, new in zip(olds, news, strict=True):
            if not (flagged := test(new)).any():
                continue
            # A mask's -1e9 becomes an infinity in float16.
            excused = (
                ~((old > np.float64(_MASKED)) & (old < np.float64(1e30))) if word == "infinities" else np.isnan(old)
            )
            if (flagged & ~(excused if old.shape == new.shape else excused.any())).any():
                return word
    return None


def is_constant(arrays: list[Array]) -> bool:
    """True if the output is the same for every input or, for a single input, the same in every element."""
    first = arrays[0]
    if not first.size or any(array.shape != first.shape for array in arrays):
        return False
    others = arrays[1:] or [np.full_like(first, first.flat[0])]
    return all(np.allclose(array, first, _ROUNDING, 0) for array in others)


def is_inverted(olds: list[Array], news: list[Array], comparison: OutputComparison) -> bool:
    """True if the output moves against the old one from input to input, and its answers are the opposite.

    The cosine alone misses probabilities, which are all positive, and a new head has a negative one by chance.
    """
    rows = _Rows(olds, news)
    if not (means := rows.means()):
        return (comparison.cosine or 0) < -0.9
    if (comparison.top1 or 0) >= 0.5:
        return False
    sums = np.zeros(3)
    for old, new in rows:
        before, after = old - means[0], new - means[1]
        sums += _square(before), _square(after), np.vdot(before, after)
    scale = math.sqrt(sums[0]) * math.sqrt(sums[1])
    return bool(scale and sums[2] / scale < -0.8)


def label_shares(arrays: list[Array]) -> Array:
    """The share of each distinct value."""
    _, counts = np.unique(np.concatenate([array.ravel() for array in arrays]), return_counts=True)
    return np.asarray(counts / max(counts.sum(), 1))


def reordered_columns(olds: list[Array], news: list[Array]) -> list[int]:
    """The positions along the last axis, if any, that hold each other's old values, as swapped classes do."""
    rows = _Rows(olds, news)
    if not 1 < rows.width <= _MOST_CLASSES or not (means := rows.means()):
        return []
    distances = np.zeros((rows.width, rows.width))  # squared, less a constant for each new column
    for old, new in rows:
        distances += (old * old).sum(0) - 2 * new.T @ old
    nearest = distances.argmin(1)
    moved = [index for index, source in enumerate(nearest) if index != source]
    if not moved or len(set(nearest)) < len(nearest):
        return []
    for old_centre, new_centre in ((0, 0), means):
        errors = np.zeros(2)
        for old, new in rows:
            before, after = old - old_centre, new - new_centre
            errors += _square(after - before[:, nearest]), _square(after - before)
        if not math.sqrt(errors[0]) < 0.5 * math.sqrt(errors[1]):
            return []
    return moved


class _Rows:
    """Both outputs as blocks of finite rows along their last axis, for the inputs that give the first one's width."""

    def __init__(self, olds: list[Array], news: list[Array]) -> None:
        last = olds[0].shape[-1:]
        self.width = math.prod(last)
        self._pairs = [
            (old, new)
            for old, new in zip(olds, news, strict=True)
            if old.shape == new.shape and old.shape[-1:] == last and old.size
        ]

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        for old, new in self._pairs:
            yield from _blocks(old.reshape(-1, self.width), new.reshape(-1, self.width))

    def means(self) -> tuple[Array, Array] | None:
        """The mean of each old and each new column, or None if there are too few rows."""
        count, sums = 0, np.zeros((2, self.width))
        for old, new in self:
            count += len(old)
            sums += old.sum(0), new.sum(0)
        return (sums[0] / count, sums[1] / count) if count >= _LEAST_ROWS else None


def level(arrays: list[Array]) -> float:
    """The root mean square of the finite values, for the median input. Noise makes some inputs blow up."""
    finite = (array[np.isfinite(array)].astype(np.float64) for array in arrays)
    return float(np.median([math.sqrt(values @ values / values.size) for values in finite if values.size] or [0]))
