"""The checks on every request: its Host, its Origin and its token."""

import ipaddress
import platform
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import urlsplit

from flask import current_app, g, request

from registry.records.errors import BadInput, Forbidden, RegistryError, Unauthorized
from registry.records.tokens import Caller, TokenRole
from registry.server.sessions import cookie_secret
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
    if cookie_secret():
        if request.method not in ("GET", "HEAD"):
            require_own_origin()
        try:
            return _authenticate_cookie()
        except Unauthorized:
            if not options.anonymous_read:
                raise
    if options.anonymous_read and role == "read":
        return ANONYMOUS
    raise Unauthorized("This needs a token.")


def _authenticate_cookie() -> Caller:
    g.signed_in = None  # if this fails, the error page does not try again
    caller = g.signed_in = authenticate(state().context, cookie_secret())
    return caller


def signed_in_user() -> Caller | None:
    """Whom the browser's cookie names. A page that needs no role must render even if the database is down."""
    if "signed_in" not in g and cookie_secret():
        with suppress(RegistryError, OSError):
            _authenticate_cookie()
    caller: Caller | None = g.get("signed_in")
    return caller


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
