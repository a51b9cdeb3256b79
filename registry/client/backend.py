"""The backend for a registry behind a server: sends each request to its HTTP route."""

from collections.abc import Iterable, Iterator
from typing import Any, cast
from urllib.parse import quote, urlencode

import msgspec
from blake3 import blake3
from msgspec.structs import replace

from registry.client import credentials
from registry.client.direct import DirectDownloads
from registry.client.http import BadResponse, Connection
from registry.protocol.requests import (
    Answer,
    CountFacets,
    CountOps,
    FetchChunks,
    FetchStored,
    Request,
    Resolve,
    Search,
    SendChunks,
)
from registry.protocol.routes import FRAME, HAS_BASE, IS_ADDRESS, IS_ENCODED, PREFIX, ROUTES, answer_type
from registry.records.errors import BadInput, TooLarge
from registry.records.limits import MIB, QUERY_CHARS, REQUEST_BYTES
from registry.records.recipes import Bytes, Chunk


class RemoteBackend:
    in_process = False
    is_absent = False

    def __init__(self, address: str, token: str | None) -> None:
        self.address = address
        self._connection = Connection(address, token or credentials.saved().get(address))
        self._direct = DirectDownloads(address)

    def call(self, request: Request[Answer]) -> Answer:
        if isinstance(request, FetchStored):
            return cast(Answer, self._fetch_stored(request))
        return self._send(request)

    def close(self) -> None:
        self._connection.close()
        self._direct.close()

    def _fetch_stored(self, request: FetchStored) -> list[memoryview]:
        """Follows the addresses that the server gives. Once one fails, the rest comes through the server."""
        answers = self._send(replace(request, direct=self._direct.is_working))
        fetched = self._direct.get_all([answer for answer in answers if isinstance(answer, str)])
        objects = [fetched[answer] if isinstance(answer, str) else answer for answer in answers]
        failed = [chunk_hash for chunk_hash, stored in zip(request.hashes, objects, strict=True) if stored is None]
        again = iter(self._send(replace(request, hashes=failed, direct=False)) if failed else ())
        # An address that was not asked for is no object, and fails its check.
        objects = [next(again) if stored is None else stored for stored in objects]  # type: ignore[misc]
        return [stored if isinstance(stored, memoryview) else memoryview(b"") for stored in objects]

    def _send(self, request: Request[Answer]) -> Answer:
        route, fields = ROUTES[type(request)], msgspec.structs.asdict(request)
        try:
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
    from registry.store import codec

    for chunk in chunks:
        parts, flags = codec.encode(chunk.data, chunk.width), IS_ENCODED
        if sum(map(len, parts)) >= len(chunk.data):
            parts, flags = [chunk.data], 0
        flags |= HAS_BASE if chunk.base else 0
        frame = FRAME.pack(bytes.fromhex(chunk.hash), chunk.width | flags, sum(map(len, parts)))
        yield frame + bytes.fromhex(chunk.base or "")
        yield from parts


def _decode_response(request: Request[Any], data: bytes) -> Any:
    if isinstance(request, FetchChunks):
        return _checked_chunks(request.hashes, memoryview(data))
    if isinstance(request, FetchStored):
        frames = _frames(memoryview(data), len(request.hashes))
        return [str(content, "ascii", "replace") if flags & IS_ADDRESS else content for flags, content in frames]
    if answer_type(type(request)) is bytes:
        return data
    try:
        return msgspec.json.decode(data or b"null", type=answer_type(type(request)))
    except (msgspec.DecodeError, UnicodeError) as error:
        raise BadResponse(f"{error}. Check that this is a registry's address.") from None


def _frames(data: memoryview, count: int) -> Iterator[tuple[int, memoryview]]:
    """Yields the flags and the content of each frame."""
    for _ in range(count):
        _, flags, size = FRAME.unpack_from(data) if len(data) >= FRAME.size else (b"", 0, 0)
        if len(data) < FRAME.size + size:
            raise BadResponse("it ends in the middle of a chunk.")
        yield flags, data[FRAME.size : FRAME.size + size]
        data = data[FRAME.size + size :]


def _checked_chunks(hashes: list[str], data: memoryview) -> list[memoryview]:
    chunks = [chunk for _, chunk in _frames(data, len(hashes))]
    for expected, chunk in zip(hashes, chunks, strict=True):
        if blake3(chunk).hexdigest() != expected:
            raise BadResponse(f"the chunk {expected[:12]} does not match its hash.")
    return chunks
