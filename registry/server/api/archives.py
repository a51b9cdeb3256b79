"""Download of a version, or of one graph with the files that it needs, as one zip."""

from flask import Blueprint, Response
from msgspec import Struct

from registry.protocol.requests import ListFiles, Resolve
from registry.protocol.routes import PREFIX
from registry.records.errors import BadInput
from registry.records.refs import parse_ref
from registry.server.api import bodies
from registry.server.api.files import attachment, read_spans, set_body
from registry.server.auth import requires_role
from registry.server.state import dispatch
from registry.server.zip_stream import zip_length, zip_stream

blueprint = Blueprint("archives", __name__, url_prefix=PREFIX)


class DownloadArchive(Struct, forbid_unknown_fields=True):
    """A version's files as one zip, with their paths. With `graph`: that graph, its data and the attachments.

    A response that is shorter than its Content-Length has failed, and is not a valid zip. Takes HEAD, but not Range.
    """

    ref: str
    graph: str | None = None


@blueprint.get("/archives/<path:ref>")
@requires_role("read")
def download(ref: str) -> Response:
    graph, in_ref = bodies.from_query(DownloadArchive, {"ref": ref}).graph, parse_ref(ref).graph
    if graph and in_ref:
        raise BadInput("Name the graph once: after # or as `graph`.", "bad-request")
    manifest = dispatch(Resolve(ref))
    files, exact = manifest.files, f"{manifest.name}:{manifest.version}"
    if graph := graph or in_ref:
        paths = {file.path for file in dispatch(ListFiles(f"{exact}#{graph}"))}  # by number, since an alias may move
        files = [file for file in files if file.path in paths]
    response = attachment(archive_name(exact, graph), "application/zip")
    contents = read_spans([span for file in files for span in file.spans()])
    response.call_on_close(contents.close)
    set_body(response, zip_stream(files, contents), zip_length(files))
    return response


def archive_name(exact: str, graph: str | None) -> str:
    """Such as `nlp-bert-3.zip`, or `sd-3-unet-model.zip` for a graph."""
    name = f"{exact}-{graph.removesuffix('.onnx')}" if graph else exact
    return name.replace(":", "-").replace("/", "-") + ".zip"
