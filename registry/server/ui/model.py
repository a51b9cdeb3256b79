"""A model's page."""

from flask import g, render_template

from registry.index import yanks
from registry.index.versions import resolve_model
from registry.protocol import requests
from registry.records.pages import Timeline
from registry.records.text import fold
from registry.server.auth import requires_role
from registry.server.state import dispatch, state
from registry.server.ui import lineage  # noqa: F401  # it adds what the lineage card needs
from registry.server.ui.blueprint import ROWS, arg, blueprint
from registry.server.ui.describe import about_for_page
from registry.server.ui.promote import last_move
from registry.server.ui.version import version_page
from registry.service.timeline import TREND_VERSIONS


@blueprint.get("/models/<reference:ref>")
@requires_role("read")
def model(ref: str) -> str:
    """A model's page, or a version's page if the reference names a version."""
    if ":" in ref or "@" in ref:
        return version_page(ref)
    sort = arg("sort", "version")
    timeline = dispatch(requests.GetTimeline(ref, ROWS, arg("cursor") or None, sort))
    with state().context.database.read() as connection:
        front = resolve_model(connection, ref)
        yanked = {yank.version for yank in yanks.of_model(connection, front.model_id)}
    return render_template(
        "model.html",
        timeline=timeline,
        sort=sort,
        columns=_metric_columns(timeline, sort),
        trend_versions=TREND_VERSIONS,
        about=about_for_page(ref),
        latest=dispatch(requests.Show(str(front))),
        yanked=yanked,
        history=dispatch(requests.ReadLog(ref, 12, arg("history") or None)),
        # The confirmation comes from the log, so that an old or made-up address cannot claim a move.
        moved=last_move(timeline.name, arg("moved")) if arg("moved") in timeline.aliases else None,
        may_write=g.caller.may_write(timeline.name),
    )


def _metric_columns(timeline: Timeline, sort: str) -> dict[str, list[float | None]]:
    """Each row's value, for every metric that a row has or that the rows are sorted by."""
    rows = [{fold(key): value for key, value in step.metrics.items()} for step in timeline.steps]
    return {
        key: [row.get(fold(key)) for row in rows]
        for key in timeline.metrics
        if any(fold(key) in row for row in rows) or sort.removeprefix("-") == f"metric:{key}"
    }
