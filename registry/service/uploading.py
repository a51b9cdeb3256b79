"""Taking chunks in."""

from collections.abc import Iterator

from registry.index import chunks
from registry.records.errors import BadInput
from registry.records.limits import CHUNK_MAX
from registry.records.pushes import Upload
from registry.records.recipes import Bytes
from registry.records.requests import FindMissing, Lease, SendChunks
from registry.service.site import Site
from registry.store import codec, layout


def find_missing(site: Site, request: FindMissing) -> list[str]:
    with site.database.read() as connection:
        return chunks.missing(connection, request.hashes)


def lease(site: Site, request: Lease) -> Upload:
    with site.database.write() as connection:
        upload = request.upload or chunks.start_upload(connection)
        chunks.touch_upload(connection, upload)
        chunks.lease(connection, upload, request.hashes)
        return Upload(upload, chunks.missing(connection, request.hashes))


def store(site: Site, request: SendChunks) -> None:
    with site.database.read() as connection:
        chunks.check_upload(connection, request.upload)
    written: dict[str, chunks.Written] = {}

    def encoded() -> Iterator[tuple[str, list[Bytes]]]:
        for chunk in request.chunks:
            if not 0 < len(chunk.data) <= CHUNK_MAX or codec.chunk_hash(chunk.data) != chunk.hash:
                raise BadInput(f"The bytes sent as chunk {chunk.hash[:12]} do not have that hash.", "wrong-digest")
            if chunk.hash in written:
                continue
            site.pulse()
            key, parts = layout.new_chunk_key(chunk.hash, request.upload), codec.encode(chunk.data, chunk.width)
            written[chunk.hash] = chunks.Written(chunk.hash, key, len(chunk.data), sum(map(len, parts)))
            yield key, parts

    site.objects.put(encoded())
    with site.database.write() as connection:
        chunks.touch_upload(connection, request.upload)
        chunks.attach(connection, list(written.values()))
        chunks.lease(connection, request.upload, written)
