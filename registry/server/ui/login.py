"""Signing in and out."""

import re
from contextlib import suppress
from dataclasses import replace
from urllib.parse import unquote

from flask import Blueprint, redirect, render_template, request, url_for
from werkzeug.wrappers import Response

from registry.protocol.requests import RevokeToken
from registry.records.errors import NotFound, Unauthorized
from registry.records.tokens import Caller
from registry.server.auth import require_own_origin, requires_role
from registry.server.sessions import cookie_name, cookie_secret
from registry.server.state import state
from registry.service import tokens

blueprint = Blueprint("session", __name__)
_COOKIE_SECONDS = 30 * 24 * 3600


@blueprint.get("/login")
@requires_role(None)
def form() -> str:
    return render_template("login.html", next=request.args.get("next", ""))


@blueprint.post("/login")
@requires_role(None)
def sign_in() -> Response | tuple[str, int]:
    require_own_origin()
    next_url, link = request.form.get("next", ""), state().options.link
    try:
        if link_secret := request.form.get("link"):
            if not (link and link.redeem(link_secret)):
                raise Unauthorized("That link has been used, or is over an hour old. Sign in with a token.")
            secret = tokens.for_browser(replace(state().context, caller=Caller("sign-in link", "admin")))
        else:
            tokens.authenticate(state().context, secret := request.form.get("token", "").strip())
    except Unauthorized as error:
        return render_template("login.html", next=next_url, error=error.message), 401
    if secret != cookie_secret():
        _revoke_link_token()
    response = redirect(next_url if _is_own_url(next_url) else url_for("ui.search"), 303)
    secure = request.headers["Origin"].startswith("https://")
    response.set_cookie(
        cookie_name(), secret, _COOKIE_SECONDS, path=url_for("ui.search"), secure=secure, httponly=True, samesite="Lax"
    )
    return response


def _is_own_url(address: str) -> bool:
    """True if the address is a page of this server. Under a path prefix, the rest of the host is another site."""
    inside = re.fullmatch(re.escape(url_for("ui.search")) + r"(?![/\\])[!-~]*", address)
    return bool(inside) and ".." not in re.split(r"[/\\]", unquote(re.split("[?#]", address)[0]))


@blueprint.post("/logout")
@requires_role(None)
def sign_out() -> Response:
    require_own_origin()
    _revoke_link_token()
    response = redirect(url_for(".form"), 303)
    response.delete_cookie(cookie_name(), path=url_for("ui.search"))
    return response


def _revoke_link_token() -> None:
    """Revokes the cookie's token if the sign-in link made it. Nobody else holds that one, unlike a pasted token."""
    if tokens.is_for_browser(secret := cookie_secret()):
        with suppress(Unauthorized, NotFound):  # it has expired, or a second click has revoked it
            caller = tokens.authenticate(state().context, secret)
            tokens.revoke(replace(state().context, caller=caller), RevokeToken(caller.name))
