"""An HTTP connection that sends the token, retries a few times, and turns error responses into RegistryErrors."""

import os
import random
import re
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import msgspec
import urllib3
from urllib3.exceptions import ConnectTimeoutError, HTTPError, SSLError

from registry.protocol.routes import STATUSES
from registry.records.errors import BadInput, RegistryError, TooLarge, Unauthorized, Unavailable
from registry.records.graph import Notice
from registry.records.limits import KIB
from registry.records.recipes import Bytes

_Result = TypeVar("_Result")
_PAUSES = (0.2, 0.5, 1, 2, 4)
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
_TIMEOUT = urllib3.Timeout(connect=5, read=180)
_QUICK_TIMEOUT = urllib3.Timeout(connect=5, read=10)  # a hung server must not keep a container from starting
# urllib3 applies the connect timeout to each write of a body, however large. So a large body gets a longer timeout and
# is sent in small writes, and a slow link that makes progress does not time out.
_UPLOAD_TIMEOUT = urllib3.Timeout(connect=75, read=180)
_WRITE_BYTES = 256 * KIB


class BadResponse(Exception):
    """A response that arrived, but is corrupt or cannot be decoded."""


class _ErrorBody(msgspec.Struct):
    error: Notice


class Connection:
    def __init__(self, address: str, token: str | None) -> None:
        self._address = address
        self._headers = {"User-Agent": "onnx-registry", "Prefer": "respond-async"}
        if token:
            if not re.fullmatch("[!-~]+", token.strip()):
                raise Unauthorized("The token contains spaces or other invalid characters.")
            self._headers["Authorization"] = f"Bearer {token.strip()}"
        self._pool = make_pool(address)

    def exchange(
        self,
        method: str,
        url_path: str,
        read: Callable[[bytes], _Result],
        *,
        body: Callable[[], bytes | Iterable[Bytes] | None],
        content_type: str,
        repeatable: bool,
        quick: bool = False,
    ) -> _Result:
        pauses = iter(_PAUSES)
        while True:
            failure: RegistryError
            content, headers = body(), self._headers | {"Content-Type": content_type}
            timeout = _QUICK_TIMEOUT if quick else _TIMEOUT
            if isinstance(content, bytes) and len(content) > _WRITE_BYTES:
                headers["Content-Length"], content = str(len(content)), [content]
            if not isinstance(content, bytes | None):
                content, timeout = _split_writes(content), _UPLOAD_TIMEOUT
            try:
                # Redirects are not followed, so that the token is never sent to another address.
                response = self._pool.request(
                    method,
                    self._address + url_path,
                    body=content,  # type: ignore[arg-type]
                    headers=headers,
                    redirect=False,
                    retries=False,
                    timeout=timeout,
                )
                if response.status == 202 and b'"working"' in response.data:  # still running: poll again
                    time.sleep(0.1)
                    continue
                if response.status in (200, 204):
                    return read(response.data)
                failure, retry = self._error_from(response), repeatable and response.status in _TRANSIENT_STATUSES
            except BadResponse as error:
                failure = RegistryError(f"{self._address} sent an invalid response: {error}", "bad-answer")
                retry = repeatable
            except HTTPError as error:
                cause = re.sub(r"^.*?(<.*?>|\(.*?\)): ", "", str(error))
                failure = Unavailable(f"The registry at {self._address} cannot be reached: {cause}")
                unsent = isinstance(error, ConnectTimeoutError)
                retry = (repeatable or unsent) and not (isinstance(error, SSLError) and "CERTIFICATE" in cause)
            if not retry or (pause := next(pauses, None)) is None:
                raise failure
            time.sleep(pause * random.uniform(0.5, 1))

    def close(self) -> None:
        self._pool.clear()

    def _error_from(self, response: urllib3.BaseHTTPResponse) -> RegistryError:
        if response.status == 414:  # from the HTTP server or a proxy, before the app has seen it
            return TooLarge(f"The query or reference is too long for {self._address}. Shorten it.")
        kinds = {status: kind for kind, status in STATUSES.items()} | dict.fromkeys(_TRANSIENT_STATUSES, Unavailable)
        kind = kinds.get(response.status, RegistryError)
        try:
            error = msgspec.json.decode(response.data, type=_ErrorBody).error
            message = error.message
            if error.code == "no-such-route" or "unknown field" in message:
                message += f" If {self._address} is right, upgrade that server: it is older than this client."
            return kind(message, error.code)
        except (msgspec.DecodeError, UnicodeError):  # the response came from a proxy, or from another service
            advice = "Check the address and any proxy in front of it."
            if redirect := response.get_redirect_location():
                advice = f"It redirects to {redirect}; use that address if you trust it."
            return kind(f"{self._address} answered {response.status}, but the response is not a registry's. {advice}")


def _split_writes(parts: Iterable[Bytes]) -> Iterator[Bytes]:
    for part in parts:
        for start in range(0, len(part), _WRITE_BYTES):
            yield memoryview(part)[start : start + _WRITE_BYTES]


def make_pool(address: str) -> urllib3.PoolManager:
    try:
        url = urllib3.util.parse_url(address)
    except HTTPError:
        raise BadInput(f"{address} is not an address.", "bad-address") from None
    if any(name.lower().endswith("_proxy") for name in os.environ):
        from urllib.request import getproxies, proxy_bypass

        proxy = getproxies().get(url.scheme or "")
        if proxy and url.host not in ("localhost", "127.0.0.1", "[::1]") and not proxy_bypass(url.netloc or ""):
            proxy = proxy if "://" in proxy else f"http://{proxy}"  # as curl and pip read it
            if not proxy.lower().startswith(("http://", "https://")):
                raise BadInput(f"The proxy in {url.scheme}_proxy must use http:// or https://.", "bad-setting")
            login = urllib3.make_headers(proxy_basic_auth=urllib3.util.parse_url(proxy).auth)
            return urllib3.ProxyManager(proxy, proxy_headers=login, maxsize=16)
    return urllib3.PoolManager(maxsize=16)
