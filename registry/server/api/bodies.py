"""Parses HTTP requests into typed requests, and encodes JSON responses."""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import IO, Any, TypeVar

import msgspec
from flask import Response, request

from registry.protocol.routes import FRAME, HAS_BASE, IS_ENCODED
from registry.records.errors import BadInput, TooLarge
from registry.records.limits import BATCH_CHUNKS, CHUNK_MAX
from registry.records.recipes import Chunk
from registry.server.buffers import SMALL_BYTES
from registry.server.state import state

_Typed = TypeVar("_Typed", bound=msgspec.Struct)


def json_response(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, mimetype="application/json")


def from_query(request_type: type[_Typed], overrides: dict[str, Any]) -> _Typed:
    """Builds a request from the query string. An empty parameter counts as absent."""
    lists = {field.name for field in msgspec.structs.fields(request_type) if field.default_factory is list}
    filled = {name: [value for value in values if value] for name, values in request.args.lists()}
    fields = {name: values if name in lists else values[-1] for name, values in filled.items() if values}
    return _convert(request_type, fields | overrides, strict=False)


def from_body(request_type: type[_Typed], overrides: dict[str, Any]) -> _Typed:
    small = request.content_length is not None and request.content_length <= SMALL_BYTES
    with nullcontext(request.stream) if small else state().buffers.receive(request.stream) as stream:
        body = b"".join(iter(lambda: stream.read(SMALL_BYTES), b""))
    try:
        fields = msgspec.json.decode(body or b"{}", type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadInput(f"The body is not a JSON object: {error}", "bad-request") from None
    return _convert(request_type, fields | overrides, strict=True)


def _convert(request_type: type[_Typed], fields: dict[str, Any], *, strict: bool) -> _Typed:
    try:
        return msgspec.convert(fields, request_type, strict=strict)
    except msgspec.ValidationError as error:
        raise BadInput(f"{error}. /docs describes each request.", "bad-request") from None


def framed_chunks(stream: IO[bytes]) -> Iterator[Chunk]:
    """Yields the chunks of an upload's body, each as it arrives."""
    for _ in range(BATCH_CHUNKS + 1):
        if not (frame := _read_exactly(stream, FRAME.size, may_end=True)):
            return
        digest, width, size = FRAME.unpack(frame)
        if size > CHUNK_MAX:
            raise TooLarge(f"A chunk has at most {CHUNK_MAX:,} bytes, and this one declares {size:,}.")
        base = _read_exactly(stream, len(digest)).hex() if width & HAS_BASE else None
        yield Chunk(
            digest.hex(), width & ~(HAS_BASE | IS_ENCODED), _read_exactly(stream, size), base, bool(width & IS_ENCODED)
        )
    raise TooLarge(f"Send at most {BATCH_CHUNKS} chunks at a time.")


def _read_exactly(stream: IO[bytes], size: int, *, may_end: bool = False) -> memoryview:
    buffer, filled = memoryview(bytearray(size)), 0
    while filled < size and (count := stream.readinto(buffer[filled:])):  # type: ignore[attr-defined]
        filled += count
    if filled < size and (filled or not may_end):
        raise BadInput("The body ends in the middle of a chunk.", "bad-request")
    return buffer[:filled]
