"""The forms that promote, roll back and yank a version."""

from collections.abc import Callable
from typing import Any

from flask import g, redirect, render_template, request, url_for
from werkzeug.wrappers import Response

from registry.ci.promote import Promotion, check_promotion, plan_promotion, refuse_run_gates
from registry.compat.targets import builtin
from registry.protocol import requests
from registry.records.ci import GATES
from registry.records.diff import parse_kinds
from registry.records.errors import BadInput, BadModel, Conflict, Damaged, TooLarge
from registry.records.log import Entry
from registry.records.refs import alias_name, model_name, parse_ref
from registry.report.metrics import metrics_section
from registry.report.run import side_by_side
from registry.server.auth import requires_role
from registry.server.state import dispatch, state
from registry.server.ui.blueprint import arg, blueprint
from registry.service.aliases import require_movable

_GATES = ("breaking", "nan", "stale")


def _refuse_asked_gates() -> None:
    """The page has its own gates. If it ignored a request for others, they would seem to have passed."""
    gates = parse_kinds(filter(None, request.values.getlist("fail_on")), GATES)
    refuse_run_gates(gates)
    if gates or request.values.get("require"):
        raise BadInput("This page takes no choice of gates. Use `registry alias set` with --fail-on or --require.")


@blueprint.get("/promote")
@requires_role("write")
def confirm_promotion() -> str:
    g.model = parse_ref(arg("ref")).name  # the error page links back to this model
    _refuse_asked_gates()
    promotion = plan_promotion(dispatch, arg("ref"), arg("alias").strip())
    with state().context.database.read() as connection:
        require_movable(connection, g.caller, promotion.version.name, promotion.alias)
    page: dict[str, Any] = {"promotion": promotion, "checked": _GATES, "side_by_side": side_by_side}
    page |= {"has_failed_run": _has_failed_run(promotion), "loads_nowhere": _loads_nowhere(promotion)}
    page["metrics"] = metrics_section(promotion.previous_metrics, promotion.version.metrics)
    try:
        page["failing"] = {gate.gate: gate.message for gate in check_promotion(dispatch, promotion, _GATES)}
    except (BadModel, Damaged, TooLarge) as error:  # an alias must be able to leave a version that cannot be read
        page["error"] = error.message
    return render_template("promote.html", **page)


def _loads_nowhere(promotion: Promotion) -> bool:
    """True if every release of onnxruntime would refuse the version. The page's gates do not look at that."""
    if not promotion.version.runtimes:
        return False
    check = dispatch(requests.CheckVersion(promotion.exact, builtin.names()))
    return all(result.verdict == "fails" for result in check.targets)


def _has_failed_run(promotion: Promotion) -> bool:
    """True if a recorded run of the version failed, or disagreed with the version that it would replace."""
    runs = promotion.version.runs
    compared = [
        run.baseline for run in runs if run.baseline and promotion.current and run.baseline.ref == promotion.baseline
    ]
    problems = (problem for baseline in compared for graph in baseline.graphs for problem in graph.problems)
    return any(run.fails for run in runs) or any(problem.gate == "outputs" for problem in problems)


@blueprint.post("/promote")
@requires_role("write")
def promote() -> Response:
    # `expect` is the alias's version on the confirmation page, since the gates were checked against that version.
    form = request.form
    g.model = parse_ref(form.get("ref", "")).name
    _refuse_asked_gates()
    alias, expect = form.get("alias", "").strip(), form.get("expect", type=int)
    move = requests.SetAlias(form["ref"], alias, expect, form.get("message", ""))
    return _move_once(move, lambda last: last.version is not None and last.version == parse_ref(move.ref).number)


@blueprint.post("/rollback")
@requires_role("write")
def rollback() -> Response:
    # `expect` is the alias's version as the page showed it, so that a second click does not go further back.
    form = request.form
    g.model = model_name(form.get("name", ""))
    move = requests.RollBack(g.model, form.get("alias", ""), form.get("expect", type=int))
    return _move_once(move, lambda last: last.action == "rollback")


def _move_once(move: requests.SetAlias | requests.RollBack, is_same: Callable[[Entry], bool]) -> Response:
    """Moves the alias and confirms it. A double click sends the form twice, and the browser shows the second answer."""
    try:
        dispatch(move)
    except Conflict as error:
        last = last_move(g.model, move.alias) if error.code == "alias-moved" else None
        if not (last and (last.previous or 0) == move.expect and is_same(last)):
            raise
    return redirect(url_for(".model", ref=g.model, moved=alias_name(move.alias)), 303)


def last_move(name: str, alias: str) -> Entry | None:
    entries = dispatch(requests.ReadLog(f"{name}:{alias}")).entries
    return next((entry for entry in entries if entry.action in ("alias", "rollback")), None)


@blueprint.post("/yank")
@requires_role("write")
def yank() -> Response:
    form, ref = request.form, request.form.get("ref", "")
    g.model = parse_ref(ref).name
    result = dispatch(requests.Unyank(ref) if form.get("undo") else requests.Yank(ref, form.get("reason", "")))
    return redirect(url_for(".model", ref=f"{result.name}:{result.version}"), 303)
