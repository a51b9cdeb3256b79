"""The marker and the journal: what the store knows of its registry without the database."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec
import zstandard

from registry.records.errors import Conflict, Damaged
from registry.records.log import Entry
from registry.store import layout
from registry.store.folder import Folder
from registry.store.objects import Objects


class Marker(msgspec.Struct):
    format: int
    identity: str


def read_marker(objects: Objects) -> Marker | None:
    stored = objects.get(layout.MARKER)
    try:
        marker = None if stored is None else msgspec.json.decode(stored, type=Marker)
    except msgspec.DecodeError:
        raise Damaged(f"{layout.MARKER} in {objects.address} is damaged. Restore it from a backup.") from None
    if marker and marker.format > layout.FORMAT:
        raise Conflict(
            f"The store at {objects.address} has format {marker.format}, and this release reads up to "
            f"{layout.FORMAT}. Upgrade onnx-registry.",
            "too-new",
        )
    return marker


def write_marker(objects: Objects, identity: str) -> None:
    objects.put([(layout.MARKER, [msgspec.json.encode(Marker(layout.FORMAT, identity))])])


def append(objects: Objects, last: int, entries: Sequence[bytes]) -> None:
    """Write entries, each in JSON. Batches may overlap: two writers can flush the same pending entry."""
    packed = zstandard.ZstdCompressor(write_checksum=True).compress(b"\n".join(entries))
    objects.put([(layout.journal_key(last), [packed])])


def _batches(objects: Objects, after: int) -> Iterator[tuple[int, str]]:
    for key, _ in objects.list(layout.JOURNAL, layout.journal_key(after)):
        if (last := layout.parse_journal_key(key)) is not None:
            yield last, key


def head(objects: Objects, at_least: int = 0) -> int:
    """The number of the last entry. Costs little when `at_least` is near it."""
    return max((last for last, _ in _batches(objects, at_least)), default=at_least)


def entries(objects: Objects, after: int = 0) -> Iterator[Entry]:
    """Each entry past `after` once, in order."""
    decoder = msgspec.json.Decoder(Entry)
    for _, key in _batches(objects, after):
        try:
            batch = decoder.decode_lines(zstandard.decompress(objects.get(key) or b""))
        except (zstandard.ZstdError, msgspec.DecodeError):
            raise Damaged(f"{key} in {objects.address} is damaged. Restore it from a backup.") from None
        for entry in batch:
            if entry.seq > after + 1:
                raise Damaged(f"The journal in {objects.address} lacks entry {after + 1}. Restore it from a backup.")
            if entry.seq > after:
                after = entry.seq
                yield entry


def unfinished(objects: Objects, idle_since: datetime) -> dict[str, int]:
    """The sizes, by key, of the writes that began and have been silent since then. Only a folder shows any."""
    found = {}
    if isinstance(objects, Folder):
        root = Path(objects.address)
        for path in (path for pattern in layout.UNFINISHED for path in root.glob(pattern)):
            with suppress(FileNotFoundError):  # finished meanwhile
                if (status := path.stat()).st_mtime < idle_since.timestamp():
                    found[path.relative_to(root).as_posix()] = status.st_size
    return found
