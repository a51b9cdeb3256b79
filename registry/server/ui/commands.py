"""Makes the commands that the pages show act on the served registry, and not on the reader's default one."""

import shlex

from flask import request

from registry.server.auth import signed_in_user
from registry.server.sessions import cookie_secret
from registry.server.state import state
from registry.service.tokens import is_for_browser


def address() -> str:
    return state().options.public_url or request.url_root.rstrip("/")


def own_folder() -> str | None:
    """The served folder, only for whoever started the server, and only if it holds the whole registry.

    That user came by the sign-in link, and so has no token to give to a command.
    """
    location = state().options.location
    started_server = signed_in_user() and is_for_browser(cookie_secret())
    return location.address if started_server and not (location.database or location.storage) else None


def on_this_registry(command: str) -> str:
    return f"{command} --registry {shlex.quote(own_folder() or address())}"
