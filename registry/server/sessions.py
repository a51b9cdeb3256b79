"""Signing in from a browser: the cookie that holds a token, and the one-time link."""

import hmac
import multiprocessing
import secrets
import time

from flask import request

_LINK_SECONDS = 3600


def cookie_name() -> str:
    """Includes the port: browsers share cookies between the ports of a host, which may run two registries."""
    port = request.host.rpartition(":")[2]
    return f"registry_{port}" if port.isdigit() else "registry"


def cookie_secret() -> str:
    return request.cookies.get(cookie_name(), "")


class OneTimeLink:
    """A sign-in link that works once. The workers share its semaphore, so using it on one worker uses it up on all."""

    def __init__(self) -> None:
        self.secret = secrets.token_urlsafe(24)
        self._unused = multiprocessing.get_context("spawn").Semaphore(1)
        self._expires = time.time() + _LINK_SECONDS

    def redeem(self, secret: str) -> bool:
        matches = hmac.compare_digest(secret.encode(errors="replace"), self.secret.encode())
        return matches and time.time() < self._expires and self._unused.acquire(False)
