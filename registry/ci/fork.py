"""A fork's pull request gets no secrets, so it may have no way to reach the registry."""

import os

from registry.ci.job import Job
from registry.protocol.requests import Backend, ListModels
from registry.records.errors import Unauthorized

REASON = "this is a fork's pull request with no access to the registry, so no model was compared with a baseline"
_DEPENDABOT = "dependabot[bot]"
_ADD_SECRET = (
    "since GitHub gives Dependabot's jobs only the Dependabot secrets. "
    "Add {} there, under the name of the secret that the workflow uses."
)


def is_shut_out(job: Job | None, backend: Backend, has_token: bool) -> bool:
    """True for a fork's job that has no address, or no token for a server that wants one.

    Dependabot's jobs get none of the usual secrets either. They fail, since the team can give them a token.
    """
    if job and job.is_fork:
        return backend.is_absent or _lacks_token(backend, has_token)
    if job and job.actor == _DEPENDABOT:
        if backend.is_absent and os.environ.get("ONNX_REGISTRY_URL") == "":  # the value of a secret that is withheld
            raise Unauthorized(f"ONNX_REGISTRY_URL is empty, {_ADD_SECRET.format('the address')}")
        if _lacks_token(backend, has_token):
            raise Unauthorized(f"This job has no token, {_ADD_SECRET.format('a read token')}")
    return False


def _lacks_token(backend: Backend, has_token: bool) -> bool:
    if has_token:  # a wrong token is a mistake, here as anywhere
        return False
    try:
        backend.call(ListModels(1))
    except Unauthorized:
        return True
    return False
