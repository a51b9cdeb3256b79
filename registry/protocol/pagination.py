"""Gathers the pages of an answer."""

from msgspec.structs import replace

from registry.protocol.requests import Backend, ListModels, ListTrash, ListVersions, ReadLog, Search
from registry.records.limits import PAGE_SIZE
from registry.records.log import Entry
from registry.records.versions import Hits, Model


def all_models(backend: Backend) -> list[Model]:
    page = backend.call(ListModels(PAGE_SIZE))
    found = page.models
    while page.next:
        page = backend.call(ListModels(PAGE_SIZE, page.next))
        found += page.models
    return found


def all_hits(backend: Backend, request: Search | ListVersions | ListTrash, limit: int | None = None) -> Hits:
    hits = backend.call(replace(request, limit=_size(limit, 0)))
    while hits.next and (size := _size(limit, len(hits))):
        page = backend.call(replace(request, limit=size, cursor=hits.next))
        hits.results += page.results
        hits.next = page.next
    return hits


def all_entries(backend: Backend, ref: str | None = None, limit: int | None = None) -> list[Entry]:
    """Newest first."""
    page = backend.call(ReadLog(ref, _size(limit, 0)))
    found = page.entries
    while page.next and (size := _size(limit, len(found))):
        page = backend.call(ReadLog(ref, size, page.next))
        found += page.entries
    return found


def _size(limit: int | None, held: int) -> int:
    return PAGE_SIZE if limit is None else min(PAGE_SIZE, limit - held)
