"""Finds the tensors that hold the same values as a version's large tensors, in any order and any format.

Converters transpose weights, which changes a digest but no statistic. So two tensors match if their digests do, or if
their statistics do and the values are varied enough for that to be no coincidence. Each way has an index.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Subquery, and_, case, func, literal_column, or_, select, union

from registry.index.schema import tensors, versions
from registry.index.search.values import Clause
from registry.records.limits import PAYLOAD_MIN

_ROUNDING = 1e-11
"""How far the order of summing may move a mean or a standard deviation, relative to their size."""
_FEWEST_STEPS = 14
"""Four-bit weights span this many whole numbers. With fewer, unrelated tensors may have the same sums."""


class Reference(NamedTuple):
    version_id: int
    graph: int | None
    """The position of one graph, or None for all."""


def sharing(reference: Reference) -> Clause:
    """The other versions that have one of the reference's tensors."""
    return versions.c.id.in_(select(_matches(reference).c.version_id)) & (versions.c.id != reference.version_id)


def shares(connection: Connection, reference: Reference, ids: Sequence[int]) -> dict[int, float]:
    """For each of `ids`, the fraction of the bytes of the reference's large tensors that it also has."""
    own = select(tensors.c.digest, tensors.c.bytes).where(_is_weight_of(tensors, reference)).distinct().subquery()
    total = connection.scalar(select(func.sum(own.c.bytes)))
    common = _matches(reference, ids)
    rows = connection.execute(select(common.c.version_id, func.sum(common.c.bytes)).group_by(common.c.version_id))
    return {version_id: float(shared / total) for version_id, shared in rows}


def _matches(reference: Reference, ids: Sequence[int] | None = None) -> Subquery:
    """A row for each version and each of the reference's tensors that it has."""
    own, other = tensors.alias(), tensors.alias()
    pairs = select(other.c.version_id, own.c.digest, own.c.bytes).where(_is_weight_of(own, reference), _is_large(other))
    if ids is not None:
        pairs = pairs.where((other.c.version_id + 0).in_(ids))  # the sum keeps the planner off the primary key
    tolerance = _tolerance(own.c)
    same_statistics = and_(
        *(other.c[name] == own.c[name] for name in ("elements", "min", "max", "zeros", "nans", "infs")),
        *(other.c[name].between(own.c[name] - tolerance, own.c[name] + tolerance) for name in ("std", "mean")),
    )
    return union(pairs.where(other.c.digest == own.c.digest), pairs.where(same_statistics)).subquery()


def _is_large(table: Any) -> Clause:
    # The limit must be a literal, or the planner cannot tell that the partial indexes apply.
    clause: Clause = table.c.bytes >= literal_column(str(PAYLOAD_MIN))
    return clause


def _is_weight_of(table: Any, reference: Reference) -> Clause:
    """A tensor that repeats one value says nothing about where a model came from."""
    return and_(
        table.c.version_id == reference.version_id,
        *([] if reference.graph is None else [table.c.graph == reference.graph]),
        _is_large(table),
        or_(table.c.min.is_(None), table.c.min < table.c.max),
    )


def _tolerance(tensor: Any) -> ColumnElement[float]:
    """How close the mean and the standard deviation must be. NULL, which matches nothing, if they prove too little."""
    low, high, mean, std = tensor.min, tensor.max, tensor.mean, tensor.std
    # The variance reaches this bound only if there are just two values, as in a mask (Bhatia and Davis).
    has_two_values = std * std > (high - mean) * (mean - low) * (1 - 1e-6)
    has_few_steps = and_(func.round(low) == low, func.round(high) == high, high - low < _FEWEST_STEPS)
    return case(
        (or_(low < -1e100, high > 1e100, std < 1e-100), None),  # PostgreSQL raises an error on overflow and underflow
        (or_(has_two_values, has_few_steps), None),
        else_=(std + func.abs(mean)) * _ROUNDING,
    )
