"""A model's page."""

from flask import g, render_template

from registry.index import yanks
from registry.index.versions import resolve_model
from registry.protocol import requests
from registry.server.auth import requires_role
from registry.server.state import dispatch, state
from registry.server.ui.blueprint import ROWS, arg, blueprint
from registry.server.ui.describe import about_for_page
from registry.server.ui.version import version_page


@blueprint.get("/models/<reference:ref>")
@requires_role("read")
def model(ref: str) -> str:
    """A model's page, or a version's page if the reference names a version."""
    if ":" in ref or "@" in ref:
        return version_page(ref)
    timeline = dispatch(requests.GetTimeline(ref, ROWS, arg("cursor") or None))
    with state().context.database.read() as connection:
        front = resolve_model(connection, ref)
        yanked = {yank.version for yank in yanks.of_model(connection, front.model_id)}
    return render_template(
        "model.html",
        timeline=timeline,
        about=about_for_page(ref),
        latest=dispatch(requests.Show(str(front))),
        yanked=yanked,
        history=dispatch(requests.ReadLog(ref, 12, arg("history") or None)),
        may_write=g.caller.may_write(timeline.name),
    )
