"""The web pages. They run the same request handlers as the API."""

from contextlib import suppress
from typing import Any

from flask import Blueprint, g, redirect, render_template, request, url_for
from werkzeug.wrappers import Response

from registry.ci.promote import check_promotion, plan_promotion, refuse_run_gates
from registry.compat.targets import builtin, platforms
from registry.index import yanks
from registry.index.versions import resolve_model
from registry.protocol import requests
from registry.records.ci import GATES
from registry.records.diff import parse_kinds
from registry.records.errors import BadInput, BadModel, Damaged, NotFound, TooLarge
from registry.records.graph import ONNX
from registry.records.refs import model_name, parse_ref, pick_graph
from registry.records.versions import Version
from registry.report.metrics import metrics_section
from registry.server.auth import requires_role
from registry.server.state import dispatch, state
from registry.server.ui.query_editor import QueryEditor
from registry.service.aliases import require_movable

blueprint = Blueprint("ui", __name__)
_ROWS = 25
_GATES = ("breaking", "nan")


def _arg(name: str, default: str = "") -> str:
    return request.args.get(name) or default


@blueprint.get("/")
@requires_role("read")
def search() -> str:
    query, all_versions = _arg("q"), bool(_arg("all_versions"))
    page: dict[str, Any] = {"query": query, "sort": _arg("sort", "pushed")}
    try:
        page["hits"] = dispatch(requests.Search(query, all_versions, _ROWS, page["sort"], _arg("cursor") or None))
        page["facets"] = dispatch(requests.CountFacets(query, all_versions)).counts if page["hits"].total else {}
        page["editor"] = QueryEditor(query)
    except (BadInput, NotFound, TooLarge) as error:
        page["error"] = error.message
    return render_template("search.html", **page)


@blueprint.get("/models/<reference:ref>")
@requires_role("read")
def model(ref: str) -> str:
    """A model's page, or a version's page if the reference names a version."""
    if ":" in ref or "@" in ref:
        return _version(ref)
    timeline = dispatch(requests.GetTimeline(ref, _ROWS, _arg("cursor") or None))
    with state().context.database.read() as connection:
        front = resolve_model(connection, ref)
        yanked = {yank.version for yank in yanks.of_model(connection, front.model_id)}
    return render_template(
        "model.html",
        timeline=timeline,
        latest=dispatch(requests.Show(str(front))),
        yanked=yanked,
        history=dispatch(requests.ReadLog(ref, 12, _arg("history") or None)),
        may_write=g.caller.may_write(timeline.name),
    )


def _version(ref: str) -> str:
    version = dispatch(requests.Show(ref))
    exact = f"{version.name}:{version.version}"
    if not version.graphs:
        raise NotFound(f"{exact} has not been indexed. Run `registry reindex {exact}`.", "not-indexed")
    path = pick_graph(parse_ref(f"{exact}#{_arg('graph') or version.graphs[0].path}"), version.files)
    graph = next((graph for graph in version.graphs if graph.path == path), version.graphs[0])
    graph_ref = f"{exact}#{graph.path}"
    added_targets = [target.name for target in dispatch(requests.ListTargets()).targets if not target.shipped]
    return render_template(
        "version.html",
        version=version,
        graph=graph,
        exact=exact,
        other_parent=_other_parent(version),
        graph_ref=graph_ref if len(version.graphs) > 1 else exact,
        tensors=dispatch(
            requests.ListTensors(graph_ref, _arg("filter"), _arg("sort", "bytes"), _ROWS, _arg("cursor") or None)
        ),
        check=dispatch(requests.CheckVersion(graph_ref, [*builtin.names(), platforms.WEB, *added_targets[:50]]))
        if graph.format == ONNX
        else None,
        may_write=g.caller.may_write(version.name),
    )


def _other_parent(version: Version) -> str | None:
    """The parent, unless it is deleted or is the previous version."""
    if version.parent and version.parent != f"{version.name}:{version.previous}":
        with suppress(NotFound):
            dispatch(requests.Resolve(version.parent))
            return version.parent
    return None


@blueprint.get("/diff")
@requires_role("read")
def diff() -> str:
    page: dict[str, Any] = {"old": _arg("old").strip(), "new": _arg("new").strip()}
    try:
        if page["old"] and page["new"]:
            page["diff"] = dispatch(requests.Compare(page["old"], page["new"]))
    except (BadInput, NotFound) as error:
        page["error"] = error.message
    return render_template("diff.html", **page)


@blueprint.get("/operators")
@requires_role("read")
def operators() -> str:
    all_versions, target = bool(_arg("all_versions")), _arg("target")
    return render_template(
        "operators.html",
        uses=dispatch(requests.CountOps("", all_versions, target or None)),
        facets=dispatch(requests.CountFacets("", all_versions)).counts,
        usage=dispatch(requests.MeasureUsage(models=False)),
        targets=dispatch(requests.ListTargets()).targets,
        target=target,
    )


def _refuse_asked_gates() -> None:
    """The page has its own gates. If it ignored a request for others, they would seem to have passed."""
    gates = parse_kinds(filter(None, request.values.getlist("fail_on")), GATES)
    refuse_run_gates(gates)
    if gates or request.values.get("require"):
        raise BadInput("This page takes no choice of gates. Use `registry alias set` with --fail-on or --require.")


@blueprint.get("/promote")
@requires_role("write")
def confirm_promotion() -> str:
    g.model = parse_ref(_arg("ref")).name  # the error page links back to this model
    _refuse_asked_gates()
    promotion = plan_promotion(dispatch, _arg("ref"), _arg("alias").strip())
    with state().context.database.read() as connection:
        require_movable(connection, g.caller, promotion.version.name, promotion.alias)
    page: dict[str, Any] = {"promotion": promotion, "checked": _GATES}
    page["metrics"] = metrics_section(promotion.previous_metrics, promotion.version.metrics)
    try:
        page["failing"] = {gate.gate: gate.message for gate in check_promotion(dispatch, promotion, _GATES)}
    except (BadModel, Damaged, TooLarge) as error:  # an alias must be able to leave a version that cannot be read
        page["error"] = error.message
    return render_template("promote.html", **page)


@blueprint.post("/promote")
@requires_role("write")
def promote() -> Response:
    # `expect` is the alias's version on the confirmation page, since the gates were checked against that version.
    form = request.form
    g.model = parse_ref(form.get("ref", "")).name
    _refuse_asked_gates()
    alias, expect = form.get("alias", "").strip(), form.get("expect", type=int)
    moved = dispatch(requests.SetAlias(form["ref"], alias, expect, form.get("message", "")))
    return redirect(url_for(".model", ref=moved.name), 303)


@blueprint.post("/rollback")
@requires_role("write")
def rollback() -> Response:
    # `expect` is the alias's version as the page showed it, so that a second click does not go further back.
    form = request.form
    g.model = model_name(form.get("name", ""))
    moved = dispatch(requests.RollBack(g.model, form.get("alias", ""), form.get("expect", type=int)))
    return redirect(url_for(".model", ref=moved.name), 303)


@blueprint.post("/yank")
@requires_role("write")
def yank() -> Response:
    form, ref = request.form, request.form.get("ref", "")
    g.model = parse_ref(ref).name
    result = dispatch(requests.Unyank(ref) if form.get("undo") else requests.Yank(ref, form.get("reason", "")))
    return redirect(url_for(".model", ref=f"{result.name}:{result.version}"), 303)
