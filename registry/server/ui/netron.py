"""The graph page: Netron, served from its own package, shows a graph without its weights. It contacts no other site."""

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
from registry.server.state import dispatch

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
    version = dispatch(Show(ref))
    path = sole_graph(parse_ref(ref), version.files)
    return render_template("graph.html", version=version, path=path, exact=f"{version.name}:{version.version}")


@blueprint.get("/netron/")
@requires_role("read")
def viewer() -> Response:
    ref = request.args.get("ref", "")
    html = (_netron() / "index.html").read_text("utf-8")
    # Version 0.0.0 turns its analytics off, and with no date it never asks to be updated.
    tags = {"version": "0.0.0", "file": f"skeleton.onnx?{urlencode({'ref': ref})}", "identifier": "model.onnx"}
    meta_tags = "".join(f'<meta name="{name}" content="{escape(content)}">' for name, content in tags.items())
    response = Response(
        re.sub('<meta name="(version|date)"[^>]*>', "", html).replace("<title>", f"{meta_tags}<title>", 1)
    )
    response.headers["Content-Security-Policy"] = _POLICY
    response.set_cookie("consent", "1", path=url_for(".viewer"), samesite="Lax")  # or Netron calls a geolocation site
    return response


@blueprint.get("/netron/skeleton.onnx")
@requires_role("read")
def skeleton() -> Response:
    """The graph without its large weights. Netron only fetches from beside its page, and adds its own parameters."""
    return Response(dispatch(GetSkeleton(request.args.get("ref", ""))), mimetype="application/octet-stream")


@blueprint.get("/netron/<name>")
@requires_role("read")
def asset(name: str) -> Response:
    if not name.endswith((".js", ".json", ".css", ".png", ".ico")):
        abort(404)
    response = send_from_directory(_netron(), name)
    response.headers.update({"Cache-Control": "private, no-cache", "Content-Security-Policy": _POLICY})
    return response
