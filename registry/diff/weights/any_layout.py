"""Matches the weights of two graphs by their values alone, in any order of their axes."""

import math
from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

import numpy as np

from registry.diff.group_by_key import groups
from registry.diff.weights.any_order import may_have_same_values
from registry.diff.weights.graph_tensors import GraphTensors
from registry.diff.weights.match import TensorPairs
from registry.diff.weights.quantisation import View
from registry.diff.weights.resemblance import MIN_CORRELATION, MIN_ELEMENTS, standardised
from registry.diff.weights.values import NotComparable, dims, stored_order
from registry.model.dtypes import Array

_SAMPLE = 256
_MAX_PERMUTED_AXES, _MAX_PERMUTED_ELEMENTS = 5, 1 << 25  # only a matrix can be transposed without holding it


class Match(NamedTuple):
    old: View
    new: View
    error: float
    """The relative L2 of a sample of the values."""


class _Samples(NamedTuple):
    view: View
    axes: list[tuple[int, ...]]
    values: Array
    """A row for each order of the axes. The first is the stored order."""


def match_by_values(old: GraphTensors, new: GraphTensors) -> TensorPairs:
    pairs = TensorPairs(old, new)
    for match in matches(old, new):
        pairs.join(match.old, match.new)
    return pairs


def matches(old: GraphTensors, new: GraphTensors) -> Iterator[Match]:
    """Yields pairs of weights, each weight in at most one. Only weights that could have a counterpart are read."""
    for olds, news in groups(weights(old), weights(new), lambda view: math.prod(view.shape)):
        for old_views, new_views in groups(olds, news, old.identity, new.identity):
            for pair in zip(old_views, new_views, strict=False):
                yield Match(*pair, 0)
                olds, news = _without(olds, pair[0]), _without(news, pair[1])
        if olds and news and math.prod(olds[0].shape) >= MIN_ELEMENTS:
            for match in _most_alike(*([*filter(None, map(_sample, views))] for views in (olds, news))):
                yield match
                olds, news = _without(olds, match.old), _without(news, match.new)
        for view in olds:  # too small to sample, or in a layout that splits an axis
            same = (other for other in news if may_have_same_values(old.metadata(view), new.metadata(other)))
            if other := next(same, None):
                yield Match(_flat(view, ()), _flat(other, ()), 0)
                news = _without(news, other)


def weights(tensors: GraphTensors) -> list[View]:
    return [view for view in tensors.views.values() if tensors.role(view) == "weight"]


def _without(views: list[View], view: View) -> list[View]:
    return [other for other in views if other.tensor is not view.tensor]


def _flat(view: View, axes: tuple[int, ...]) -> View:
    return view._replace(axes=axes, transposed=False)


def _most_alike(olds: list[_Samples], news: list[_Samples]) -> Iterator[Match]:
    if not olds or not news:
        return
    old_rows, new_rows = (
        [(samples, row) for samples in side for row in range(len(samples.axes))] for side in (olds, news)
    )
    left, right = (standardised(np.concatenate([samples.values for samples in side])) for side in (olds, news))
    old_stored, new_stored = (np.array([row == 0 for _, row in rows]) for rows in (old_rows, new_rows))
    # Either side may be the one that kept its shape, so each is tried in every order against the other as stored.
    candidates: list[tuple[float, int, int]] = []
    for old_at, new_at in (
        (np.arange(len(left)), new_stored.nonzero()[0]),
        (old_stored.nonzero()[0], np.arange(len(right))),
    ):
        scores = left[old_at] @ right[new_at].T
        rows, columns = (scores >= MIN_CORRELATION).nonzero()
        candidates += zip(-scores[rows, columns], old_at[rows], new_at[columns], strict=True)
    taken: set[int] = set()
    for _, old_index, new_index in sorted(candidates):
        (old, old_row), (new, new_row) = old_rows[old_index], new_rows[new_index]
        if taken.isdisjoint((id(old), id(new))):
            taken |= {id(old), id(new)}
            error = np.linalg.norm(new.values[new_row] - old.values[old_row]) / np.linalg.norm(old.values[old_row])
            yield Match(_flat(old.view, old.axes[old_row]), _flat(new.view, new.axes[new_row]), float(error))


def _sample(view: View) -> _Samples | None:
    """Reads the values at the same places of the flat list, for each order of the axes, in one pass."""
    if view.tensor.indices or not view.tensor.dtype.bits or view.tensor.dtype.numpy.kind == "c":
        return None
    shape = dims(view)
    count, orders = math.prod(shape), list(permutations(range(len(shape)))) if len(shape) <= _MAX_PERMUTED_AXES else []
    if not orders or (len(shape) > 2 and count > _MAX_PERMUTED_ELEMENTS):
        orders = [tuple(range(len(shape)))]
    places = np.random.default_rng(0).choice(count, min(count, _SAMPLE), replace=False)
    strides = np.array([math.prod(shape[axis + 1 :]) for axis in range(len(shape))])
    wanted = np.stack(
        [strides[[*order]] @ np.stack(np.unravel_index(places, [shape[axis] for axis in order])) for order in orders]
    )
    values, start = np.zeros(wanted.shape), 0
    try:
        with np.errstate(all="ignore"):
            for block in stored_order(view):
                inside = (wanted >= start) & (wanted < start + len(block))
                values[inside] = block[wanted[inside] - start]
                start += len(block)
    except NotComparable:
        return None
    return _Samples(view, [(), *orders[1:]], np.nan_to_num(values, posinf=0, neginf=0))
