"""A fork's pull request gets no secrets, so it may have no way to reach the registry."""

from registry.ci.job import Job
from registry.protocol.requests import Backend, ListModels
from registry.records.errors import Unauthorized

REASON = "this is a fork's pull request with no access to the registry, so no model was compared with a baseline"
_DEPENDABOT = "dependabot[bot]"


def is_shut_out(job: Job | None, backend: Backend, has_token: bool) -> bool:
    """True for a fork's job that has no address, or no token for a server that wants one.

    Dependabot's jobs get none of the usual secrets either. They fail, since the team can give them a token.
    """
    if job and job.is_fork:
        return backend.is_absent or _lacks_token(backend, has_token)
    if job and job.actor == _DEPENDABOT and _lacks_token(backend, has_token):
        raise Unauthorized(
            "This job has no token, since GitHub gives Dependabot's jobs only the Dependabot secrets. "
            "Add a read token there, under the name of the secret that the workflow uses."
        )
    return False


def _lacks_token(backend: Backend, has_token: bool) -> bool:
    if has_token:  # a wrong token is a mistake, here as anywhere
        return False
    try:
        backend.call(ListModels(1))
    except Unauthorized:
        return True
    return False
