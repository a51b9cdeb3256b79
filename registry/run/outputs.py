"""Measures how far one model's outputs are from another's."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from registry.records.run import OutputComparison

Array = NDArray[Any]
_MOST_CLASSES = 1024
_LEAST_ROWS = 4
_ROUNDING = 1e-6
_MASKED = -1e9  # a score that stands for minus infinity would drown the others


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
        finite = np.isfinite(old) & np.isfinite(new) & (np.maximum(old, new) > np.float64(_MASKED))
        if finite.any():
            before, after = old[finite].astype(np.float64), new[finite].astype(np.float64)
            error = after - before
            with np.errstate(over="ignore"):
                sums += before @ before, after @ after, before @ after, error @ error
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
            # A mask's -1e9 becomes an infinity in float16.
            excused = (
                ~((old > np.float64(_MASKED)) & (old < np.float64(1e30))) if word == "infinities" else np.isnan(old)
            )
            if (test(new) & ~(excused if old.shape == new.shape else excused.any())).any():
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
    if not (matrices := _rows(olds, news)):
        return (comparison.cosine or 0) < -0.9
    old, new = (matrix - matrix.mean(0) for matrix in matrices)
    scale = np.linalg.norm(old) * np.linalg.norm(new)
    return bool(scale and np.vdot(old, new) / scale < -0.8 and (comparison.top1 or 0) < 0.5)


def label_shares(arrays: list[Array]) -> Array:
    """The share of each distinct value."""
    _, counts = np.unique(np.concatenate([array.ravel() for array in arrays]), return_counts=True)
    return np.asarray(counts / max(counts.sum(), 1))


def reordered_columns(olds: list[Array], news: list[Array]) -> list[int]:
    """The positions along the last axis, if any, that hold each other's old values, as swapped classes do."""
    if not (matrices := _rows(olds, news)) or not 1 < matrices[0].shape[1] <= _MOST_CLASSES:
        return []
    old, new = matrices
    nearest = ((old * old).sum(0) - 2 * new.T @ old).argmin(1)
    if len(set(nearest)) < len(nearest):
        return []
    for before, after in ((old, new), (old - old.mean(0), new - new.mean(0))):
        if not np.linalg.norm(after - before[:, nearest]) < 0.5 * np.linalg.norm(after - before):
            return []
    return [index for index, source in enumerate(nearest) if index != source]


def _rows(olds: list[Array], news: list[Array]) -> tuple[Array, Array] | None:
    """Both outputs as finite rows along their last axis, if there are enough of one width."""
    width = olds[0].shape[-1:]
    pairs = [
        pair for pair in zip(olds, news, strict=True) if pair[0].shape == pair[1].shape and pair[0].shape[-1:] == width
    ]
    if not pairs or 0 in width:
        return None
    old, new = (np.concatenate([pair[side].reshape(-1, *width or (1,)) for pair in pairs]) for side in (0, 1))
    finite = np.isfinite(old).all(1) & np.isfinite(new).all(1)
    return (old[finite].astype(np.float64), new[finite].astype(np.float64)) if finite.sum() >= _LEAST_ROWS else None


def level(arrays: list[Array]) -> float:
    """The root mean square of the finite values, for the median input. Noise makes some inputs blow up."""
    finite = (array[np.isfinite(array)].astype(np.float64) for array in arrays)
    return float(np.median([math.sqrt(values @ values / values.size) for values in finite if values.size] or [0]))
