"""What the pages ask for. Each answer is about as long for a large model as for a small one."""

from collections import defaultdict
from typing import Any

from sqlalchemy import ColumnElement, Connection, Double, Select, cast, func, select, tuple_

from registry.compat import shipped
from registry.diff.outline import kinds_between
from registry.index import details, facet_counts, facets, history, schema, targets, versions
from registry.index.paging import check_limit, cursor_at, place_of
from registry.index.query.compiling import compile_query
from registry.index.query.filters import FILTERS, TRAITS
from registry.records.browsing import Facets, Step, TensorPage, Timeline, Vocabulary
from registry.records.errors import BadInput
from registry.records.facts import Tensor
from registry.records.names import Ref, model_name, parse_ref, pick_graph
from registry.records.requests import CountFacets, GetTimeline, GetVocabulary, ListTensors, ListVersions
from registry.records.text import fold, storable
from registry.service.finding import list_versions
from registry.service.site import Site

_TREND_VERSIONS = 100
_tensors, _rows = schema.tensors.c, schema.versions.c
TENSOR_SORTS: dict[str, ColumnElement[Any]] = {
    "position": _tensors.position,
    "name": _tensors.name,
    "dtype": _tensors.dtype,
    **{name: -func.coalesce(_tensors[name], -1e308) for name in ("bytes", "max", "mean", "std", "nans")},
    "min": func.coalesce(_tensors.min, 1e308),
    "zeros": -func.coalesce(cast(_tensors.zeros, Double) / func.nullif(_tensors.elements, 0), 0),
}


def count_facets(site: Site, request: CountFacets) -> Facets:
    with site.database.read() as connection:
        return Facets(
            facet_counts.count(
                connection, compile_query(connection, request.q, all_versions=request.all_versions).where
            )
        )


def vocabulary(site: Site, _: GetVocabulary) -> Vocabulary:
    values = defaultdict(list)
    with site.database.read() as connection:
        for key, value in sorted(facets.known_values(connection).values()):
            values[key].append(value)
        values["runs-on"] = values["fails-on"] = [
            *(one.name for one in targets.added(connection)),
            *shipped.names()[::-1],
        ]
        values["alias"] = sorted(connection.scalars(select(schema.aliases.c.name).distinct().limit(200)))
    return Vocabulary({key: one.meaning for key, one in FILTERS.items()}, {**values, "has": list(TRAITS)})


def timeline(site: Site, request: GetTimeline) -> Timeline:
    page = list_versions(site, ListVersions(request.name, request.limit, request.cursor))
    with site.database.read() as connection:
        latest = versions.resolve(connection, Ref(model_name(request.name)))
        own = versions.FOUND.where(_rows.model_id == latest.model_id, versions.LIVE).order_by(_rows.number.desc())
        # One more than the page, which is what its last version is compared with.
        listed = own.where(_rows.number <= (page.results[0].version if page.results else 0)).limit(len(page) + 1)
        found = [versions.Found(*row) for row in connection.execute(listed)]
        contents = details.contents(connection, found)
        places = {one.number: index for index, one in enumerate(found)}
        steps = []
        for hit in (hit for hit in page if hit.version in places):
            index = places[hit.version]
            older = index + 1 < len(found)
            changes = kinds_between(contents[index + 1], contents[index]) if older else []
            steps.append(Step(hit, found[index + 1].number if older else None, changes, hit.metrics))
        named = (
            select(schema.aliases.c.name, _rows.number)
            .join(schema.versions)
            .where(schema.aliases.c.model_id == latest.model_id)
        )
        aliases = dict(sorted(map(tuple, connection.execute(named))))
        protected = versions.protected_aliases(connection, latest.name)
        series, rollbacks = _series(connection, latest.model_id), _rollbacks(connection, latest)
        return Timeline(latest.name, page.total, steps, page.next, aliases, protected, series, rollbacks)


def _rollbacks(connection: Connection, model: versions.Found) -> dict[str, int]:
    trails = history.current_trails(connection, [model.name])
    earlier = {alias: history.fallbacks(steps) for (_, alias), steps in trails.items()}
    live = set(connection.scalars(select(_rows.number).where(_rows.model_id == model.model_id, versions.LIVE)))
    return {alias: numbers[0] for alias, numbers in earlier.items() if numbers and numbers[0] in live}


def _series(connection: Connection, model_id: int) -> dict[str, list[tuple[int, float]]]:
    recent = select(_rows.id, _rows.number, _rows.size, _rows.parameters).where(
        _rows.model_id == model_id, versions.LIVE
    )
    rows = connection.execute(recent.order_by(_rows.number.desc()).limit(_TREND_VERSIONS)).all()
    measured, series = versions.metrics_of(connection, [row.id for row in rows]), defaultdict(list)
    for row in reversed(rows):
        values = {"size": row.size, "params": row.parameters} | {
            f"metric:{key}": one for key, one in measured[row.id].items()
        }
        for key, value in values.items():
            series[key].append((row.number, value))
    return series


def list_tensors(site: Site, request: ListTensors) -> TensorPage:
    check_limit(request.limit)
    if (key := TENSOR_SORTS.get(request.sort.removeprefix("-"))) is None:
        raise BadInput(f"Tensors are sorted by {', '.join(TENSOR_SORTS)}.", "bad-sort")
    place: tuple[int] = place_of(request.cursor, tuple[int]) if request.cursor else (0,)
    ref, start = parse_ref(request.ref), min(max(place[0], 0), 2**31 - 2000)
    with site.database.read() as connection:
        found = versions.resolve(connection, ref)
        wanted = [_tensors.version_id == found.id]
        if ref.graph:
            files = details.contents(connection, [found])[0].files
            wanted.append(
                _tensors.graph == [file.path for file in files if file.role == "graph"].index(pick_graph(ref, files))
            )
        order = [] if request.sort == "position" else [key.desc() if request.sort.startswith("-") else key]
        page = select(*(_tensors[field] for field in Tensor.__struct_fields__)).where(*wanted)
        page = page.order_by(*order, _tensors.graph, _tensors.position)
        if request.q:
            places = _matching_places(connection, page, request.q)
            total = len(places)
            page = page.where(tuple_(_tensors.graph, _tensors.position).in_(places[start : start + request.limit]))
        else:
            total = connection.execute(select(func.count()).select_from(schema.tensors).where(*wanted)).scalar_one()
            page = page.offset(start).limit(request.limit)
        tensors = [Tensor(*row) for row in connection.execute(page)]
    return TensorPage(total, tensors, cursor_at([start + len(tensors)]) if start + len(tensors) < total else None)


def _matching_places(connection: Connection, tensors: Select[Any], pattern: str) -> list[tuple[int, int]]:
    """The graph and position of each tensor whose name or type holds the pattern, in the query's order.

    This is not done in SQL, where `lower` knows only ASCII on SQLite and depends on the locale on PostgreSQL.
    """
    parts = [part for part in fold(storable(pattern)).split("*") if part]
    rows = connection.execute(
        tensors.with_only_columns(_tensors.graph, _tensors.position, _tensors.name, _tensors.dtype)
    )
    return [
        (graph, position)
        for graph, position, name, dtype in rows
        if _holds_in_order(fold(name), parts) or _holds_in_order(dtype, parts)
    ]


def _holds_in_order(text: str, parts: list[str]) -> bool:
    for part in parts:
        _, separator, text = text.partition(part)
        if not separator:
            return False
    return True
