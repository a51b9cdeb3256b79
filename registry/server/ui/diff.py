"""The page that compares two versions."""

from typing import Any

from flask import render_template

from registry.protocol import requests
from registry.records.errors import BadInput, NotFound
from registry.server.auth import requires_role
from registry.server.state import dispatch
from registry.server.ui.blueprint import arg, blueprint


@blueprint.get("/diff")
@requires_role("read")
def diff() -> str:
    page: dict[str, Any] = {"old": arg("old").strip(), "new": arg("new").strip()}
    try:
        if page["old"] and page["new"]:
            page["diff"] = dispatch(requests.Compare(page["old"], page["new"]))
    except (BadInput, NotFound) as error:
        page["error"] = error.message
    return render_template("diff.html", **page)
