"""Finds what a version is compared with when nothing else is named."""

from registry.protocol.pagination import all_hits
from registry.protocol.requests import Backend, ListVersions, Resolve
from registry.records.errors import NotFound
from registry.records.refs import parse_ref


def with_previous(backend: Backend, reference: str) -> tuple[str, str]:
    """The nearest earlier version that is not deleted, and this one."""
    ref = parse_ref(reference)
    version, graph = backend.call(Resolve(str(ref))), f"#{ref.graph}" if ref.graph else ""
    exact = f"{version.name}:{version.version}"
    for hit in all_hits(backend, ListVersions(version.name)):
        if hit.version < version.version:
            return hit.ref + graph, exact + graph
    raise NotFound(f"{exact} has no earlier version to compare with. Name both sides.", "no-such-version")
