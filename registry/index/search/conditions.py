"""A query's condition on versions, and its two forms in SQL.

`listed` has the database list what each term matches, which suits counting. `probed` has it look up one version at a
time, which suits reading versions in order until a page is full.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, ColumnElement, Select, and_, bindparam, false, func, not_, or_, select, true

from registry.index.schema import architectures, graph_needs, ops, versions
from registry.index.search.values import Clause


class Among(NamedTuple):
    """A column of `versions` is one of the values that `ids` selects, from a single table."""

    column: ColumnElement[Any]
    ids: Select[Any]


class Combined(NamedTuple):
    operator: Callable[..., Clause]
    parts: Sequence["Condition"]


Condition = Clause | Among | Combined


def all_of(*parts: Condition) -> Condition:
    return Combined(and_, parts) if len(parts) > 1 else parts[0] if parts else true()


def any_of(*parts: Condition) -> Condition:
    return Combined(or_, parts) if len(parts) > 1 else parts[0]


def negated(part: Condition) -> Condition:
    return Combined(not_, [part])


def one_of(column: ColumnElement[Any], ids: Iterable[int]) -> Clause:
    # The ids are written into the statement, since there may be more of them than a database allows parameters.
    return column.in_(bindparam(None, sorted(ids), BigInteger, expanding=True, literal_execute=True))


def is_about_architectures(condition: Condition) -> bool:
    if isinstance(condition, Combined):
        return all(map(is_about_architectures, condition.parts))
    return isinstance(condition, Among) and condition.column is versions.c.architecture_id


def on_architectures(condition: Condition) -> Clause:
    """The same condition on `architectures`, for one that is only about them."""
    if isinstance(condition, Combined):
        return condition.operator(*map(on_architectures, condition.parts))
    assert isinstance(condition, Among)
    return architectures.c.id.in_(condition.ids)


def listed(condition: Condition) -> Clause:
    """Terms about architectures are combined on that table first, since it has far fewer rows than `versions`."""
    if isinstance(condition, Among):
        return condition.column.in_(condition.ids)
    if not isinstance(condition, Combined):
        return condition
    if is_about_architectures(condition):  # with a subquery for each level, SQLite's parser would run out of stack
        ids = select(architectures.c.id).where(on_architectures(condition)).correlate(None)
        return versions.c.architecture_id.in_(ids)
    shared = [part for part in condition.parts if is_about_architectures(part)]
    own = [part for part in condition.parts if not is_about_architectures(part)]
    if len(shared) > 1:
        shared = [Combined(condition.operator, shared)]
    return condition.operator(*map(listed, shared + own))


def probed(condition: Condition) -> Clause:
    """Each term looks up the version's own rows. This agrees with `listed` only on versions with an architecture."""
    if isinstance(condition, Among):
        owner, wanted = condition.ids.selected_columns[0], condition.ids.whereclause
        rows = select(owner).where(owner == condition.column, true() if wanted is None else unindexed(wanted))
        # PostgreSQL may turn EXISTS back into a list.
        return rows.correlate(versions).limit(1).scalar_subquery().is_not(None)
    if not isinstance(condition, Combined):
        return condition
    return condition.operator(*map(probed, sorted(condition.parts, key=_has_many_rows)))


def _has_many_rows(condition: Condition) -> bool:
    """Whether a look-up tries dozens of rows, so that it should come last."""
    if isinstance(condition, Combined):
        return any(map(_has_many_rows, condition.parts))
    return isinstance(condition, Among) and condition.ids.selected_columns[0].table in (ops, graph_needs)


def unindexed(clause: Clause) -> Clause:
    """The same condition, in a form for which no planner picks an index."""
    return func.coalesce(clause, false())
