"""The page of all a version's ancestors and children, and what the lineage card on other pages needs."""

from flask import render_template

from registry.index import versions
from registry.records.limits import LISTED_RELATIVES
from registry.records.refs import parse_ref
from registry.server.auth import requires_role
from registry.server.state import state
from registry.server.ui.blueprint import arg, blueprint


@blueprint.get("/lineage")
@requires_role("read")
def lineage() -> str:
    with state().context.database.read() as connection:
        version = versions.resolve(connection, arg("ref"))
        ancestors, children = versions.lineage(connection, version, limit=None)
    return render_template("lineage.html", ref=str(version), ancestors=ancestors, children=children)


@blueprint.context_processor
def _for_the_card() -> dict[str, object]:
    return {"absences": _absences, "listed_relatives": LISTED_RELATIVES}


def _absences(refs: list[str]) -> dict[str, str]:
    """Says of each reference why it has no page, or nothing if it has one."""
    reasons = dict.fromkeys(refs, "")
    with state().context.database.read() as connection:
        for ref in refs:
            if not versions.find(connection, parsed := parse_ref(ref)):
                in_trash = versions.find(connection, parsed, trash=True)
                reasons[ref] = "in the trash" if in_trash else "not in this registry"
    return reasons
