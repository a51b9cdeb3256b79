"""The page that compares two versions, its suggestions, and the download of its report."""

import re
from io import BytesIO
from typing import Any

from flask import jsonify, redirect, render_template, send_file, url_for
from werkzeug.wrappers import Response

from registry.index.ref_suggestions import suggest
from registry.protocol import requests
from registry.records.errors import BadInput, NotFound
from registry.report.diff import diff_report
from registry.report.html import to_html
from registry.report.markdown import to_markdown
from registry.server.auth import requires_role
from registry.server.state import dispatch, state
from registry.server.ui.blueprint import arg, blueprint

_FORMATS = {"html": ("html", "text/html"), "markdown": ("md", "text/markdown")}


@blueprint.get("/diff")
@requires_role("read")
def diff() -> str | Response:
    sides = {"old": arg("old").strip(), "new": arg("new").strip()}
    if arg("swap"):
        return redirect(url_for(".diff", old=sides["new"], new=sides["old"]), 303)
    page: dict[str, Any] = {}
    try:
        if all(sides.values()):
            page["diff"] = dispatch(requests.Compare(**sides))
    except (BadInput, NotFound) as error:
        page["error"] = error.message
    suggestions = {side: _suggestions(ref.partition(":")[0]) for side, ref in sides.items()}
    return render_template("diff.html", suggestions=suggestions, **sides, **page)


@blueprint.get("/diff/suggestions")
@requires_role("read")
def suggest_refs() -> Response:
    return jsonify(_suggestions(arg("q")))


def _suggestions(typed: str) -> list[str]:
    with state().context.database.read() as connection:
        return suggest(connection, typed)


@blueprint.get("/diff/report")
@requires_role("read")
def download_diff() -> Response:
    """The report as `registry diff --detail` writes it, with nothing left out."""
    if (form := arg("format", "html")) not in _FORMATS:
        raise BadInput(f"A report's format is {' or '.join(_FORMATS)}.")
    result = dispatch(requests.Compare(arg("old"), arg("new")))
    text = to_html(result, detail=True) if form == "html" else to_markdown(diff_report(result, detail=True))
    stem = re.sub(r"[^\w.-]+", "-", f"{result.old.label} to {result.new.label}")
    extension, mimetype = _FORMATS[form]
    return send_file(BytesIO(text.encode()), mimetype, as_attachment=True, download_name=f"{stem}.{extension}")
