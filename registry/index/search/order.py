"""The orders in which versions can be listed. The id of a version breaks ties."""

from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, ColumnElement, FromClause, func, literal, select, true, tuple_

from registry.index.cursors import decode_cursor
from registry.index.schema import metrics, models, opsets, versions
from registry.index.search.values import Clause
from registry.records.errors import BadInput
from registry.records.graph import DEFAULT_DOMAIN
from registry.records.text import fold, storable

Position = tuple[Any, int]
"""A version's sort key and id."""


class Order(NamedTuple):
    key: ColumnElement[Any]
    kind: type
    """The key's type in a cursor."""
    descending: bool
    indexed: tuple[ColumnElement[Any], FromClause] | None = None
    """The key as an indexed column, if it is one, and the tables to read it from."""

    def columns(self) -> tuple[ColumnElement[Any], ...]:
        return (self.key.desc(), versions.c.id.desc()) if self.descending else (self.key, versions.c.id)

    def position(self, cursor: str) -> Position:
        return decode_cursor(cursor, tuple[self.kind, int])  # type: ignore[name-defined]

    def after(self, position: Position | None) -> Clause:
        if position is None:
            return true()
        key = literal(position[0], BigInteger() if self.kind is int else self.key.type)
        own, end = tuple_(self.key, versions.c.id), tuple_(key, literal(position[1], versions.c.id.type))
        return own < end if self.descending else own > end


def _by_column(column: ColumnElement[Any], kind: type) -> Order:
    return Order(column, kind, True, (column, versions))


_OPSET = select(func.max(opsets.c.version)).where(
    opsets.c.architecture_id == versions.c.architecture_id, opsets.c.domain == DEFAULT_DOMAIN
)
_NAME = select(models.c.name_folded).where(models.c.id == versions.c.model_id).correlate(versions)
_MODELS = models.alias()  # or a filter's subquery would take these rows for its own
SORTS = {
    "pushed": _by_column(versions.c.pushed_at, datetime),
    "name": Order(_NAME.scalar_subquery(), str, False, (_MODELS.c.name_folded, versions.join(_MODELS))),
    "version": Order(versions.c.number, int, True),
    "size": _by_column(versions.c.size, int),
    "params": _by_column(versions.c.max_parameters, int),
    "opset": Order(func.coalesce(_OPSET.scalar_subquery(), 0), int, True),
}


def sorted_metric(sort: str) -> str | None:
    kind, colon, key = fold(storable(sort)).removeprefix("-").partition(":")
    return key if colon and kind == "metric" else None


def parse_sort(sort: str) -> Order:
    """A leading `-` reverses the order."""
    name, reverse = fold(storable(sort)).removeprefix("-"), sort.startswith("-")
    if (metric := sorted_metric(sort)) is not None:
        value = select(metrics.c.value).where(metrics.c.version_id == versions.c.id, metrics.c.key_folded == metric)
        missing = 1e308 if reverse else -1e308  # versions without the metric come last
        return Order(func.coalesce(value.scalar_subquery(), missing), float, not reverse)
    if name not in SORTS:
        raise BadInput(f"Cannot sort by '{name}'. Use {', '.join(SORTS)} or metric:KEY.", "bad-sort")
    return SORTS[name]._replace(descending=SORTS[name].descending != reverse)
