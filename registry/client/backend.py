"""The backend for a registry behind a server: sends each request to its HTTP route."""

from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote, urlencode

import msgspec
from blake3 import blake3

from registry.client import credentials
from registry.client.http import BadResponse, Connection
from registry.protocol.requests import Answer, CountFacets, CountOps, FetchChunks, Request, Resolve, Search, SendChunks
from registry.protocol.routes import FRAME, HAS_BASE, PREFIX, ROUTES, answer_type
from registry.records.errors import BadInput, TooLarge
from registry.records.limits import MIB, QUERY_CHARS, REQUEST_BYTES
from registry.records.recipes import Bytes, Chunk


class RemoteBackend:
    in_process = False

    def __init__(self, address: str, token: str | None) -> None:
        self.address = address
        self._connection = Connection(address, token or credentials.saved().get(address))

    def call(self, request: Request[Answer]) -> Answer:
        route, fields = ROUTES[type(request)], msgspec.structs.asdict(request)
        try:
            if request.__struct_config__.omit_defaults:  # an older server refuses a field that it does not know
                fields = msgspec.to_builtins(request)
            url_path = PREFIX + route.path.format(
                **{name: _quote_for_path(name, fields.pop(name)) for name in route.in_path}
            )
            if not route.has_body:
                query = {name: value for name, value in msgspec.to_builtins(fields).items() if value is not None}
                if query:
                    url_path += f"?{urlencode(query, doseq=True)}"
            encoded = msgspec.json.encode(fields) if route.has_body and not isinstance(request, SendChunks) else None
        except UnicodeEncodeError:
            raise BadInput("An argument contains bytes that are not valid text.") from None
        _check_size(request, encoded)
        answer: Answer = self._connection.exchange(
            route.method,
            url_path,
            lambda data: _decode_response(request, data),
            body=lambda: _encode_frames(request.chunks) if isinstance(request, SendChunks) else encoded,
            content_type="application/octet-stream" if isinstance(request, SendChunks) else "application/json",
            repeatable=route.repeatable,
            quick=isinstance(request, Resolve),
        )
        return answer

    def close(self) -> None:
        self._connection.close()


def _check_size(request: Request[Any], body: bytes | None) -> None:
    """Refuse an oversized request here: a server or proxy may just close the connection, without naming the limit."""
    if body and len(body) > REQUEST_BYTES:
        raise TooLarge(
            f"A request to a server may have at most {REQUEST_BYTES // MIB} MiB, and this one has {len(body):,} bytes."
        )
    if isinstance(request, Search | CountOps | CountFacets) and len(request.q) > QUERY_CHARS:
        raise TooLarge(f"A query may have at most {QUERY_CHARS:,} characters, and this one has {len(request.q):,}.")


def _quote_for_path(name: str, value: str) -> str:
    """Quote a value for a URL path. Refuses a value that would make the path match another route, or none."""
    parts = value.partition("#")[0].split("/")
    if {*parts} & {"", ".", "..", "-"} or (len(parts) > 1 and name not in ("ref", "name")):
        raise BadInput(
            f"'{value}' is not a valid {'reference' if name == 'ref' else name}.",
            "bad-alias" if name == "alias" else "bad-name",
        )
    return quote(value, safe="/:@")


def _encode_frames(chunks: Iterable[Chunk]) -> Iterator[Bytes]:
    for chunk in chunks:
        width_and_flag = chunk.width | HAS_BASE if chunk.base else chunk.width
        frame = FRAME.pack(bytes.fromhex(chunk.hash), width_and_flag, len(chunk.data))
        yield frame + bytes.fromhex(chunk.base or "")
        yield chunk.data


def _decode_response(request: Request[Any], data: bytes) -> Any:
    if isinstance(request, FetchChunks):
        return _decode_frames(request.hashes, memoryview(data))
    if answer_type(type(request)) is bytes:
        return data
    try:
        return msgspec.json.decode(data or b"null", type=answer_type(type(request)))
    except (msgspec.DecodeError, UnicodeError) as error:
        raise BadResponse(f"{error}. Check that this is a registry's address.") from None


def _decode_frames(hashes: list[str], data: memoryview) -> list[memoryview]:
    chunks = []
    for expected in hashes:
        end = FRAME.size + (FRAME.unpack_from(data)[2] if len(data) >= FRAME.size else 0)
        chunks.append(data[FRAME.size : end])
        if blake3(chunks[-1]).hexdigest() != expected:
            raise BadResponse(f"the chunk {expected[:12]} does not match its hash.")
        data = data[end:]
    return chunks
