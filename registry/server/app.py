"""The Flask app."""

import mimetypes
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

from flask import Flask, Response, g, request

from registry.protocol.routes import PREFIX
from registry.records.errors import TooLarge
from registry.records.limits import CARD_CHARS, KIB, MIB, REQUEST_BYTES
from registry.server import errors, health_and_metrics
from registry.server.api import archives, endpoints, files, huggingface, openapi
from registry.server.auth import ANONYMOUS, guard
from registry.server.buffers import Buffers
from registry.server.jobs import Jobs
from registry.server.reader_processes import ReaderPool
from registry.server.state import Options, State
from registry.server.ui import jinja
from registry.server.webhook_sender import WebhookSender
from registry.service.context import open_context

_SIGN_IN_BYTES = 64 * KIB
_FORM_BYTES = 12 * CARD_CHARS + MIB  # a character may take 12 bytes once it is percent-encoded
_POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
    "frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


def create_app(options: Options) -> Flask:
    mimetypes.add_type("text/javascript", ".js")  # Windows may say text/plain, which a browser refuses to run
    app = Flask(__name__)
    app.config.update(
        MAX_CONTENT_LENGTH=REQUEST_BYTES, MAX_FORM_MEMORY_SIZE=_FORM_BYTES, PROVIDE_AUTOMATIC_OPTIONS=False
    )
    app.url_map.merge_slashes = False
    context = open_context(options.location, ANONYMOUS)
    context.check_current()  # an old backup would let revoked tokens in
    readers, buffers = ReaderPool(options.location, options.stall_seconds), Buffers()
    app.extensions["registry"] = State(options, context, readers, Jobs(readers), buffers, WebhookSender(context))
    health_and_metrics.install(app)
    app.before_request(guard)
    app.before_request(_limit_anonymous_body)
    app.after_request(_add_security_headers)
    app.after_request(buffers.hold)
    app.register_error_handler(Exception, errors.respond)
    for blueprint in (
        endpoints.blueprint,
        files.blueprint,
        archives.blueprint,
        huggingface.blueprint,
        openapi.blueprint,
    ):
        app.register_blueprint(blueprint)
    jinja.install(app)
    if prefix := urlsplit(options.public_url or "").path.rstrip("/"):
        _mount(app, prefix)
    return app


def _limit_anonymous_body() -> None:
    """Limits the size of the sign-in form, the only body that is read before a token has been checked."""
    if "caller" not in g:
        request.max_content_length = _SIGN_IN_BYTES
        if (request.content_length or 0) > _SIGN_IN_BYTES and request.endpoint:
            raise TooLarge(f"A request without a token may have a body of at most {_SIGN_IN_BYTES // KIB} KiB.")


def _add_security_headers(response: Response) -> Response:
    response.headers.setdefault("Content-Security-Policy", _POLICY)
    response.headers.setdefault("Cache-Control", "no-store")
    response.headers.update({"X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin"})
    return response


def _mount(app: Flask, prefix: str) -> None:
    """Serves the app under a reverse proxy's path prefix, whether or not the proxy strips it."""
    inner = app.wsgi_app

    def mounted(environ: dict[str, Any], start: Any) -> Iterable[bytes]:
        path = environ["PATH_INFO"]
        if f"{path}/".startswith(f"{prefix}/") and not path.startswith(f"{PREFIX}/"):  # the prefix may be /api
            path = path.removeprefix(prefix) or "/"
        return inner(environ | {"SCRIPT_NAME": prefix, "PATH_INFO": path}, start)

    app.wsgi_app = mounted  # type: ignore[method-assign,assignment]
