"""The store's marker and its journal, a copy of the log from which the database can be rebuilt."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import msgspec
import zstandard

from registry.records.concurrency import parallel_map
from registry.records.errors import Conflict, Damaged
from registry.records.log import Entry
from registry.records.text import first_few
from registry.store import layout
from registry.store.folder import Folder
from registry.store.objects import Objects

_MARKER_ADVICE = "Restore it from a backup, or run `registry recover --salvage` with an empty database."


class Marker(msgspec.Struct):
    format: int
    identity: str


class _Action(msgspec.Struct):
    action: str


class Gap(NamedTuple):
    """A range of entries that no readable batch contains."""

    first: int
    last: int
    damaged_keys: list[str]

    def __str__(self) -> str:
        entries = f"entry {self.first}" if self.first == self.last else f"entries {self.first} to {self.last}"
        return entries + (f" (damaged: {first_few(self.damaged_keys)})" if self.damaged_keys else "")


def read_marker(objects: Objects) -> Marker | None:
    stored = objects.get(layout.MARKER)
    try:
        marker = None if stored is None else msgspec.json.decode(stored, type=Marker)
    except msgspec.DecodeError:
        raise Damaged(f"{layout.MARKER} in {objects.address} is damaged. {_MARKER_ADVICE}") from None
    if marker and marker.format > layout.FORMAT:
        raise Conflict(
            f"The store at {objects.address} has format {marker.format}, and this release reads up to "
            f"{layout.FORMAT}. Upgrade onnx-registry.",
            "too-new",
        )
    return marker


def write_marker(objects: Objects, identity: str, format: int = layout.FIRST_FORMAT) -> None:
    objects.put([(layout.MARKER, [msgspec.json.encode(Marker(format, identity))])])


def raise_format(objects: Objects, format: int) -> None:
    """Make the marker say at least `format`. An older release then refuses the store, and cannot misread it."""
    if format == layout.FIRST_FORMAT:
        return
    if not (marker := read_marker(objects)):
        raise Damaged(f"{layout.MARKER} in {objects.address} is missing. {_MARKER_ADVICE}")
    if marker.format < format:
        write_marker(objects, marker.identity, format)


def append(objects: Objects, last: int, entries: Sequence[bytes]) -> None:
    """Write entries, each in JSON. Batches may overlap: two writers can flush the same pending entry."""
    raise_format(objects, layout.format_for(msgspec.json.decode(entry, type=_Action).action for entry in entries))
    packed = zstandard.ZstdCompressor(write_checksum=True).compress(b"\n".join(entries))
    objects.put([(layout.journal_key(last), [packed])])


def _batches(objects: Objects, after: int) -> Iterator[tuple[int, str]]:
    for key, _ in objects.list(layout.JOURNAL, layout.journal_key(after)):
        if (last := layout.parse_journal_key(key)) is not None:
            yield last, key


def head(objects: Objects, at_least: int = 0) -> int:
    """The number of the last entry. Costs little when `at_least` is near it."""
    return max((last for last, _ in _batches(objects, at_least)), default=at_least)


def scan(objects: Objects, after: int = 0) -> Iterator[Entry | Gap]:
    """Each entry past `after` once, in order, and a gap wherever some are missing."""
    decoder, last, damaged = msgspec.json.Decoder(Entry), after, []
    read = parallel_map(lambda batch: (*batch, objects.get(batch[1])), _batches(objects, after), objects.parallel)
    for last, key, stored in read:  # noqa: B007
        try:
            batch = decoder.decode_lines(zstandard.decompress(stored or b""))
        except (zstandard.ZstdError, msgspec.DecodeError, MemoryError):  # a damaged header may give any size
            damaged.append(key)
            continue
        for entry in batch:
            if entry.seq > after + 1:
                yield Gap(after + 1, entry.seq - 1, damaged)
            if entry.seq > after:
                after, damaged = entry.seq, []
                yield entry
    if last > after:
        yield Gap(after + 1, last, damaged)


def entries(objects: Objects, after: int = 0) -> Iterator[Entry]:
    """Like `scan`, but raises Damaged at a gap."""
    for item in scan(objects, after):
        if isinstance(item, Gap):
            raise Damaged(f"The journal in {objects.address} lacks {item}.")
        yield item


def gaps(objects: Objects, through: int) -> list[Gap]:
    """The gaps in the whole journal, which should reach at least the entry `through`."""
    missing, last = [], 0
    for item in scan(objects):
        if isinstance(item, Gap):
            missing.append(item)
        last = item.last if isinstance(item, Gap) else item.seq
    return [*missing, Gap(last + 1, through, [])] if last < through else missing


def keep_damaged(objects: Objects, gap: Gap) -> None:
    """Copy the damaged batches aside, since filling the gap may overwrite them."""
    objects.put((key + layout.DAMAGED, [objects.get(key) or b""]) for key in gap.damaged_keys)


def unfinished(objects: Objects, idle_since: datetime) -> dict[str, int]:
    """The size, by key, of each partial marker or batch not written to since `idle_since`. Only a folder has any."""
    sizes = {}
    if isinstance(objects, Folder):
        root = Path(objects.address)
        for path in (path for pattern in layout.UNFINISHED for path in root.glob(pattern)):
            with suppress(FileNotFoundError):  # finished meanwhile
                if (status := path.stat()).st_mtime < idle_since.timestamp():
                    sizes[path.relative_to(root).as_posix()] = status.st_size
    return sizes
