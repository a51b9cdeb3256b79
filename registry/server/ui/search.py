"""The pages that search versions and count their operators."""

from typing import Any
from urllib.parse import urlencode

from flask import redirect, render_template, request, url_for
from werkzeug.wrappers import Response

from registry.index.search.filters import FILTERS
from registry.index.search.parser import TRY
from registry.protocol import requests
from registry.records.errors import BadInput, NotFound, TooLarge
from registry.records.metric_keys import matching_keys
from registry.records.pages import Facets, PagePosition
from registry.records.text import fold
from registry.server.auth import requires_role
from registry.server.state import dispatch
from registry.server.ui.blueprint import ROWS, arg, blueprint
from registry.server.ui.query_editor import QueryEditor

_SORTS = {
    "pushed": "Newest",
    "name": "Name",
    "size": "Largest",
    "-size": "Smallest",
    "params": "Parameters",
    "opset": "Opset",
}


@blueprint.get("/")
@requires_role("read")
def search() -> str | Response:
    query, all_versions, sort = arg("q"), bool(arg("all_versions")), arg("sort", "pushed")
    page: dict[str, Any] = {}
    try:
        editor = QueryEditor(query)
        if "opset_from" in request.args:
            query = editor.with_opset_range(arg("opset_from").strip(), arg("opset_to").strip())
            kept = {"q": query, "sort": arg("sort"), "all_versions": arg("all_versions")}
            return redirect(f"{url_for('ui.search')}?{urlencode({name: text for name, text in kept.items() if text})}")
        page = {"editor": editor, **_results(query, all_versions, sort, arg("cursor"))}
    except (BadInput, NotFound, TooLarge) as error:
        page["error"], _, page["corrected"] = error.message.partition(TRY)
    sorts = dict(_SORTS)
    for key in page.get("sortable_metrics", ()):
        sorts |= {f"metric:{key}": f"Highest {key}", f"-metric:{key}": f"Lowest {key}"}
    sorts.setdefault(sort, sort)
    return render_template("search.html", query=query, sort=sort, sorts=sorts, keys=FILTERS, **page)


def _results(query: str, all_versions: bool, sort: str, cursor: str) -> dict[str, Any]:
    hits = dispatch(requests.Search(query, all_versions, ROWS, sort, cursor or None))
    facets = dispatch(requests.CountFacets(query, all_versions)) if hits.total else Facets({})
    position = (
        dispatch(requests.LocatePage(cursor, query, all_versions, ROWS, sort)) if cursor else PagePosition(0, None)
    )
    rows = [{fold(key): value for key, value in hit.metrics.items()} for hit in hits]
    return {
        "hits": hits,
        "position": position,
        "facets": _opsets_in_order(facets.counts),
        "sortable_metrics": facets.metrics,
        "columns": {key: [row.get(key) for row in rows] for key in matching_keys(hits, hits.asked_metrics)},
    }


def _opsets_in_order(counts: dict[str, dict[str, int]]) -> dict[str, dict[str, int]]:
    """The standard opsets come first, and then those of each other domain."""

    def place(item: tuple[str, int]) -> tuple[str, int]:
        domain, _, version = item[0].rpartition("=")
        return domain, int(version)

    return counts and counts | {"opset": dict(sorted(counts["opset"].items(), key=place))}


@blueprint.get("/operators")
@requires_role("read")
def operators() -> str:
    all_versions, target = bool(arg("all_versions")), arg("target")
    return render_template(
        "operators.html",
        uses=dispatch(requests.CountOps("", all_versions, target or None)),
        facets=_opsets_in_order(dispatch(requests.CountFacets("", all_versions)).counts),
        usage=dispatch(requests.MeasureUsage(models=False)),
        targets=dispatch(requests.ListTargets()).targets,
        target=target,
    )
