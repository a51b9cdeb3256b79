"""Matches weights by a sample of their values. That finds one that was converted, and several that were packed."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from registry.diff.weights.quantisation import View
from registry.diff.weights.values import NotComparable, dims, stored_order, transposed_order
from registry.model.dtypes import Array

MAX_TENSORS = 2000  # of one side: each is compared with all of its shape
_SAMPLE, MIN_ELEMENTS = 512, 16
MIN_CORRELATION = 0.85  # by chance, 16 values reach this once in 60,000 tries


def resembling(olds: list[View], news: list[View]) -> Iterator[tuple[View, View]]:
    """Yields (old, new) pairs. One of a pair may be a part of its tensor, and then all its other parts are paired."""
    if not olds or not news or max(len(olds), len(news)) > MAX_TENSORS:
        return
    old, new = _Unmatched(olds), _Unmatched(news)
    for whole in new.views():
        for part, counterpart in old.take_cover(whole):
            new.discard(whole)
            yield counterpart, part
    for whole in old.views():
        yield from new.take_cover(whole)


class _Unmatched:
    def __init__(self, views: list[View]) -> None:
        self._by_shape: dict[tuple[int, ...], dict[int, View]] = defaultdict(dict)
        self._samples: dict[int, Array | None] = {}
        for view in views:
            if view.tensor.dtype.bits and not view.tensor.indices and math.prod(view.shape) >= MIN_ELEMENTS:
                self._by_shape[_shape_as_read(view)][id(view.tensor)] = view

    def views(self) -> list[View]:
        return [view for views in self._by_shape.values() for view in views.values()]

    def discard(self, view: View) -> None:
        self._by_shape[_shape_as_read(view)].pop(id(view.tensor), None)

    def take_cover(self, whole: View) -> list[tuple[View, View]]:
        """Removes and returns the tensors that, side by side, make up `whole`. Each comes after its part of `whole`."""
        for axis in dict.fromkeys((len(whole.shape) - 1, 0)):
            cover, start = list[tuple[View, View]](), 0
            while pair := self._match_at(whole, axis, start, {id(view.tensor) for _, view in cover}):
                cover.append(pair)
                start += pair[0].shape[axis]
            if start == whole.shape[axis]:
                for _, view in cover:
                    self.discard(view)
                return cover
        return []

    def _match_at(self, whole: View, axis: int, start: int, taken: set[int]) -> tuple[View, View] | None:
        length = whole.shape[axis]
        sizes = {size for shape in self._by_shape for size in shape if start + size <= length}
        for size in sorted(sizes, reverse=True):
            part = whole if size == length else whole._replace(part=(axis, start, start + size))
            candidates = [
                view for key, view in self._by_shape.get(_shape_as_read(part), {}).items() if key not in taken
            ]
            if candidates and (sample := _sample(part)) is not None:
                scores = [_correlation(sample, self._sample_of(view)) for view in candidates]
                if max(scores) >= MIN_CORRELATION:
                    return part, candidates[scores.index(max(scores))]
        return None

    def _sample_of(self, view: View) -> Array | None:
        if id(view.tensor) not in self._samples:
            self._samples[id(view.tensor)] = _sample(view)
        return self._samples[id(view.tensor)]


def _is_transposed(view: View) -> bool:
    return view.transposed and len(dims(view)) > 1


def _shape_as_read(view: View) -> tuple[int, ...]:
    shape = dims(view)
    return (*shape[:-2], *shape[:-3:-1]) if _is_transposed(view) else tuple(shape)


def _sample(view: View) -> Array | None:
    """Returns the first values, standardised."""
    sample: Array = np.empty(0)
    try:
        with np.errstate(all="ignore"):
            for block in transposed_order(view) if _is_transposed(view) else stored_order(view):
                sample = np.concatenate([sample, block[: _SAMPLE - len(sample)].real.astype(np.float64)])
                if len(sample) == _SAMPLE:
                    break
            return standardised(sample)
    except NotComparable:
        return None


def standardised(samples: Array) -> Array:
    """Centres each row and gives it the length 1, so that the product of two rows is their correlation."""
    with np.errstate(all="ignore"):
        centred = np.nan_to_num(samples - samples.mean(-1, keepdims=True))
        scaled: Array = np.nan_to_num(centred / np.linalg.norm(centred, axis=-1, keepdims=True))
    return scaled


def _correlation(sample: Array, other: Array | None) -> float:
    if other is None:
        return 0
    return float(sample @ other) if sample.any() or other.any() else 1  # two constants, such as biases of zeros
