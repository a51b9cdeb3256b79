"""What a running server has, and how a view reaches it."""

from dataclasses import dataclass, replace

from flask import current_app, g

from registry.records.requests import Answer, PushFile, Request
from registry.records.routes import ROUTES
from registry.records.settings import Location
from registry.server.sandbox import Sandbox
from registry.server.sessions import OneTimeLink
from registry.service import local
from registry.service.site import Site


@dataclass(frozen=True)
class Options:
    location: Location
    host: str = "127.0.0.1"
    public_url: str | None = None
    allowed_hosts: tuple[str, ...] = ()
    anonymous_read: bool = False
    link: OneTimeLink | None = None
    stall_seconds: float = 120
    """How long reading a model may go without progress."""
    wait_seconds: float = 20
    """How long a client that can ask again is kept waiting. Proxies commonly give up after 30 or 60."""


@dataclass(frozen=True)
class State:
    options: Options
    site: Site
    sandbox: Sandbox

    def close(self) -> None:
        self.sandbox.close()
        self.site.database.close()


def state() -> State:
    found: State = current_app.extensions["registry"]
    return found


def site() -> Site:
    """On behalf of whoever made this request."""
    return replace(state().site, caller=g.caller)


def ask(request: Request[Answer], wait: float | None = None) -> Answer:
    """Raises StillWorking after `wait`, while the work goes on: asking the same again picks it up."""
    route = ROUTES.get(type(request))
    g.caller.require(route.role if route else "write")
    if isinstance(request, PushFile) or (route and route.reads_models):
        return state().sandbox.run(g.caller, request, wait)
    return local.run(site(), request)
