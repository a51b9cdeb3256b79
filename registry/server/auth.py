"""The checks on every request: its Host, its Origin and its token."""

import ipaddress
import platform
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import urlsplit

from flask import current_app, g, request

from registry.records.errors import BadInput, Forbidden, Unauthorized
from registry.records.tokens import Caller, TokenRole
from registry.server.sessions import cookie_name
from registry.server.state import Options, state
from registry.service.tokens import authenticate

_View = TypeVar("_View", bound=Callable[..., Any])
ANONYMOUS = Caller("anonymous", "read")


def requires_role(role: TokenRole | None) -> Callable[[_View], _View]:
    """Sets the role that a view requires: None for a view that shows no registry data. The default is admin."""

    def mark(view: _View) -> _View:
        view.role = role  # type: ignore[attr-defined]
        return view

    return mark


def guard() -> None:
    options = state().options
    _check_host(options)
    _check_origin(options)
    if request.endpoint is None or request.endpoint.endswith("static"):
        return
    role: Any = getattr(current_app.view_functions[request.endpoint], "role", "admin")
    if role:
        g.caller = _caller(options, role)
        g.caller.require(role)


def _caller(options: Options, role: TokenRole) -> Caller:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return authenticate(state().context, secret.strip())
    if secret := request.cookies.get(cookie_name(), ""):
        if request.method not in ("GET", "HEAD"):
            require_own_origin()
        try:
            caller = authenticate(state().context, secret)
        except Unauthorized:
            if not options.anonymous_read:
                raise
        else:
            g.signed_in = True
            return caller
    if options.anonymous_read and role == "read":
        return ANONYMOUS
    raise Unauthorized("This needs a token. Run `registry login`, or send it as `Authorization: Bearer TOKEN`.")


def require_own_origin() -> None:
    """Requires an Origin header, whose value `guard` checks.

    A browser adds our cookie to any site's requests, but always sends Origin with a write.
    """
    if "Origin" not in request.headers:
        raise Forbidden("A write from a browser must come from this server's own pages.", "bad-origin")


def _host_name(netloc: str) -> str:
    try:
        return urlsplit(f"//{netloc}").hostname or ""
    except ValueError:
        return ""


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address("127.0.0.1" if name == "localhost" else name)
    except ValueError:
        return None


def _check_host(options: Options) -> None:
    """Guards against DNS rebinding: another site can point its own host name at this server, but not an IP address."""
    name, bound = _host_name(request.headers.get("Host", "")), _address(options.host)
    exposed = not (bound and bound.is_loopback)
    known = {*options.allowed_hosts, urlsplit(options.public_url or "").netloc}
    known |= {options.host, platform.node()} if exposed else set()
    if (address := _address(name)) and (exposed or address.is_loopback):
        return
    if not name or name not in map(_host_name, known):
        raise BadInput(
            "This server does not answer to that host name. Start it with --public-url or --allowed-host.", "bad-host"
        )


def _check_origin(options: Options) -> None:
    origin, public = request.headers.get("Origin"), urlsplit(options.public_url or "")
    own = {f"{scheme}://{request.headers.get('Host')}" for scheme in ("http", "https")}
    own |= {f"{public.scheme}://{public.netloc}"} if options.public_url else set()
    if origin is not None and origin not in own:
        raise Forbidden("Requests from other sites are refused.", "bad-origin")
