"""Turns every failure into a status and a stable code."""

import logging
from http import HTTPStatus
from urllib.parse import quote

from flask import Response, render_template, request
from werkzeug.exceptions import HTTPException

from registry.index.database import Emptied
from registry.protocol.routes import STATUSES
from registry.records.errors import RegistryError, Unavailable
from registry.records.limits import MIB
from registry.records.text import storable
from registry.server.api.bodies import json_response
from registry.server.sessions import cookie_name

_log = logging.getLogger("registry.server")
_CODES = {400: "bad-request", 404: "no-such-route", 405: "wrong-method", 413: "too-large", 416: "bad-range"}
_HOW_TO_SEND_A_TOKEN = " Run `registry login`, or send it as `Authorization: Bearer TOKEN`."
# These replace messages that name the server's paths, because a caller without a token may see them.
_MISMATCHES = {
    "database-behind": "The registry's database is older than its store. An admin must run `registry recover`.",
    "store-behind": "The registry's store is older than its database. An admin must run `registry recover`.",
    "wrong-store": "The registry's database and its store do not belong together. The server's log says more.",
}


def respond(error: Exception) -> Response:
    headers = {}
    if isinstance(error, HTTPException):
        status = error.code or 400
        code, message = _CODES.get(status, "bad-request"), error.description or ""
        headers = {name: value for name, value in error.get_headers() if name != "Content-Type"}
        if status == 413:
            message = f"The body of this request may have at most {(request.max_content_length or 0) // MIB:,} MiB."
    elif isinstance(error, OSError) or (isinstance(error, Unavailable) and error.code == Unavailable.code):
        _log.error("%s", error)  # it names the server's own hosts and paths, so it only goes to the log
        status, code, message = (
            503,
            "unavailable",
            "The registry's database or store failed. The server's log says how.",
        )
        if isinstance(error, Emptied):
            message = f"The registry's database {Emptied.advice}"
    elif isinstance(error, RegistryError) and error.code in _MISMATCHES:
        _log.error("%s", error)
        status, code, message = 503, error.code, _MISMATCHES[error.code]
    elif isinstance(error, RegistryError):
        status, code, message = STATUSES.get(type(error), 409), error.code, error.message
    else:
        _log.error("Unexpected failure", exc_info=error)
        status, code, message = 500, "internal", "The server failed. Its log says how."
    message = "\n".join(storable(line, 5000) for line in message.split("\n"))
    if _wants_html(code):
        response = _error_page(status, message)
    else:
        advice = _HOW_TO_SEND_A_TOKEN if status == 401 else ""
        response = json_response({"error": {"code": code, "message": message + advice}}, status)
    response.headers.update(headers | ({"WWW-Authenticate": "Bearer"} if status == 401 else {}))
    return response


def _wants_html(code: str) -> bool:
    if code == "bad-host":
        return False
    return request.blueprint in ("ui", "graph", "session") or "text/html" in request.headers.get("Accept", "")


def _error_page(status: int, message: str) -> Response:
    if status != 401:
        return Response(render_template("failure.html", title=HTTPStatus(status).phrase, message=message), status)
    next_url = ""
    if request.method == "GET":
        next_url = quote(request.script_root + request.path, "/:@")
        if request.args:
            next_url += f"?{request.query_string.decode('latin-1')}"
    error = message if cookie_name() in request.cookies else None
    return Response(render_template("login.html", next=next_url, error=error), status)
