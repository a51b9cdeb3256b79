"""Runs the WSGI app under uvicorn, with a thread for each request, so that one that waits holds up no other.

uvicorn's own bridge takes in a whole body before the app sees the request. a2wsgi passes a body that was cut off as
complete, and goes on producing a response for a client that has left.
Unlike WSGI proper, this takes a memoryview as a part of a response, which saves a copy of every chunk.
"""

import asyncio
import io
import sys
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any
from urllib.parse import unquote_to_bytes
from wsgiref.types import WSGIApplication

import msgspec
from werkzeug.wsgi import ClosingIterator

from registry.records.recipes import Bytes
from registry.server.state import IS_CLOSED

_Message = dict[str, Any]
_Receive = Callable[[], Coroutine[Any, Any, _Message]]
_Send = Callable[[_Message], Coroutine[Any, Any, None]]

_MAX_REQUESTS = 1000
_BUSY = {"error": {"code": "busy", "message": "The server has too many requests under way. Try again shortly."}}


class Bridge:
    def __init__(self, app: WSGIApplication, close: Callable[[], None]) -> None:
        self._app = app
        self._close = close
        self._threads = ThreadPoolExecutor(_MAX_REQUESTS)
        self._running = 0

    async def __call__(self, scope: _Message, receive: _Receive, send: _Send) -> None:
        if scope["type"] == "lifespan":
            await receive()
            await send({"type": "lifespan.startup.complete"})
            await receive()
            self._close()
            await send({"type": "lifespan.shutdown.complete"})
        elif self._running >= _MAX_REQUESTS:
            headers = [(b"content-type", b"application/json")]
            await send({"type": "http.response.start", "status": 503, "headers": headers})
            await send({"type": "http.response.body", "body": msgspec.json.encode(_BUSY)})
        else:
            self._running += 1
            try:
                exchange = _Exchange(scope, receive, send)
                await asyncio.get_running_loop().run_in_executor(self._threads, exchange.run, self._app)
                await exchange.send_part(b"", last=True)
            finally:
                self._running -= 1


class _Exchange(io.RawIOBase):
    """One request and its response. The app reads the request's body from it."""

    def __init__(self, scope: _Message, receive: _Receive, send: _Send) -> None:
        self._scope, self._receive, self._send = scope, receive, send
        self._loop = asyncio.get_running_loop()
        self._is_closed = scope["state"][IS_CLOSED]
        self._unread, self._more_body = memoryview(b""), True
        self._head: _Message | None = None

    def run(self, app: WSGIApplication) -> None:
        environ = _environ(self._scope) | {"wsgi.input": self, IS_CLOSED: self._is_closed}
        with closing(ClosingIterator(app(environ, self._start_response))) as parts:
            for part in parts:
                asyncio.run_coroutine_threadsafe(self.send_part(part), self._loop).result()
                if self._is_closed():
                    return

    def readinto(self, buffer: Any) -> int:
        return asyncio.run_coroutine_threadsafe(self._fill(memoryview(buffer)), self._loop).result()

    def _start_response(self, status: str, headers: list[tuple[str, str]], exc_info: Any = None) -> Any:
        encoded = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers]
        self._head = {"type": "http.response.start", "status": int(status[:3]), "headers": encoded}

    async def _fill(self, buffer: memoryview) -> int:
        """Fills the whole buffer unless the body ends, because each switch between the loop and a thread is costly."""
        filled = 0
        while filled < len(buffer) and (self._unread or self._more_body):
            if not self._unread:
                message = await self._receive()
                if message["type"] == "http.disconnect":
                    raise ConnectionResetError("The client left before it had sent the whole body.")
                self._unread, self._more_body = memoryview(message["body"]), message["more_body"]
            size = min(len(buffer) - filled, len(self._unread))
            buffer[filled : filled + size], self._unread = self._unread[:size], self._unread[size:]
            filled += size
        return filled

    async def send_part(self, part: Bytes, *, last: bool = False) -> None:
        messages = [self._head] if self._head else []
        self._head = None
        messages.append({"type": "http.response.body", "body": part, "more_body": not last})
        if not last:  # uvicorn drains the socket before a write, so an empty write holds the app until the part is sent
            messages.append({"type": "http.response.body", "more_body": True})
        for message in messages:
            if not self._is_closed():
                await self._send(message)


def _environ(scope: _Message) -> dict[str, Any]:
    environ = {
        "REQUEST_METHOD": scope["method"],
        "SCRIPT_NAME": "",
        "PATH_INFO": unquote_to_bytes(scope["raw_path"]).decode("latin-1"),
        "QUERY_STRING": scope["query_string"].decode("latin-1"),
        "SERVER_PROTOCOL": f"HTTP/{scope['http_version']}",
        "SERVER_NAME": scope["server"][0],
        "SERVER_PORT": str(scope["server"][1]),
        "REMOTE_ADDR": scope["client"][0] if scope["client"] else "",
        "wsgi.version": (1, 0),
        "wsgi.url_scheme": "http",
        "wsgi.input_terminated": True,
        "wsgi.errors": sys.stderr,
        "wsgi.multithread": True,
        "wsgi.multiprocess": True,
        "wsgi.run_once": False,
    }
    for name, value in scope["headers"]:
        if b"_" not in name:  # it could pass for the header that has a hyphen there
            key = name.decode("latin-1").upper().replace("-", "_")
            key = key if key in ("CONTENT_TYPE", "CONTENT_LENGTH") else f"HTTP_{key}"
            text = value.decode("latin-1")
            environ[key] = f"{environ[key]},{text}" if key in environ else text
    return environ
