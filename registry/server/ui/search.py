"""The pages that search versions and count their operators."""

from typing import Any

from flask import render_template

from registry.protocol import requests
from registry.records.errors import BadInput, NotFound, TooLarge
from registry.server.auth import requires_role
from registry.server.state import dispatch
from registry.server.ui.blueprint import ROWS, arg, blueprint
from registry.server.ui.query_editor import QueryEditor


@blueprint.get("/")
@requires_role("read")
def search() -> str:
    query, all_versions = arg("q"), bool(arg("all_versions"))
    page: dict[str, Any] = {"query": query, "sort": arg("sort", "pushed")}
    try:
        page["hits"] = dispatch(requests.Search(query, all_versions, ROWS, page["sort"], arg("cursor") or None))
        page["facets"] = dispatch(requests.CountFacets(query, all_versions)).counts if page["hits"].total else {}
        page["editor"] = QueryEditor(query)
    except (BadInput, NotFound, TooLarge) as error:
        page["error"] = error.message
    return render_template("search.html", **page)


@blueprint.get("/operators")
@requires_role("read")
def operators() -> str:
    all_versions, target = bool(arg("all_versions")), arg("target")
    return render_template(
        "operators.html",
        uses=dispatch(requests.CountOps("", all_versions, target or None)),
        facets=dispatch(requests.CountFacets("", all_versions)).counts,
        usage=dispatch(requests.MeasureUsage(models=False)),
        targets=dispatch(requests.ListTargets()).targets,
        target=target,
    )
