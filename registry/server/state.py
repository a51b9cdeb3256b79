"""The options and shared state of a running server, and how a view runs a request."""

from dataclasses import dataclass, replace

import flask
from flask import current_app, g
from werkzeug.exceptions import ClientDisconnected

from registry.protocol.requests import Answer, CheckVersion, PushFile, Request
from registry.protocol.routes import ROUTES
from registry.records.config import Location
from registry.server.buffers import Buffers
from registry.server.jobs import Jobs
from registry.server.reader_processes import Cancelled, ReaderPool
from registry.server.sessions import OneTimeLink
from registry.server.webhook_sender import WebhookSender
from registry.service import backend, targets
from registry.service.context import Context

IS_CLOSED = "registry.is_closed"
"""The key, in a request's WSGI environ, of a function that tells whether its connection has closed."""


@dataclass(frozen=True)
class Options:
    location: Location
    host: str = "127.0.0.1"
    public_url: str | None = None
    allowed_hosts: tuple[str, ...] = ()
    anonymous_read: bool = False
    link: OneTimeLink | None = None
    direct_downloads: bool = False
    cache_bytes: int = 0
    stall_seconds: float = 120
    """How long reading a model may go without progress."""
    wait_seconds: float = 20
    """How long a client that can poll waits before it gets a 202. Proxies commonly give up after 30 or 60."""


@dataclass(frozen=True)
class State:
    options: Options
    context: Context
    readers: ReaderPool
    jobs: Jobs
    buffers: Buffers
    webhooks: WebhookSender

    def close(self) -> None:
        self.webhooks.close()
        self.jobs.close()
        self.context.database.close()


def state() -> State:
    current: State = current_app.extensions["registry"]
    return current


def context() -> Context:
    """The service context, with the current request's caller."""
    return replace(state().context, caller=g.caller, direct_downloads=state().options.direct_downloads)


def dispatch(request: Request[Answer], wait: float | None = None) -> Answer:
    """Checks the caller's role and runs the request, in a reader process if it reads models.

    Raises StillWorking after `wait` seconds. The job goes on, and the same request sent again picks it up.
    """
    route = ROUTES.get(type(request))
    role = route.role if route else "write"
    g.caller.require(role)
    reads_again = isinstance(request, CheckVersion) and targets.check_reads_model(context(), request)
    if not (isinstance(request, PushFile) or (route and route.reads_models) or reads_again):
        return backend.run(context(), request)
    is_closed = flask.request.environ.get(IS_CLOSED, lambda: False)
    try:
        return state().jobs.run(g.caller, request, role, wait, is_closed)
    except Cancelled:
        raise ClientDisconnected from None
