"""The data for a model's page: its versions with their changes, and its size and metrics over time."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

from sqlalchemy import Connection, select

from registry.diff.summary import kinds_between
from registry.index import graph_read, log_queries, schema, versions
from registry.protocol.requests import GetTimeline, ListVersions
from registry.records.errors import Conflict, NotFound
from registry.records.pages import Timeline, TimelineStep
from registry.records.text import fold
from registry.records.versions import Hit
from registry.service.aliases import rollback_target
from registry.service.context import Context
from registry.service.versions import list_versions

TREND_VERSIONS = 100
_rows = schema.versions.c


def timeline(context: Context, request: GetTimeline) -> Timeline:
    page = list_versions(context, ListVersions(request.name, request.limit, request.cursor, request.sort))
    with context.database.read() as connection:
        model = versions.resolve_model(connection, request.name)
        steps = _steps(connection, model.model_id, page.results)
        alias_query = (
            select(schema.aliases.c.name, _rows.number)
            .join(schema.versions)
            .where(schema.aliases.c.model_id == model.model_id)
        )
        aliases = dict(sorted(map(tuple, connection.execute(alias_query))))
        protected = versions.protected_aliases(connection, model.name)
        keys = versions.metric_keys(connection, model.model_id)
        series = _series(connection, model.model_id, keys)
        rollbacks, refusals = _rollbacks(connection, model.name, aliases)
        return Timeline(model.name, page.total, steps, page.next, aliases, protected, series, rollbacks, refusals, keys)


def _steps(connection: Connection, model_id: int, hits: list[Hit]) -> list[TimelineStep]:
    def rows_of(numbers: Iterable[int | None]) -> dict[int | None, versions.VersionRow]:
        query = versions.VERSION_ROWS.where(_rows.model_id == model_id, _rows.number.in_(numbers))
        return {row.number: versions.VersionRow(*row) for row in connection.execute(query)}

    rows = rows_of([hit.version for hit in hits])
    previous = versions.previous_numbers(connection, [row.id for row in rows.values()])
    rows |= rows_of(set(previous.values()) - rows.keys())
    contents = dict(zip(rows, graph_read.contents(connection, list(rows.values())), strict=True))
    steps = []
    for hit in hits:
        if row := rows.get(hit.version):  # unless it was purged after the page was listed
            older = previous[row.id]
            changes = kinds_between(contents[older], contents[hit.version]) if older else []
            steps.append(TimelineStep(hit, older, changes, hit.metrics))
    return steps


def _rollbacks(connection: Connection, name: str, aliases: Iterable[str]) -> tuple[dict[str, int], dict[str, str]]:
    """Where a rollback would move each alias, and for the others why it would be refused."""
    trails = log_queries.current_trails(connection, [name])
    earlier = {alias: log_queries.fallbacks(steps) for (_, alias), steps in trails.items()}
    stored = versions.stored(connection, name, chain(*earlier.values()))
    targets, refusals = {}, {}
    for alias in aliases:
        try:
            targets[alias] = rollback_target(name, alias, earlier.get(alias, []), stored)
        except (Conflict, NotFound) as error:
            refusals[alias] = error.message
    return targets, refusals


def _series(connection: Connection, model_id: int, keys: list[str]) -> dict[str, list[tuple[int, float]]]:
    spellings = {fold(key): key for key in keys}
    recent = select(_rows.id, _rows.number, _rows.size, _rows.parameters, _rows.max_parameters).where(
        _rows.model_id == model_id, versions.LIVE
    )
    rows = connection.execute(recent.order_by(_rows.number.desc()).limit(TREND_VERSIONS)).all()
    metrics, series = versions.metrics_of(connection, [row.id for row in rows]), defaultdict(list)
    for row in reversed(rows):
        values = {"size": row.size, "params": row.parameters, "max_params": row.max_parameters} | {
            f"metric:{spellings.get(fold(key), key)}": value for key, value in metrics[row.id].items()
        }
        for key, value in values.items():
            series[key].append((row.number, value))
    return series
