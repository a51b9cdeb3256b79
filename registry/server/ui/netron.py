"""The graph page: Netron, served from its own package, shows a graph without its weights. It contacts no other site."""

import posixpath
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlencode

from flask import Blueprint, Response, abort, render_template, request, send_from_directory, url_for
from markupsafe import escape

from registry.protocol.requests import GetSkeleton, Resolve, Show
from registry.records.errors import NotFound
from registry.records.graph import ONNX, Graph
from registry.records.refs import parse_ref, sole_graph
from registry.server.api.files import file_at, send_file
from registry.server.auth import requires_role
from registry.server.state import dispatch

blueprint = Blueprint("graph", __name__)
_LARGEST_FILE = 32 << 20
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
    exact, graph, as_stored = _requested_graph()
    return render_template("graph.html", exact=exact, graph=graph, as_stored=as_stored)


def _requested_graph() -> tuple[str, Graph, bool]:
    """The version's reference, the graph, and whether Netron gets the graph's own file and not its skeleton.

    Netron knows another format's operators only in that format's file, from which the weights cannot be left out.
    """
    ref = request.args.get("ref", "")
    version = dispatch(Show(ref))
    exact, path = f"{version.name}:{version.version}", sole_graph(parse_ref(ref), version.files)
    if not (graph := next((graph for graph in version.graphs if graph.path == path), None)):
        raise NotFound(f"{exact} has not been indexed. Run `registry reindex {exact}`.", "not-indexed")
    size = next(file.size for file in version.files if file.path == path)
    return exact, graph, graph.format != ONNX and size <= _LARGEST_FILE


@blueprint.get("/netron/")
@requires_role("read")
def viewer() -> Response:
    exact, graph, as_stored = _requested_graph()
    source, name = ("stored", posixpath.basename(graph.path)) if as_stored else ("skeleton.onnx", "model.onnx")
    html = (_netron() / "index.html").read_text("utf-8")
    # Version 0.0.0 turns its analytics off, and with no date it never asks to be updated.
    tags = {"version": "0.0.0", "file": f"{source}?{urlencode({'ref': f'{exact}#{graph.path}'})}", "identifier": name}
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


@blueprint.get("/netron/stored")
@requires_role("read")
def stored() -> Response:
    """The graph's own file, streamed. Netron does without the weights that lie in another."""
    ref = request.args.get("ref", "")
    manifest = dispatch(Resolve(ref))
    return send_file(file_at(manifest, sole_graph(parse_ref(ref), manifest.files)))


@blueprint.get("/netron/<name>")
@requires_role("read")
def asset(name: str) -> Response:
    if name.endswith(".bin"):  # NCNN's weights: Netron does without them, but a browser logs a 404 as an error
        return Response(status=204)
    if not name.endswith((".js", ".json", ".css", ".png", ".ico")):
        abort(404)
    response = send_from_directory(_netron(), name)
    response.headers.update({"Cache-Control": "private, no-cache", "Content-Security-Policy": _POLICY})
    return response
