"""Runs the app on a production WSGI server: gunicorn, or on Windows, which gunicorn does not support, waitress."""

import logging
import os
import shutil
import signal
import socket
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING, Any

from registry.records.errors import Conflict
from registry.records.limits import UPLOADED_FILE_BYTES
from registry.records.requests import ListTokens
from registry.records.settings import Location
from registry.server.state import Options
from registry.service.local import LocalBackend

if TYPE_CHECKING:
    from flask import Flask

_THREADS = 16  # each may hold a chunk or two, so this also bounds a worker's memory


def prepare(location: Location) -> bool:
    """Lets any fault in the settings show now, and not in a worker. Gives whether there is a token."""
    with closing(LocalBackend(location)) as backend:
        backend.site.check_current()
        return bool(backend.call(ListTokens()).tokens)


def serve(options: Options, port: int, workers: int, ready: Callable[[str], None]) -> None:
    """`ready` gets the address once the port is ours. Returns after SIGINT or SIGTERM."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logging.getLogger("registry").addHandler(handler)
    logging.getLogger("registry").setLevel(logging.INFO)
    try:
        listener = socket.create_server(
            (options.host, port), family=socket.AF_INET6 if ":" in options.host else socket.AF_INET
        )
    except OSError as error:
        raise Conflict(f"Cannot listen on {options.host}:{port}: {error.strerror}.", "port-taken") from None
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # for waitress, and for gunicorn until it has its own
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(options.host, options.host)
    ready(options.public_url or f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
    if sys.platform == "win32":
        with_waitress(options, listener)
    else:
        _with_gunicorn(options, listener, workers)


def _load(options: Options) -> "Flask":
    from registry.server.app import create_app  # only now: prometheus_client reads its setting when it is imported

    app = create_app(options)
    app.extensions["registry"].sandbox.warm()
    return app


def with_waitress(options: Options, listener: socket.socket) -> None:
    import waitress

    app = _load(options)
    try:
        # Not waitress.serve, which adds a handler to the root logger, so that each request is logged twice.
        largest = UPLOADED_FILE_BYTES + 1
        waitress.create_server(app, sockets=[listener], threads=_THREADS, max_request_body_size=largest).run()
    finally:
        app.extensions["registry"].close()


def _with_gunicorn(options: Options, listener: socket.socket, workers: int) -> None:
    from gunicorn.app.base import BaseApplication

    settings = {
        "bind": f"fd://{listener.detach()}",
        "workers": workers,
        "worker_class": "gthread",
        "threads": _THREADS,
        "keepalive": 75,  # longer than a load balancer keeps an idle connection
        "limit_request_line": 8190,
        "forwarded_allow_ips": "",  # by default it believes X-Forwarded-* and SCRIPT_NAME from loopback
        "loglevel": "warning",
        "control_socket_disable": True,
        "worker_exit": lambda _, worker: hasattr(worker, "wsgi") and worker.wsgi.extensions["registry"].close(),
    }

    class Application(BaseApplication):  # type: ignore[misc]
        def load_config(self) -> None:
            for name in settings.keys() & self.cfg.settings.keys():
                self.cfg.set(name, settings[name])

        def load(self) -> Any:
            return _load(options)

    application, master = Application(), os.getpid()
    metrics = os.environ["PROMETHEUS_MULTIPROC_DIR"] = tempfile.mkdtemp(prefix="registry-metrics-")
    try:
        application.run()
    finally:
        if os.getpid() == master:  # a worker is a fork, and leaves this way too
            shutil.rmtree(metrics, ignore_errors=True)
