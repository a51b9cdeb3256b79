"""Test tools: a raw HTTP client for the app, and a middleware that records requests and injects faults."""

import hashlib
import io
from dataclasses import dataclass, replace

import msgspec
from blake3 import blake3
from werkzeug.wrappers import Request, Response

from registry.client import http
from registry.protocol.routes import FRAME, PREFIX, ROUTES
from registry.records.recipes import ChunkRef, Recipe
from registry.server import reader_processes
from registry.service import backend

RETRIES = len(http._PAUSES)


def hurry(monkeypatch):
    monkeypatch.setattr(http, "_PAUSES", (0,) * RETRIES)


def read_in_process(app, monkeypatch):
    """Runs reader jobs in this process, which saves the second that a reader process takes to start."""
    context = app.extensions["registry"].context
    monkeypatch.setattr(
        reader_processes._Process,
        "call",
        lambda _, caller, request, abandoned: backend.run(replace(context, caller=caller), request),
    )


def bearer(token):
    return {"Authorization": f"Bearer {token}"} if token else {}


def refusal(response):
    return response.status_code, (response.get_json(silent=True) or {}).get("error", {}).get("code")


def frame(data, claimed=None):
    return FRAME.pack(blake3(claimed or data).digest(), 0, len(data)) + data


def recipe(path, role, data):
    return Recipe(
        path, role, len(data), hashlib.sha256(data).hexdigest(), [], [ChunkRef(blake3(data).hexdigest(), len(data), 0)]
    )


class Api:
    """Plain HTTP, with none of the client's own checks."""

    def __init__(self, server):
        self._server = server

    def __call__(self, method, path, *, token=..., headers=None, json=None, **options):
        """A path without a leading slash is relative to the API's prefix."""
        return self._server.app.test_client(use_cookies=False).open(
            path if path.startswith("/") else f"{PREFIX}/{path}",
            method=method,
            headers=bearer(self._server.token if token is ... else token) | (headers or {}),
            buffered=True,
            **({} if json is None else {"data": msgspec.json.encode(json)}),
            **options,
        )

    def upload(self, *chunks):
        upload = self("POST", "uploads", json={"hashes": []}).json["id"]
        assert self("POST", f"uploads/{upload}/chunks", data=b"".join(map(frame, chunks))).status_code == 204
        return upload

    def commit(self, upload, files, name="net", **options):
        drafts = [{"intent": {"name": name}, "files": files}]
        return self("POST", f"uploads/{upload}/commit", json={"drafts": drafts}, **options)


@dataclass
class Exchange:
    kind: type
    body: bytes
    status: int = 0
    answer: bytes = b""


class Front:
    """Records each request. `faults[kind]` responds in the app's place, and gets a function that calls the app."""

    def __init__(self, app):
        self.seen, self.faults = [], {}
        self._routes, self._inner = app.url_map.bind("localhost"), app.wsgi_app
        app.wsgi_app = self

    def of(self, kind):
        return [exchange for exchange in self.seen if exchange.kind is kind]

    def __call__(self, environ, start):
        request = Request(environ)
        endpoint, _ = self._routes.match(request.path, request.method)
        kind = next(kind for kind in ROUTES if endpoint == f"api.{kind.__name__}")
        self.seen.append(exchange := Exchange(kind, request.get_data()))

        def forward():
            return Response.from_app(self._inner, environ | {"wsgi.input": io.BytesIO(exchange.body)}, buffered=True)

        response = self.faults[kind](forward) if kind in self.faults else forward()
        if response is None:  # the answer is lost on its way
            environ["werkzeug.socket"].shutdown(2)
            response = Response()
        exchange.status, exchange.answer = response.status_code, response.get_data()
        return response(environ, start)


def in_turn(*faults, then=lambda forward: forward()):
    waiting = iter(faults)
    return lambda forward: next(waiting, then)(forward)


def passed(forward):
    return forward()


def lost(forward):
    forward()


def answered(status, body="", **headers):
    return lambda _: Response(body, status, headers)
