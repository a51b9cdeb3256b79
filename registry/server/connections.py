"""uvicorn's HTTP protocol, with what it lacks: a timeout for stalled clients, and a limit on a request's head."""

import asyncio
import socket
from http import HTTPStatus
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from registry.records.limits import KIB, URL_BYTES
from registry.server.state import IS_CLOSED

_HEAD_BYTES = 64 * KIB
_UNSENT_BYTES = 256 * KIB


class HttpProtocol(HttpToolsProtocol):
    """Drops a connection whose client has kept it waiting for `timeout_keep_alive` seconds."""

    url = b""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._head_bytes = 0
        self._unsent = 0
        self._progress_at = self.loop.time()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = {IS_CLOSED: transport.is_closing}
        self._timer = self.loop.call_later(1, self._check_progress)
        connection = transport.get_extra_info("socket")
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio omits it for some inherited sockets
        # Otherwise the kernel takes megabytes at once, and a slow reader's progress does not show for minutes.
        if hasattr(socket, "TCP_NOTSENT_LOWAT"):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _UNSENT_BYTES)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        self._head_bytes += len(data)
        try:
            while data:
                data = self._parse(data)
        except httptools.HttpParserError:
            self._refuse(414 if len(self.url) > URL_BYTES else 400)
        else:
            if self._head_bytes > _HEAD_BYTES:
                self._refuse(431)

    def on_url(self, url: bytes) -> None:
        super().on_url(url)
        if len(self.url) > URL_BYTES:
            raise ValueError("The URL is too long.")

    def on_headers_complete(self) -> None:
        self._head_bytes, self._progress_at = 0, self.loop.time()
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        if not self.cycle.response_complete:  # the rest of a refused body is thrown away, which is no progress
            self._progress_at = self.loop.time()
        super().on_body(body)

    def on_message_complete(self) -> None:
        super().on_message_complete()
        if not self.pipeline:
            self.flow.resume_reading()  # a disconnect is only noticed on a socket that is being read

    def on_response_complete(self) -> None:
        self._progress_at = self.loop.time()
        super().on_response_complete()

    def resume_writing(self) -> None:
        self._progress_at = self.loop.time()
        super().resume_writing()

    def _should_upgrade(self) -> bool:
        return True  # so that uvicorn leaves every such request to `_parse`

    def _parse(self, data: bytes) -> bytes:
        """Returns what is still to be parsed."""
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            # `curl --http2` and Java offer an upgrade, and httptools then skips the body. Parse it without the offer.
            headers = [b"%b: %b\r\n" % header for header in self.headers if header[0] != b"upgrade"]
            if len(headers) == len(self.headers):
                raise httptools.HttpParserError("CONNECT is not supported.") from None
            line = b"%b %b HTTP/1.1\r\n" % (self.parser.get_method(), self.url)
            self.parser = httptools.HttpRequestParser(self)
            return b"".join([line, *headers, b"\r\n", data[upgrade.args[0] :]])
        return b""

    def _refuse(self, status: int) -> None:
        head = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"
        self.transport.write(head.encode())
        self.transport.close()

    def _check_progress(self) -> None:
        unsent, responding = self.transport.get_write_buffer_size(), self.cycle and not self.cycle.response_complete
        wants_body = responding and self.cycle.more_body and not self.flow.read_paused
        waits_for_client = unsent or wants_body or not responding
        if unsent != self._unsent or not waits_for_client:
            self._unsent, self._progress_at = unsent, self.loop.time()
        if self.loop.time() - self._progress_at > self.timeout_keep_alive:
            self.transport.abort()  # `close` would wait for the unsent bytes
        else:
            self._timer = self.loop.call_later(1, self._check_progress)
