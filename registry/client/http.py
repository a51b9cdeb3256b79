"""HTTP with a token, bounded retries, and answers turned into the registry's own errors."""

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
_PASSING = (408, 429, 500, 502, 503, 504)
_TIMEOUT = urllib3.Timeout(connect=5, read=180)
_QUICK = urllib3.Timeout(connect=5, read=10)  # so that a server that hangs does not keep a container from starting
# urllib3 gives each write of a body the connect timeout, however large the write is. So a large body gets longer and
# goes in pieces, and a slow link that makes progress does not time out.
_UPLOAD = urllib3.Timeout(connect=75, read=180)
_PIECE_BYTES = 256 * KIB


class Garbled(Exception):
    """An answer that arrived, but not intact."""


class _Failure(msgspec.Struct):
    error: Notice


class Connection:
    def __init__(self, address: str, token: str | None) -> None:
        self._address = address
        self._headers = {"User-Agent": "onnx-registry", "Prefer": "respond-async"}
        if token:
            if not re.fullmatch("[!-~]+", token.strip()):
                raise Unauthorized("The token has spaces or other characters that no token has.")
            self._headers["Authorization"] = f"Bearer {token.strip()}"
        self._pool = _pool(address)

    def exchange(
        self,
        method: str,
        target: str,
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
            timeout = _QUICK if quick else _TIMEOUT
            if isinstance(content, bytes) and len(content) > _PIECE_BYTES:
                headers["Content-Length"], content = str(len(content)), [content]
            if not isinstance(content, bytes | None):
                content, timeout = _in_pieces(content), _UPLOAD
            try:
                # No redirects: the token goes to the address that it belongs to, and nowhere else.
                answer = self._pool.request(
                    method,
                    self._address + target,
                    body=content,  # type: ignore[arg-type]
                    headers=headers,
                    redirect=False,
                    retries=False,
                    timeout=timeout,
                )
                if answer.status == 202 and b'"working"' in answer.data:  # the server has waited already: ask again
                    time.sleep(0.1)
                    continue
                if answer.status in (200, 204):
                    return read(answer.data)
                failure, again = self._failure(answer), repeatable and answer.status in _PASSING
            except Garbled as error:
                failure, again = RegistryError(f"{self._address} answered wrongly: {error}", "bad-answer"), repeatable
            except HTTPError as error:
                cause = re.sub(r"^.*?(<.*?>|\(.*?\)): ", "", str(error))
                failure = Unavailable(f"The registry at {self._address} cannot be reached: {cause}")
                unsent = isinstance(error, ConnectTimeoutError)
                again = (repeatable or unsent) and not (isinstance(error, SSLError) and "CERTIFICATE" in cause)
            if not again or (pause := next(pauses, None)) is None:
                raise failure
            time.sleep(pause * random.uniform(0.5, 1))

    def close(self) -> None:
        self._pool.clear()

    def _failure(self, answer: urllib3.BaseHTTPResponse) -> RegistryError:
        if answer.status == 414:  # from the HTTP server or a proxy, before the app has seen it
            return TooLarge(f"The query or reference is too long for {self._address}. Shorten it.")
        kinds = {status: kind for kind, status in STATUSES.items()} | dict.fromkeys(_PASSING, Unavailable)
        kind = kinds.get(answer.status, RegistryError)
        try:
            error = msgspec.json.decode(answer.data, type=_Failure).error
            unknown = error.code == "no-such-route" or "unknown field" in error.message
            advice = f" If {self._address} is right, upgrade that server: it is older than this client." * unknown
            return kind(error.message + advice, error.code)
        except (msgspec.DecodeError, UnicodeError):  # from a proxy, or from something else altogether
            advice = "Check the address and any proxy in front of it."
            if moved := answer.get_redirect_location():
                advice = f"It redirects to {moved}; use that address if you trust it."
            return kind(f"{self._address} answered {answer.status}, and not as a registry does. {advice}")


def _in_pieces(parts: Iterable[Bytes]) -> Iterator[Bytes]:
    for part in parts:
        for start in range(0, len(part), _PIECE_BYTES):
            yield memoryview(part)[start : start + _PIECE_BYTES]


def _pool(address: str) -> urllib3.PoolManager:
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
                raise BadInput(f"The proxy in {url.scheme}_proxy must be an http:// or https:// one.", "bad-setting")
            login = urllib3.make_headers(proxy_basic_auth=urllib3.util.parse_url(proxy).auth)
            return urllib3.ProxyManager(proxy, proxy_headers=login, maxsize=16)
    return urllib3.PoolManager(maxsize=16)
