"""Fetches checked chunks from a registry. From a server they travel as they are stored."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from registry.protocol.requests import Backend, FetchChunks, FetchStored
from registry.records.errors import Damaged


def fetch_from(
    backend: Backend,
    hashes: list[str],
    have: Sequence[str] = (),
    read_base: Callable[[str], memoryview | None] = lambda _: None,
    *,
    plain: bool = False,
) -> list[memoryview]:
    """A chunk may come as a delta from one of the versions with the digests `have`, which `read_base` reads.

    With `plain`, the registry decodes the chunks.
    """
    if backend.in_process or plain:
        return backend.call(FetchChunks(hashes))
    from registry.store import codec

    chunks = {}
    for chunk_hash, stored in zip(hashes, backend.call(FetchStored(hashes, list(have))), strict=True):
        assert not isinstance(stored, str)  # the backend has followed it
        base = codec.base_of(stored)
        with suppress(Damaged):
            chunks[chunk_hash] = codec.decode(stored, chunk_hash, read_base(base) if base else None)
    # A server that decodes a chunk itself finds out whether it is damaged, and says what to do.
    if undecoded := [chunk_hash for chunk_hash in hashes if chunk_hash not in chunks]:
        chunks |= zip(undecoded, backend.call(FetchChunks(undecoded)), strict=True)
    return [chunks[chunk_hash] for chunk_hash in hashes]
