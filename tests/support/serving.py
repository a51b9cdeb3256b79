"""The app on a loopback port, in this process or as `registry serve`."""

import json
import logging
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
from flask import Flask
from werkzeug.serving import make_server
from werkzeug.wsgi import ClosingIterator

from registry import Registry
from registry.records.config import locate
from registry.server.app import create_app
from registry.server.state import Options


@dataclass
class Server:
    app: Flask
    url: str
    local: Registry
    """The same registry, opened directly."""
    token: str
    """An admin token."""

    def open(self, token=None):
        return Registry.open(self.url, token=token or self.token)


@contextmanager
def listening(app):
    """Serves any WSGI app on a loopback port, and yields its URL."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)

    def with_bytes(environ, start):  # our bridge takes memoryviews, and werkzeug does not
        parts = app(environ, start)
        return ClosingIterator(map(bytes, parts), getattr(parts, "close", None))

    http = make_server("127.0.0.1", 0, with_bytes, threaded=True)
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


class Served:
    """`registry serve`, as the leader of a process group."""

    def __init__(self, folder, options, stderr=None, temporary=None):
        folder.mkdir()
        self.temporary, self.log = temporary or folder, folder.with_suffix(".log")
        with open(self.log, "w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "registry", "serve", "--port", "0", "--json", *options],
                cwd=Path(__file__).parents[2],
                env=os.environ | {"TMPDIR": str(self.temporary)},
                stdout=subprocess.PIPE,
                stderr=stderr or log,
                text=True,
                start_new_session=True,
            )

    def url(self):
        printed = ""
        for line in self.process.stdout:
            with suppress(ValueError):
                return json.loads(printed := printed + line)["url"]
        pytest.fail(printed + self.log.read_text())

    def ended(self):
        """Waits for a clean exit and returns the log. Children share stdout, so it closes only when all have exited."""
        assert self.process.communicate(timeout=25)[0] == ""
        log = self.log.read_text()
        assert (self.process.returncode, list(self.temporary.iterdir())) == (0, []), log
        assert "Traceback" not in log, log
        return log


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "The condition never came true."
        time.sleep(0.05)
