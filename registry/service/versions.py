"""`show` and `list`: one version, and the lists of models and versions."""

from msgspec.structs import replace
from sqlalchemy import Connection

from registry.compat.check import for_display
from registry.index import graph_read, runs, schema, versions
from registry.protocol.requests import ListModels, ListVersions, Resolve, Show
from registry.records.graph import ONNX, Graph
from registry.records.refs import Ref, parse_ref, pick_graph
from registry.records.versions import Hits, Manifest, Models, Version
from registry.service.context import Context


def _resolve(context: Context, connection: Connection, request: Resolve | Show) -> versions.VersionRow:
    """Only a caller who could restore a version may read it in the trash."""
    ref = parse_ref(request.ref)
    return versions.resolve(connection, ref, trash=request.trash and context.caller.may_write(ref.name))


def manifest(context: Context, request: Resolve) -> Manifest:
    with context.database.read() as connection:
        return versions.manifest(connection, _resolve(context, connection, request))


def indexed_version(context: Context, request: Show) -> Version:
    """Return a version as the index has it: with its requirements, but not checked against any runtime."""
    return _narrowed(_whole_version(context, request), parse_ref(request.ref))


def _whole_version(context: Context, request: Show) -> Version:
    with context.database.read() as connection:
        return graph_read.version(connection, _resolve(context, connection, request), tensors=request.tensors)


def _narrowed(version: Version, ref: Ref) -> Version:
    """Leaves only the graph that the reference names after `#`, if it names one."""
    if ref.graph:
        path = pick_graph(ref, version.files)
        version.graphs = [graph for graph in version.graphs if graph.path == path]
        version.runs = [
            replace(run, graphs=[graph]) for run in version.runs for graph in run.graphs if graph.path == path
        ]
    return version


def show(context: Context, request: Show) -> Version:
    version = _whole_version(context, request)
    displayed = [for_display(graph, tensors=request.tensors, needs=request.needs) for graph in version.graphs]
    version.runtimes, version.graphs = _common_runtimes(version.graphs, displayed), displayed
    with context.database.read() as connection:
        version.runs, version.older_runs = runs.latest(connection, version.name, version.version, version.digest)
    return _narrowed(version, parse_ref(request.ref))


def _common_runtimes(graphs: list[Graph], displayed: list[Graph]) -> str | None:
    """The releases that meet the requirements of all the ONNX graphs together."""
    if len(graphs := [graph for graph in graphs if graph.format == ONNX]) < 2:
        return next((graph.runtimes or None for graph in displayed if graph.format == ONNX), None)
    together = replace(graphs[0], needs=[use for graph in graphs for use in graph.needs or ()])
    return for_display(together, tensors=False).runtimes or None


def list_models(context: Context, request: ListModels) -> Models:
    from registry.index.search import results  # here, since `pull` and `show` load this module too

    with context.database.read() as connection:
        return results.list_models(connection, request.limit, request.cursor)


def list_versions(context: Context, request: ListVersions) -> Hits:
    from registry.index.search import results
    from registry.index.search.compiler import Compiled
    from registry.index.search.filters import QueryContext

    with context.database.read() as connection:
        model = versions.resolve_model(connection, request.name)
        query = Compiled((schema.versions.c.model_id == model.model_id) & versions.LIVE, True, QueryContext(connection))
        return results.search(connection, query, request.sort, request.limit, request.cursor)
