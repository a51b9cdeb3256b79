"""Fetches all pages of a paginated response."""

from msgspec.structs import replace

from registry.protocol.requests import Backend, ListModels, ListTrash, ListVersions, ReadLog, Search
from registry.records.limits import PAGE_SIZE
from registry.records.log import Entry
from registry.records.versions import Hits, Model


def all_models(backend: Backend) -> list[Model]:
    page = backend.call(ListModels(PAGE_SIZE))
    models = page.models
    while page.next:
        page = backend.call(ListModels(PAGE_SIZE, page.next))
        models += page.models
    return models


def all_hits(backend: Backend, request: Search | ListVersions | ListTrash, limit: int | None = None) -> Hits:
    hits = backend.call(replace(request, limit=_page_size(limit, 0)))
    while hits.next and (size := _page_size(limit, len(hits))):
        page = backend.call(replace(request, limit=size, cursor=hits.next))
        hits.results += page.results
        hits.next = page.next
    return hits


def all_entries(
    backend: Backend, ref: str | None = None, limit: int | None = None, after: int | None = None
) -> list[Entry]:
    """Return the log entries, newest first. With `after`, return those that follow that entry, oldest first."""
    page = backend.call(ReadLog(ref, _page_size(limit, 0), after=after))
    entries = page.entries
    while page.next and (size := _page_size(limit, len(entries))):
        page = backend.call(ReadLog(ref, size, page.next, after))
        entries += page.entries
    return entries


def _page_size(limit: int | None, fetched: int) -> int:
    return PAGE_SIZE if limit is None else min(PAGE_SIZE, limit - fetched)
