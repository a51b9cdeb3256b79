"""Keeps a dry run from creating a registry, as the first request to a folder does."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from registry.protocol.requests import Backend
from registry.records.config import Location


@contextmanager
def backend_for(backend: Backend, *, dry_run: bool) -> Iterator[Backend]:
    """Where there is no registry yet, a dry run gets an empty one that is deleted afterwards."""
    if not (dry_run and backend.is_absent):
        yield backend
        return
    from tempfile import TemporaryDirectory

    from registry.service.backend import LocalBackend

    with TemporaryDirectory(prefix="registry-dry-run-") as folder, closing(LocalBackend(Location(folder))) as empty:
        yield empty
