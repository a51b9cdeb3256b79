"""Refuses a version with too many chunks, or too long a listing, before its files are read or sent."""

from collections.abc import Iterable

import msgspec

from registry.reader.fileset import FileSet
from registry.records.errors import TooLarge
from registry.records.limits import CHUNK_MAX, LISTING_BYTES, MIB
from registry.records.push import PushOptions
from registry.records.recipes import ChunkRef, Recipe, check_chunk_count, chunks_in
from registry.store.chunker import PayloadRange, split_into_ranges

_ANY_DIGEST = "0" * 64


def check_version_size(files: FileSet, options: PushOptions) -> None:
    """A local registry has a server's limits too, so that all its versions can be copied to a server."""
    ranges, chunks, listing = files.payload_ranges(), 0, len(msgspec.json.encode(options))
    for path, (role, source) in files.files.items():
        count = chunk_count(ranges[path], source.size)
        empty_recipe = Recipe(path, role, source.size, _ANY_DIGEST, [], [])
        longest_chunk_ref = ChunkRef(_ANY_DIGEST, min(source.size, CHUNK_MAX), source.size)
        chunks += count
        listing += _json_size(empty_recipe) + count * _json_size(longest_chunk_ref)
    check_chunk_count(chunks)
    if listing > LISTING_BYTES:
        raise TooLarge(
            f"The listing of a version (its paths, chunks, tags and message) may take {LISTING_BYTES // MIB} MiB, "
            f"and this one takes {listing:,} bytes. Use fewer files or tags, or shorter paths."
        )


def chunk_count(ranges: Iterable[PayloadRange], size: int) -> int:
    """Returns the number of chunks that `chunk_file` makes of a file."""
    payloads = [part.length for part in split_into_ranges(ranges, size) if part.width]
    return sum(map(chunks_in, payloads)) + chunks_in(size - sum(payloads))


def _json_size(item: Recipe | ChunkRef) -> int:
    return len(msgspec.json.encode(item)) + len(",")
