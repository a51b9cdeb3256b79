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


def check_version_size(files: FileSet, intent: PushOptions) -> None:
    """A folder is held to a server's limits too, so that all that it takes can be copied to a server."""
    regions, chunks, listing = files.payload_ranges(), 0, len(msgspec.json.encode(intent))
    for path, (role, source) in files.files.items():
        count = chunk_count(regions[path], source.size)
        empty_recipe = Recipe(path, role, source.size, _ANY_DIGEST, [], [])
        longest_piece = ChunkRef(_ANY_DIGEST, min(source.size, CHUNK_MAX), source.size)
        chunks += count
        listing += _listed_size(empty_recipe) + count * _listed_size(longest_piece)
    check_chunk_count(chunks)
    if listing > LISTING_BYTES:
        raise TooLarge(
            f"The listing of a version (its paths, chunks, tags and message) may take {LISTING_BYTES // MIB} MiB, "
            f"and this one takes {listing:,} bytes. Use fewer files or tags, or shorter paths."
        )


def chunk_count(regions: Iterable[PayloadRange], size: int) -> int:
    """How many chunks `cut_file` makes of a file."""
    payloads = [stretch.length for stretch in split_into_ranges(regions, size) if stretch.width]
    return sum(map(chunks_in, payloads)) + chunks_in(size - sum(payloads))


def _listed_size(item: Recipe | ChunkRef) -> int:
    return len(msgspec.json.encode(item)) + len(",")
