"""One signed call to a webhook's receiver, as the Standard Webhooks specification describes it."""

import base64
import hmac
import http.client
import secrets
import socket
import ssl
import threading
import time
from contextlib import closing, suppress
from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec
from urllib3 import Retry
from urllib3.exceptions import InvalidHeader

from registry.records.log import now
from registry.records.webhook_hosts import Address
from registry.records.webhooks import Delivery

CALL_SECONDS = 15
_SECRET_PREFIX = "whsec_"
_LONGEST_WAIT_SECONDS = 3600


class Answer(NamedTuple):
    delivery: Delivery
    wait: timedelta = timedelta()
    """How long the receiver asked to be left alone."""


def new_secret() -> str:
    return _SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def call(address: Address, secret: str, message_id: str, kind: str, at: datetime, data: object) -> Answer:
    body, timestamp = msgspec.json.encode({"type": kind, "timestamp": at, "data": data}), str(int(time.time()))
    key = base64.b64decode(secret.removeprefix(_SECRET_PREFIX))
    signature = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    headers = {
        "Content-Type": "application/json",
        "User-Agent": "onnx-registry",
        "webhook-id": message_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
    deadline = time.monotonic() + CALL_SECONDS
    try:
        status, retry_after = _post(address, headers, body, deadline)
    except (OSError, http.client.HTTPException) as error:
        late = time.monotonic() >= deadline
        return Answer(Delivery(now(), False, f"no answer in {CALL_SECONDS:g} s" if late else _cause(error)))
    note = ", a redirect, which is not followed" if 300 <= status < 400 else ""
    return Answer(Delivery(now(), 200 <= status < 300, f"answered {status}{note}", status), _wait(retry_after))


def _wait(retry_after: str) -> timedelta:
    try:
        return timedelta(seconds=min(Retry().parse_retry_after(retry_after), _LONGEST_WAIT_SECONDS))
    except (InvalidHeader, ValueError, OverflowError):
        return timedelta()


def _post(address: Address, headers: dict[str, str], body: bytes, deadline: float) -> tuple[int, str]:
    """Return the status and Retry-After. `http.client` follows no redirect or proxy, so it calls only this host."""
    kind = http.client.HTTPSConnection if address.tls else http.client.HTTPConnection
    with closing(kind(address.host.name, address.host.port, timeout=CALL_SECONDS)) as connection:
        connection.connect()
        if (remaining := deadline - time.monotonic()) <= 0:
            raise TimeoutError
        # The timeout is for each read, so an answer that trickles in could outlast the lease.
        timer = threading.Timer(remaining, _hang_up, [connection.sock])
        timer.daemon = True
        timer.start()
        try:
            connection.request("POST", address.path, body, headers)
            with connection.getresponse() as response:
                return response.status, response.getheader("Retry-After", "")
        finally:
            timer.cancel()


def _hang_up(connected: socket.socket) -> None:
    with suppress(OSError):
        socket.socket.shutdown(connected, socket.SHUT_RDWR)  # a TLS socket's own would unwrap it while it is in use


def _cause(error: Exception) -> str:
    """Describe a failure without the error's own text, which may repeat the host or what the receiver sent."""
    if isinstance(error, ssl.SSLError):
        return f"TLS failed: {(error.reason or 'no reason given').replace('_', ' ').lower()}"
    if isinstance(error, OSError):
        return f"not reached: {error.strerror}" if error.strerror else "closed the connection without an answer"
    return "its answer is not HTTP"
