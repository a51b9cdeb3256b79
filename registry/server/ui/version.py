"""A version's page."""

import json
import shlex
from contextlib import suppress
from itertools import groupby

from flask import g, render_template, request, url_for
from msgspec.structs import replace

from registry.compat.targets import builtin, platforms
from registry.protocol import requests
from registry.records.errors import NotFound
from registry.records.graph import ONNX, Graph
from registry.records.refs import parse_ref, pick_graph
from registry.records.targets import Check
from registry.records.versions import Version
from registry.report.check import verdict_section
from registry.report.document import Section
from registry.server.api.archives import archive_name
from registry.server.state import dispatch, state
from registry.server.ui.blueprint import ROWS, arg
from registry.server.ui.describe import about_for_page

_ADDED_TARGETS = 50


def version_page(ref: str) -> str:
    version = dispatch(requests.Show(ref))
    exact = f"{version.name}:{version.version}"
    graph = _selected_graph(version, exact)
    graph_ref = f"{exact}#{graph.path}"
    part = graph.path if sum(file.role == "graph" for file in version.files) > 1 else None
    added = [target.name for target in dispatch(requests.ListTargets()).targets if not builtin.full_name(target.name)]
    checked = added if arg("all") == "targets" else added[:_ADDED_TARGETS]
    targets = [*builtin.names(), platforms.WEB, *checked]
    check = dispatch(requests.CheckVersion(graph_ref, targets)) if graph.format == ONNX else None
    return render_template(
        "version.html",
        version=version,
        graph=graph,
        about=about_for_page(exact),
        exact=exact,
        other_parent=_other_parent(version),
        part=part,
        graph_ref=graph_ref if part else exact,
        tensors=dispatch(
            requests.ListTensors(graph_ref, arg("filter"), arg("sort", "bytes"), ROWS, arg("cursor") or None)
        ),
        check=check,
        problems=_load_problems(check, arg("all") == "problems") if check else [],
        unchecked_targets=len(added) - len(checked),
        providers=platforms.PROVIDERS,
        python_command=_python_command,
        curl_command=_curl_command,
        may_write=g.caller.may_write(version.name),
    )


def _selected_graph(version: Version, exact: str) -> Graph:
    path = pick_graph(parse_ref(f"{exact}#{arg('graph')}"), version.files) if arg("graph") else None
    if graph := next((graph for graph in version.graphs if path in (None, graph.path)), None):
        return graph
    raise NotFound(f"{exact} has not been indexed. Run `registry reindex {exact}`.", "not-indexed")


def _other_parent(version: Version) -> str | None:
    """The parent, unless it is deleted or is the previous version."""
    if version.parent and version.parent != f"{version.name}:{version.previous}":
        with suppress(NotFound):
            dispatch(requests.Resolve(version.parent))
            return version.parent
    return None


def _load_problems(check: Check, detail: bool) -> list[Section]:
    """Why targets do not load the model, newest first. Adjacent targets with the same reasons share a section."""
    sections = []
    for (verdict, _), group in groupby(
        check.targets, lambda result: (result.verdict, verdict_section(result, detail).items)
    ):
        first, *others = group
        names = ", ".join([first.target, *(result.target.removeprefix("onnxruntime@") for result in others)])
        if verdict != "loads":
            sections.append(verdict_section(replace(first, target=names), detail))
    return sections[::-1]


def _python_command(registry: str, ref: str) -> str:
    registry, ref = (json.dumps(text, ensure_ascii=False) for text in (registry, ref))
    return f"Registry.open({registry}).pull({ref}).path"


def _curl_command(address: str, exact: str, graph: str | None) -> str:
    url = address.rstrip("/") + url_for("archives.download", ref=exact, graph=graph).removeprefix(request.script_root)
    token = "" if state().options.anonymous_read else ' -H "Authorization: Bearer $ONNX_REGISTRY_TOKEN"'
    return f"curl -f{token} -o {shlex.quote(archive_name(exact, graph))} {shlex.quote(url)}"
