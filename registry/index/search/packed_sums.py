"""Sums a packed column of `architectures` over the versions that match a query.

NumPy does that many times quicker than a join of some thirty rows for each architecture.
"""

from collections import Counter, defaultdict
from typing import Any

from sqlalchemy import ColumnElement, Connection, event

from registry.index.search.compiler import Compiled
from registry.index.search.results import per_architecture


def _ask_for_binary(_connection: Connection, cursor: Any, *_: object) -> None:
    """By default PostgreSQL sends bytes as hexadecimal text, which is twice as long."""
    from psycopg.pq import Format

    cursor.format = Format.BINARY


def sum_packed(
    connection: Connection, query: Compiled, column: ColumnElement[bytes], *, with_amounts: bool = False
) -> tuple[Counter[int], Counter[int]]:
    """For each packed id, how many versions have it and, if an amount follows each id, the sum of those."""
    import numpy as np

    if connection.dialect.driver == "psycopg":
        event.listen(connection, "before_cursor_execute", _ask_for_binary, once=True)
    by_versions = defaultdict(list)
    for packed, versions in connection.execute(per_architecture(query, column)).yield_per(500):
        by_versions[versions].append(packed)
    having, amounts = Counter[int](), Counter[int]()
    for versions, group in by_versions.items():
        numbers = np.frombuffer(b"".join(group), "<u4")
        ids = (numbers[::2] if with_amounts else numbers).astype(np.intp)
        sums = [(having, np.bincount(ids))]
        if with_amounts:
            sums.append((amounts, np.bincount(ids, numbers[1::2])))
        for totals, by_id in sums:
            totals.update({int(index): versions * int(by_id[index]) for index in np.flatnonzero(by_id)})
    return having, amounts
