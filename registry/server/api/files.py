"""Upload and download of whole files, for plain `curl`."""

import posixpath
import shutil
import sys
import tempfile
from collections.abc import Generator, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from urllib.parse import quote

from flask import Blueprint, Response, g, request
from msgspec import Struct
from werkzeug.exceptions import RequestedRangeNotSatisfiable

from registry.protocol.requests import PushFile, Resolve
from registry.protocol.routes import PREFIX
from registry.reader.model_files import default_name, format_label
from registry.records.errors import DATA_ADVICE, BadInput, BadModel, NotFound
from registry.records.limits import UPLOADED_FILE_BYTES
from registry.records.paths import checked_path
from registry.records.push import PushOptions
from registry.records.recipes import Bytes, Recipe, Span
from registry.records.refs import parse_ref, sole_graph
from registry.records.text import first_few, storable
from registry.records.versions import Manifest
from registry.server.api import bodies
from registry.server.auth import requires_role
from registry.server.buffers import SMALL_BYTES
from registry.server.state import context, dispatch, state
from registry.service.read_chunks import read_chunks
from registry.store.stream import stream

blueprint = Blueprint("files", __name__, url_prefix=PREFIX)


class UploadOptions(Struct, forbid_unknown_fields=True):
    """Make a version of the body: one model file with no external data. `tag` and `metric` are KEY=VALUE."""

    name: str
    filename: str | None = None
    alias: list[str] = []
    tag: list[str] = []
    metric: list[str] = []
    message: str = ""
    parent: str | None = None

    def push_options(self) -> PushOptions:
        try:
            tags, metrics = (dict(pair.split("=", 1) for pair in pairs) for pairs in (self.tag, self.metric))
            numbers = {key: float(value) for key, value in metrics.items()}
        except ValueError:
            raise BadInput("Write a tag as KEY=VALUE and a metric as KEY=NUMBER.") from None
        return PushOptions(
            name=self.name, aliases=self.alias, tags=tags, metrics=numbers, message=self.message, parent=self.parent
        )


@blueprint.route("/models/<path:name>", methods=["PUT", "POST"])
@requires_role("write")
def upload(name: str) -> Response:
    options = bodies.from_query(UploadOptions, {"name": name})
    push_options = options.push_options().checked()
    filename = None if options.filename is None else checked_path(options.filename)
    g.caller.require_write(push_options.name)
    if request.mimetype.startswith("multipart/"):
        raise BadInput("Send the file as the whole body, as `curl -T model.onnx` does, and not as a form.")
    request.max_content_length = UPLOADED_FILE_BYTES
    with tempfile.TemporaryDirectory(prefix="registry-upload-") as folder:
        with open(spooled := Path(folder, "upload"), "wb") as file:
            shutil.copyfileobj(request.stream, file, SMALL_BYTES)
        if spooled.stat().st_size < (request.content_length or 0):
            raise BadInput("The upload ended before all of it had come.", "bad-request")
        path = filename or default_name(spooled)
        try:
            return bodies.json_response(dispatch(PushFile(str(spooled), path, push_options)))
        except BadModel as error:
            if error.code != "missing-data":
                raise
            if format_label(Path(path)) in ("caffe", "ncnn"):
                message = (
                    f"{path} is one file of a pair, and this route takes one file. Send both with `registry push`."
                )
                raise BadModel(message, error.code) from None
            advice = "This route takes one file. Send a model with external data with `registry push`."
            raise BadModel(error.message.removesuffix(DATA_ADVICE) + advice, error.code) from None


@blueprint.get("/files/<path:ref>")
@blueprint.get("/files/<path:ref>/-/<path:path>")
@requires_role("read")
def download(ref: str, path: str | None = None) -> Response:
    manifest = dispatch(Resolve(ref))
    exact = f"{manifest.name}:{manifest.version}"
    advice = f"Ask for all as {PREFIX}/archives/{exact}, or for each file as {PREFIX}/files/{exact}/-/PATH."
    return send_file(file_at(manifest, path or sole_graph(parse_ref(ref), manifest.files, advice)))


def file_at(manifest: Manifest, path: str) -> Recipe:
    if recipe := next((file for file in manifest.files if file.path == path), None):
        return recipe
    others = first_few((file.path for file in manifest.files), 8)
    raise NotFound(f"{manifest.name}:{manifest.version} has no file {storable(path)}. It has {others}.", "no-such-file")


def send_file(file: Recipe) -> Response:
    """A download with Range, ETag and HEAD."""
    response = attachment(posixpath.basename(file.path), "application/octet-stream")
    response.set_etag(file.sha256)
    response.headers.update({"Accept-Ranges": "bytes", "Cache-Control": "private, no-cache"})
    if request.if_none_match.contains_weak(file.sha256):
        response.status_code = 304
        return response
    start, stop = 0, file.size
    unchanged = "If-Range" not in request.headers or request.if_range.etag == file.sha256
    if unchanged and request.range and request.range.units == "bytes" and len(request.range.ranges) == 1:
        first, last = request.range.ranges[0]
        start, stop = max(0, file.size + first) if first < 0 else first, min(last or file.size, file.size)
        if start >= stop:
            raise RequestedRangeNotSatisfiable(file.size)
        response.status_code, response.headers["Content-Range"] = 206, f"bytes {start}-{stop - 1}/{file.size}"
    spans = [span for span in file.spans() if span.offset < stop and span.offset + span.length > start]
    set_body(response, read_spans(spans, start, stop), stop - start)
    return response


def attachment(filename: str, mimetype: str) -> Response:
    """A response that a browser saves, and never runs as a page of ours."""
    disposition = f"attachment; filename*=UTF-8''{quote(filename, safe='')}"
    return Response(mimetype=mimetype, headers={"Content-Disposition": disposition})


def set_body(response: Response, parts: Generator[Bytes, None, None], length: int) -> None:
    """Reads the first part now, while a failure can still set the status. A later one leaves the body short."""
    if request.method != "HEAD":
        response.response = chain([next(parts, b"")], parts)  # type: ignore[assignment]
        response.call_on_close(parts.close)
    response.content_length = length


def read_spans(spans: Sequence[Span], start: int = 0, stop: int = sys.maxsize) -> Generator[Bytes, None, None]:
    """Yields the spans' verified bytes, without those that lie outside `start` to `stop` in their file."""
    fetch = partial(read_chunks, context())

    def read(batch: Sequence[Span]) -> Iterator[Bytes]:
        return (data[max(0, start - span.offset) : stop - span.offset] for span, data in stream(batch, fetch))

    return state().buffers.send_spans(spans, read)
