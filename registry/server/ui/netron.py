"""The graph page: Netron, from its own package, on a model's skeleton. It makes no outside request."""

import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlencode

from flask import Blueprint, Response, abort, render_template, request, send_from_directory, url_for
from markupsafe import escape

from registry.protocol.requests import GetSkeleton, Show
from registry.records.refs import parse_ref, sole_graph
from registry.server.auth import requires_role
from registry.server.state import ask

blueprint = Blueprint("graph", __name__)
_POLICY = (
    "default-src 'none'; script-src 'self'; worker-src 'self'; connect-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data: blob:; form-action 'none'; base-uri 'none'; frame-ancestors 'self'"
)


@cache
def _netron() -> Path:
    spec = find_spec("netron")
    assert spec and spec.origin
    return Path(spec.origin).parent


@blueprint.get("/graph")
@requires_role("read")
def page() -> str:
    ref = request.args.get("ref", "")
    version = ask(Show(ref))
    path = sole_graph(parse_ref(ref), version.files)
    return render_template("graph.html", version=version, path=path, exact=f"{version.name}:{version.version}")


@blueprint.get("/netron/")
@requires_role("read")
def viewer() -> Response:
    ref = request.args.get("ref", "")
    html = (_netron() / "index.html").read_text("utf-8")
    # Version 0.0.0 turns its analytics off, and with no date it never asks to be updated.
    tags = {"version": "0.0.0", "file": f"skeleton.onnx?{urlencode({'ref': ref})}", "identifier": "model.onnx"}
    ours = "".join(f'<meta name="{name}" content="{escape(content)}">' for name, content in tags.items())
    response = Response(re.sub('<meta name="(version|date)"[^>]*>', "", html).replace("<title>", f"{ours}<title>", 1))
    response.headers["Content-Security-Policy"] = _POLICY
    response.set_cookie("consent", "1", path=url_for(".viewer"), samesite="Lax")  # or it asks a website where we are
    return response


@blueprint.get("/netron/skeleton.onnx")
@requires_role("read")
def skeleton() -> Response:
    """Netron fetches only from beside its page, and adds parameters of its own."""
    return Response(ask(GetSkeleton(request.args.get("ref", ""))), mimetype="application/octet-stream")


@blueprint.get("/netron/<name>")
@requires_role("read")
def asset(name: str) -> Response:
    if not name.endswith((".js", ".json", ".css", ".png", ".ico")):
        abort(404)
    response = send_from_directory(_netron(), name)
    response.headers.update({"Cache-Control": "private, no-cache", "Content-Security-Policy": _POLICY})
    return response
