"""The backend for a registry in this process: dispatches each request to its handler."""

import getpass
import threading
from contextlib import closing
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from registry.protocol import requests
from registry.protocol.requests import Answer, Request
from registry.protocol.routes import HANDLERS
from registry.records.config import Location
from registry.records.text import storable
from registry.records.tokens import Caller

if TYPE_CHECKING:
    from registry.service.context import Context


def run(context: "Context", request: Request[Answer]) -> Answer:
    if not isinstance(request, requests.Recover | requests.Verify):  # these two repair or report an inconsistency
        context.consistency.check_read()
    answer: Answer = resolve_name(HANDLERS[type(request)])(context, request)
    return answer


class LocalBackend:
    in_process = True

    def __init__(self, location: Location, context: "Context | None" = None) -> None:
        self.address = location.address
        self._location = location
        self._context = context
        self._opening = threading.Lock()

    @property
    def is_absent(self) -> bool:
        return not self._context and self._location.is_absent

    @property
    def context(self) -> "Context":
        """Opened on first use, so that a push can hash while SQLAlchemy loads, and a bad file creates no registry."""
        return self._open(create=True)

    def call(self, request: Request[Answer]) -> Answer:
        if not isinstance(request, requests.Recover):
            return run(self._open(create=not isinstance(request, requests.Verify)), request)
        from registry.service.context import open_context

        context = open_context(self._location, Caller(_user_name(), "admin"), paired=False)
        with closing(context.database):
            answer: Answer = run(context, request)  # type: ignore[assignment]
            return answer

    def _open(self, *, create: bool) -> "Context":
        with self._opening:
            if not self._context:
                from registry.service.context import open_context

                self._context = open_context(self._location, Caller(_user_name(), "admin"), create=create)
            return self._context

    def close(self) -> None:
        if self._context:
            self._context.database.close()


def backend_of(context: "Context") -> LocalBackend:
    """Wrap a context in a backend, for a handler that sends requests of its own."""
    return LocalBackend(Location(context.objects.address), context)


def _user_name() -> str:
    try:
        return storable(getpass.getuser())
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"
