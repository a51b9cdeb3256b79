"""Lists a version's tensors a page at a time, so that the response stays small for a large model."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, Double, Select, cast, func, select, tuple_

from registry.index import graph_read, schema, versions
from registry.index.cursors import check_limit, decode_cursor, encode_cursor
from registry.protocol.requests import ListTensors
from registry.records.errors import BadInput
from registry.records.graph import Tensor
from registry.records.pages import TensorPage
from registry.records.refs import parse_ref
from registry.records.text import fold, storable
from registry.service.context import Context

_tensors, _rows = schema.tensors.c, schema.versions.c
TENSOR_SORTS: dict[str, ColumnElement[Any]] = {
    "position": _tensors.position,
    "name": _tensors.name,
    "dtype": _tensors.dtype,
    **{name: -func.coalesce(_tensors[name], -1e308) for name in ("bytes", "max", "mean", "std", "nans")},
    "min": func.coalesce(_tensors.min, 1e308),
    "zeros": -func.coalesce(cast(_tensors.zeros, Double) / func.nullif(_tensors.elements, 0), 0),
}


def list_tensors(context: Context, request: ListTensors) -> TensorPage:
    check_limit(request.limit)
    if (key := TENSOR_SORTS.get(request.sort.removeprefix("-"))) is None:
        raise BadInput(f"Tensors are sorted by {', '.join(TENSOR_SORTS)}.", "bad-sort")
    cursor: tuple[int] = decode_cursor(request.cursor, tuple[int]) if request.cursor else (0,)
    ref, start = parse_ref(request.ref), min(max(cursor[0], 0), 2**31 - 2000)
    with context.database.read() as connection:
        version = versions.resolve(connection, ref)
        conditions = [_tensors.version_id == version.id]
        if ref.graph:
            conditions.append(_tensors.graph == graph_read.graph_position(connection, version, ref))
        order = [] if request.sort == "position" else [key.desc() if request.sort.startswith("-") else key]
        page = select(*(_tensors[field] for field in Tensor.__struct_fields__)).where(*conditions)
        page = page.order_by(*order, _tensors.graph, _tensors.position)
        if request.q:
            positions = _matching_positions(connection, page, request.q)
            total = len(positions)
            page = page.where(tuple_(_tensors.graph, _tensors.position).in_(positions[start : start + request.limit]))
        else:
            total = connection.execute(select(func.count()).select_from(schema.tensors).where(*conditions)).scalar_one()
            page = page.offset(start).limit(request.limit)
        tensors = [Tensor(*row) for row in connection.execute(page)]
    return TensorPage(total, tensors, encode_cursor([start + len(tensors)]) if start + len(tensors) < total else None)


def _matching_positions(connection: Connection, tensors: Select[Any], pattern: str) -> list[tuple[int, int]]:
    """Return the graph and position of each tensor whose name or type contains the pattern, in the query's order.

    This is not done in SQL, where `lower` knows only ASCII on SQLite and depends on the locale on PostgreSQL.
    """
    parts = [part for part in fold(storable(pattern)).split("*") if part]
    rows = connection.execute(
        tensors.with_only_columns(_tensors.graph, _tensors.position, _tensors.name, _tensors.dtype)
    )
    return [
        (graph, position)
        for graph, position, name, dtype in rows
        if _contains_in_order(fold(name), parts) or _contains_in_order(dtype, parts)
    ]


def _contains_in_order(text: str, parts: list[str]) -> bool:
    for part in parts:
        _, separator, text = text.partition(part)
        if not separator:
            return False
    return True
