"""A version's page."""

from contextlib import suppress

from flask import g, render_template

from registry.compat.targets import builtin, platforms
from registry.protocol import requests
from registry.records.errors import NotFound
from registry.records.graph import ONNX
from registry.records.refs import parse_ref, pick_graph
from registry.records.versions import Version
from registry.server.state import dispatch
from registry.server.ui.blueprint import ROWS, arg
from registry.server.ui.describe import about_for_page


def version_page(ref: str) -> str:
    version = dispatch(requests.Show(ref))
    exact = f"{version.name}:{version.version}"
    if not version.graphs:
        raise NotFound(f"{exact} has not been indexed. Run `registry reindex {exact}`.", "not-indexed")
    path = pick_graph(parse_ref(f"{exact}#{arg('graph') or version.graphs[0].path}"), version.files)
    graph = next((graph for graph in version.graphs if graph.path == path), version.graphs[0])
    graph_ref = f"{exact}#{graph.path}"
    added_targets = [target.name for target in dispatch(requests.ListTargets()).targets if not target.shipped]
    return render_template(
        "version.html",
        version=version,
        graph=graph,
        about=about_for_page(exact),
        exact=exact,
        other_parent=_other_parent(version),
        graph_ref=graph_ref if len(version.graphs) > 1 else exact,
        tensors=dispatch(
            requests.ListTensors(graph_ref, arg("filter"), arg("sort", "bytes"), ROWS, arg("cursor") or None)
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
