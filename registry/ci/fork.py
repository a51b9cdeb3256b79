"""A fork's pull request gets no secrets, so it may have no way to reach the registry."""

from registry.ci.job import Job
from registry.protocol.requests import Backend, ListModels
from registry.records.config import locate
from registry.records.errors import Unauthorized

REASON = "this is a fork's pull request with no access to the registry, so no model was compared with a baseline"


def is_shut_out(job: Job | None, backend: Backend, has_token: bool) -> bool:
    """True for a fork's job that has no address, or no token for a server that wants one."""
    if not (job and job.is_fork):
        return False
    if not (location := locate(backend.address)).is_remote:
        return location.is_absent
    if has_token:  # a wrong token is a mistake, here as anywhere
        return False
    try:
        backend.call(ListModels(1))
    except Unauthorized:
        return True
    return False
