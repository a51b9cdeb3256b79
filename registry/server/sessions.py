"""Signing in from a browser: the cookie that holds a token, and the one-time link."""

import hmac
import multiprocessing
import secrets
import time

from flask import request

_LINK_SECONDS = 3600


def cookie_name() -> str:
    """Browsers share cookies between the ports of a host, and two registries may run on one."""
    port = request.host.rpartition(":")[2]
    return f"registry_{port}" if port.isdigit() else "registry"


class OneTimeLink:
    """The workers share its semaphore, so it is spent for all of them at once."""

    def __init__(self) -> None:
        self.secret = secrets.token_urlsafe(24)
        self._unspent = multiprocessing.get_context("spawn").Semaphore(1)
        self._expires = time.time() + _LINK_SECONDS

    def redeem(self, given: str) -> bool:
        right = hmac.compare_digest(given.encode(errors="replace"), self.secret.encode())
        return right and time.time() < self._expires and self._unspent.acquire(False)
