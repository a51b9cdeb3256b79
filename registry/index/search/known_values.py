"""The values that each search key can take, for completion and corrections. Versions in the trash add none."""

from collections.abc import Callable, Iterable
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, Subquery, Text, case, cast, func, select

from registry.compat.targets import builtin
from registry.index import schema, targets
from registry.index.schema import descriptions, graphs, models, operators, ops, opsets, versions
from registry.index.search.values import Clause, matches
from registry.index.versions import LIVE
from registry.records.graph import DEFAULT_DOMAIN, ONNX
from registry.records.text import fold

Source = Callable[[Connection, str, int], list[str]]
"""Given a text and a limit, lists the values that contain the text."""


def _live(*conditions: Clause) -> Clause:
    return select(versions.c.id).where(LIVE, *conditions).correlate_except(versions).exists()


def live_architecture(column: ColumnElement[Any]) -> Clause:
    return _live(versions.c.architecture_id == column)


def _stored(value: ColumnElement[Any], folded: ColumnElement[Any], *conditions: Clause) -> Source:
    def source(connection: Connection, text: str, limit: int) -> list[str]:
        rows: Select[Any] = select(value).where(value != "", matches(folded, f"*{text}*"), *conditions).distinct()
        # Those that start with the text come first, so that the limit does not cut the likeliest.
        starting = rows.where(matches(folded, f"{text}*")).order_by(value).limit(limit)
        values = sorted(connection.scalars(starting), key=fold)
        if text and len(values) < limit:
            others = rows.where(~matches(folded, f"{text}*")).order_by(value).limit(limit - len(values))
            values += sorted(connection.scalars(others), key=fold)
        return values

    return source


def _containing(values: Iterable[str], text: str, limit: int) -> list[str]:
    containing = (value for value in values if fold(text) in fold(value))
    return sorted(containing, key=lambda value: not fold(value).startswith(fold(text)))[:limit]


def fixed(values: Iterable[str]) -> Source:
    return lambda _, text, limit: _containing(values, text, limit)


def _chained(*sources: Source) -> Source:
    def source(connection: Connection, text: str, limit: int) -> list[str]:
        return list(dict.fromkeys(value for part in sources for value in part(connection, text, limit)))[:limit]

    return source


def target_names(connection: Connection, text: str, limit: int) -> list[str]:
    added = (target.name for target in targets.added(connection))
    return _containing([*added, *builtin.all_names()[::-1]], text, limit)


def signature(direction: str) -> Source:
    table = schema.signatures.c
    live = table.direction == direction, live_architecture(table.architecture_id)
    return _chained(
        _stored(table.name, table.name_folded, *live),
        _stored(table.dtype, table.dtype, *live),
        _stored(table.pattern, table.pattern, table.rank.is_not(None), *live),
    )


def _live_labels(table: Any, *columns: ColumnElement[Any]) -> Subquery:
    """Many versions share a label, so patterns and sorts come after the duplicates are gone."""
    in_trash = select(versions.c.id).where(versions.c.id == table.c.version_id, ~LIVE).exists()
    return select(*columns).where(~in_trash).distinct().subquery()


def _keys(table: Any) -> Source:
    key = _live_labels(table, table.c.key_folded).c.key_folded
    return _stored(key, key)


def keys_and_values(table: Any) -> Source:
    labels = _live_labels(table, table.c.key_folded, table.c.value_folded).c
    pair = labels.key_folded + "=" + labels.value_folded
    is_short = func.length(labels.value_folded) <= 100  # a whole config is no use as a completion
    return _chained(_keys(table), _stored(pair, pair, is_short))


def _label(domain: ColumnElement[Any], joint: str, name: ColumnElement[Any]) -> ColumnElement[Any]:
    return case((domain == DEFAULT_DOMAIN, name), else_=domain + joint + name)


OPERATOR_IS_USED = (
    select(ops.c.operator_id)
    .where(ops.c.operator_id == operators.c.id, live_architecture(ops.c.architecture_id))
    .correlate(operators)
    .exists()
)
_OP = _label(operators.c.domain, ".", operators.c.op_type).label("op")
_OPSET = _label(opsets.c.domain_folded, "=", cast(opsets.c.version, Text)).label("opset")
_OF_ONNX = (opsets.c.architecture_id == graphs.c.architecture_id, opsets.c.graph == graphs.c.graph)

OPS = _stored(_OP, _label(operators.c.domain_folded, ".", operators.c.op_type_folded), OPERATOR_IS_USED)
DOMAINS = _stored(operators.c.domain, operators.c.domain_folded, OPERATOR_IS_USED)
OPSETS = _stored(_OPSET, _OPSET, *_OF_ONNX, graphs.c.format == ONNX, live_architecture(opsets.c.architecture_id))
PRODUCERS = _stored(graphs.c.producer_name, graphs.c.producer_folded, live_architecture(graphs.c.architecture_id))
DTYPES = _stored(schema.weights.c.dtype, schema.weights.c.dtype, live_architecture(schema.weights.c.architecture_id))
NAMES = _stored(models.c.name, models.c.name_folded, _live(versions.c.model_id == models.c.id))
OWNERS = _stored(
    descriptions.c.owner, descriptions.c.owner_folded, _live(versions.c.model_id == descriptions.c.model_id)
)
ALIASES = _chained(_stored(schema.aliases.c.name, schema.aliases.c.name), fixed(["latest"]))
METRICS = _keys(schema.metrics)
