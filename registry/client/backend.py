"""A registry behind a server: each request goes to its route."""

from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote, urlencode

import msgspec
from blake3 import blake3

from registry.client import credentials
from registry.client.http import Connection, Garbled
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
            target = PREFIX + route.path.format(**{name: _in_path(name, fields.pop(name)) for name in route.in_path})
            if not route.has_body:
                given = {name: value for name, value in msgspec.to_builtins(fields).items() if value is not None}
                target += f"?{urlencode(given, doseq=True)}" if given else ""
            encoded = msgspec.json.encode(fields) if route.has_body and not isinstance(request, SendChunks) else None
        except UnicodeEncodeError:
            raise BadInput("An argument holds bytes that are not text.") from None
        _check_size(request, encoded)
        answer: Answer = self._connection.exchange(
            route.method,
            target,
            lambda data: _read(request, data),
            body=lambda: _framed(request.chunks) if isinstance(request, SendChunks) else encoded,
            content_type="application/octet-stream" if isinstance(request, SendChunks) else "application/json",
            repeatable=route.repeatable,
            quick=isinstance(request, Resolve),
        )
        return answer

    def close(self) -> None:
        self._connection.close()


def _check_size(request: Request[Any], body: bytes | None) -> None:
    """A server or a proxy may close the connection on an oversized request, without saying what the limit is."""
    if body and len(body) > REQUEST_BYTES:
        raise TooLarge(
            f"A request to a server may have at most {REQUEST_BYTES // MIB} MiB, and this one has {len(body):,} bytes."
        )
    if isinstance(request, Search | CountOps | CountFacets) and len(request.q) > QUERY_CHARS:
        raise TooLarge(f"A query may have at most {QUERY_CHARS:,} characters, and this one has {len(request.q):,}.")


def _in_path(name: str, value: str) -> str:
    """Refuses what would make another route of it, or none."""
    parts = value.partition("#")[0].split("/")
    if {*parts} & {"", ".", "..", "-"} or (len(parts) > 1 and name not in ("ref", "name")):
        raise BadInput(
            f"'{value}' is not a valid {'reference' if name == 'ref' else name}.",
            "bad-alias" if name == "alias" else "bad-name",
        )
    return quote(value, safe="/:@")


def _framed(chunks: Iterable[Chunk]) -> Iterator[Bytes]:
    for chunk in chunks:
        frame = FRAME.pack(bytes.fromhex(chunk.hash), chunk.width | HAS_BASE * bool(chunk.base), len(chunk.data))
        yield frame + bytes.fromhex(chunk.base or "")
        yield chunk.data


def _read(request: Request[Any], data: bytes) -> Any:
    if isinstance(request, FetchChunks):
        return _unframed(request.hashes, memoryview(data))
    if answer_type(type(request)) is bytes:
        return data
    try:
        return msgspec.json.decode(data or b"null", type=answer_type(type(request)))
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Garbled(f"{error}. Check that this is a registry's address.") from None


def _unframed(hashes: list[str], data: memoryview) -> list[memoryview]:
    chunks = []
    for expected in hashes:
        end = FRAME.size + (FRAME.unpack_from(data)[2] if len(data) >= FRAME.size else 0)
        chunks.append(data[FRAME.size : end])
        if blake3(chunks[-1]).hexdigest() != expected:
            raise Garbled(f"the chunk {expected[:12]} does not match its hash.")
        data = data[end:]
    return chunks
