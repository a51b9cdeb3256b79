"""The app on a loopback port, in this process."""

import logging
import threading
from contextlib import contextmanager
from dataclasses import dataclass

from flask import Flask
from werkzeug.serving import make_server

from registry import Registry
from registry.records.settings import locate
from registry.server.app import create_app
from registry.server.state import Options


@dataclass
class Server:
    app: Flask
    url: str
    local: Registry
    """The same registry, not through the server."""
    token: str
    """An admin's."""

    def open(self, token=None):
        return Registry.open(self.url, token=token or self.token)


@contextmanager
def listening(app):
    """Any WSGI app. Gives its address."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    http = make_server("127.0.0.1", 0, app, threaded=True)
    thread = threading.Thread(target=http.serve_forever, args=(0.01,))
    thread.start()
    try:
        yield f"http://127.0.0.1:{http.port}"
    finally:
        http.shutdown()
        thread.join()


@contextmanager
def running_server(**options):
    app = create_app(Options(locate(), **options))
    try:
        with Registry.open() as local, listening(app) as url:
            yield Server(app, url, local, local.create_token("tester", "admin").token)
    finally:
        app.extensions["registry"].close()
