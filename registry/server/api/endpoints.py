"""A view for each row of the route table."""

import re
from collections.abc import Callable, Sequence
from typing import Any, cast

from flask import Blueprint, Response, request

from registry.protocol.requests import FetchChunks, FetchStored, Lease, Request, SendChunks
from registry.protocol.routes import FRAME, IS_ADDRESS, PREFIX, ROUTES, Route
from registry.server.api import bodies
from registry.server.auth import requires_role
from registry.server.buffers import SMALL_BYTES
from registry.server.jobs import StillWorking
from registry.server.state import dispatch, state

blueprint = Blueprint("api", __name__, url_prefix=PREFIX)


def _view(request_type: type[Request[Any]], route: Route) -> Callable[..., Response]:
    @requires_role(route.role)
    def view(**in_path: str) -> Response:
        if request_type is SendChunks:
            lease = bodies.from_query(Lease, {"hashes": [], **in_path})
            with state().buffers.receive(request.stream) as stream:
                dispatch(SendChunks(lease.upload or "", bodies.framed_chunks(stream)))
            return Response(status=204)
        parse = bodies.from_body if route.has_body else bodies.from_query
        typed_request = parse(request_type, in_path)
        if isinstance(typed_request, FetchChunks | FetchStored):
            with state().buffers.working:
                chunks = dispatch(cast(Request[Any], typed_request))
                return state().buffers.hold(_chunks_response(typed_request.hashes, chunks))
        can_poll = "respond-async" in request.headers.get("Prefer", "")
        try:
            result = dispatch(typed_request, state().options.wait_seconds if can_poll else None)
        except StillWorking:
            return bodies.json_response({"status": "working"}, 202)
        if isinstance(result, bytes):
            return Response(result, mimetype="application/octet-stream")
        return bodies.json_response(result)

    return view


def _chunks_response(hashes: list[str], chunks: Sequence[memoryview | str]) -> Response:
    parts: list[Any] = []
    for chunk_hash, chunk in zip(hashes, chunks, strict=True):
        flag, data = (IS_ADDRESS, chunk.encode()) if isinstance(chunk, str) else (0, chunk)
        parts += FRAME.pack(bytes.fromhex(chunk_hash), flag, len(data)), data
    size = sum(map(len, parts))
    # Large chunks are not copied. Small ones are quicker to join than to write separately.
    body = parts if size > len(chunks) * SMALL_BYTES else b"".join(parts)
    response = Response(body, mimetype="application/octet-stream")
    response.content_length = size
    return response


for _request_type, _route in ROUTES.items():
    _rule = re.sub(r"{(\w+)}", r"<\1>", re.sub("{(ref|name)}", r"<path:\1>", _route.path))
    blueprint.add_url_rule(_rule, _request_type.__name__, _view(_request_type, _route), methods=[_route.method])
