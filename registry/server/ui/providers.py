"""The page of what each provider leaves to the CPU. It parses the graph, so a version's page does not wait for it."""

from flask import render_template
from msgspec.structs import replace

from registry.compat.targets.platforms import PROVIDERS
from registry.protocol.requests import CheckVersion, Resolve
from registry.records.refs import parse_ref, sole_graph
from registry.report.check import verdict_section
from registry.server.auth import requires_role
from registry.server.state import dispatch
from registry.server.ui.blueprint import arg, blueprint


@blueprint.get("/providers")
@requires_role("read")
def providers() -> str:
    manifest = dispatch(Resolve(arg("ref")))
    exact = f"{manifest.name}:{manifest.version}"
    path = sole_graph(parse_ref(arg("ref")), manifest.files)
    check = dispatch(CheckVersion(f"{exact}#{path}", list(PROVIDERS)))
    results = [
        (checked, verdict_section(checked, False), verdict_section(replace(checked, graphs=[]), True).items)
        for checked in check.targets
        if checked.graphs
    ]
    return render_template("providers.html", exact=exact, path=path, results=results)
