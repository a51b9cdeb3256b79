"""The diff of two stored versions."""

from registry.diff.comparing import compare
from registry.records.diffs import Diff
from registry.records.requests import Compare
from registry.service.local import backend_of
from registry.service.site import Site
from registry.sides import stored_side


def compare_versions(site: Site, request: Compare) -> Diff:
    backend = backend_of(site)
    return compare(stored_side(backend, request.old), stored_side(backend, request.new))
