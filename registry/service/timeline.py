"""A model's page: its versions with their changes, and its trends."""

from collections import defaultdict

from sqlalchemy import Connection, select

from registry.diff.summary import kinds_between
from registry.index import graph_read, log_queries, schema, versions
from registry.protocol.requests import GetTimeline, ListVersions
from registry.records.pages import Timeline, TimelineStep
from registry.records.refs import Ref, model_name
from registry.service.context import Context
from registry.service.tensors import _rows
from registry.service.versions import list_versions

_TREND_VERSIONS = 100


def timeline(context: Context, request: GetTimeline) -> Timeline:
    page = list_versions(context, ListVersions(request.name, request.limit, request.cursor))
    with context.database.read() as connection:
        latest = versions.resolve(connection, Ref(model_name(request.name)))
        own = versions.VERSION_ROWS.where(_rows.model_id == latest.model_id, versions.LIVE).order_by(
            _rows.number.desc()
        )
        # One more than the page, which is what its last version is compared with.
        listed = own.where(_rows.number <= (page.results[0].version if page.results else 0)).limit(len(page) + 1)
        found = [versions.VersionRow(*row) for row in connection.execute(listed)]
        contents = graph_read.contents(connection, found)
        places = {one.number: index for index, one in enumerate(found)}
        steps = []
        for hit in (hit for hit in page if hit.version in places):
            index = places[hit.version]
            older = index + 1 < len(found)
            changes = kinds_between(contents[index + 1], contents[index]) if older else []
            steps.append(TimelineStep(hit, found[index + 1].number if older else None, changes, hit.metrics))
        named = (
            select(schema.aliases.c.name, _rows.number)
            .join(schema.versions)
            .where(schema.aliases.c.model_id == latest.model_id)
        )
        aliases = dict(sorted(map(tuple, connection.execute(named))))
        protected = versions.protected_aliases(connection, latest.name)
        series, rollbacks = _series(connection, latest.model_id), _rollbacks(connection, latest)
        return Timeline(latest.name, page.total, steps, page.next, aliases, protected, series, rollbacks)


def _rollbacks(connection: Connection, model: versions.VersionRow) -> dict[str, int]:
    trails = log_queries.current_trails(connection, [model.name])
    earlier = {alias: log_queries.fallbacks(steps) for (_, alias), steps in trails.items()}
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
