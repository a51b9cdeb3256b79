"""The diff of two stored versions."""

from functools import partial

from registry.diff.comparing import compare
from registry.reader.open_version import stored_side
from registry.records.diffs import Diff
from registry.records.requests import Compare
from registry.service.backend import backend_of
from registry.service.context import Site
from registry.service.read_chunks import read_chunks
from registry.store.files import Chunks


def compare_versions(site: Site, request: Compare) -> Diff:
    backend, chunks = backend_of(site), Chunks(partial(read_chunks, site))
    return compare(stored_side(backend, request.old, chunks), stored_side(backend, request.new, chunks))
