"""Gets stored objects from the presigned addresses that a server hands out. No token goes with them."""

import threading
import time
from contextlib import suppress
from urllib.parse import urlsplit

import urllib3
from urllib3.exceptions import HTTPError

from registry.client.http import make_pool
from registry.records.concurrency import parallel_map
from registry.records.errors import BadInput
from registry.records.limits import CHUNK_MAX, KIB

_TIMEOUT = urllib3.Timeout(connect=5, read=60)
_CONNECTIONS = 12  # a store answers slowly, and gives each connection only part of the link
_PAUSE_SECONDS = 300
_MAX_OBJECT_BYTES = CHUNK_MAX + KIB


class DirectDownloads:
    def __init__(self, registry_address: str) -> None:
        self._retry_at = 0.0
        # A model that a registry sends over TLS must not come from its store in the clear.
        self._schemes = ("https",) if registry_address.startswith("https:") else ("http", "https")
        self._pools: dict[str, urllib3.PoolManager] = {}
        self._connections = threading.Semaphore(_CONNECTIONS)

    @property
    def is_working(self) -> bool:
        """False for a while after the store could not be reached, as when only the server can reach it."""
        return time.monotonic() >= self._retry_at

    def get_all(self, addresses: list[str]) -> dict[str, memoryview | None]:
        """Maps each address to its object, or to None if that could not be had."""
        # No thread outlives the call: a forked process would wait for it forever.
        return dict(zip(addresses, parallel_map(self._get, addresses, _CONNECTIONS), strict=True))

    def _get(self, address: str) -> memoryview | None:
        with self._connections, suppress(HTTPError, BadInput, ValueError):
            url = urlsplit(address)
            if self.is_working and url.scheme in self._schemes:
                origin = f"{url.scheme}://{url.netloc}"
                pool = self._pools.get(origin) or self._pools.setdefault(origin, make_pool(origin))
                response = pool.request(
                    "GET", address, redirect=False, retries=False, timeout=_TIMEOUT, preload_content=False
                )
                size = response.length_remaining
                if response.status == 200 and size is not None and size <= _MAX_OBJECT_BYTES:
                    return memoryview(response.read(decode_content=False))
                response.close()
        self._retry_at = time.monotonic() + _PAUSE_SECONDS
        return None

    def close(self) -> None:
        for pool in self._pools.values():
            pool.clear()
