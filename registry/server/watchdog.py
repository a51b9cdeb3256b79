"""A thread that calls back when work has made no progress for too long, or has been cancelled."""

import threading
import time
from collections.abc import Callable

_POLL_SECONDS = 0.25


class Watchdog:
    def __init__(self, seconds: float, on_expiry: Callable[[], None], is_cancelled: Callable[[], bool]) -> None:
        self.expired = False
        self._on_expiry = on_expiry
        self._is_cancelled = is_cancelled
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self.reset(seconds)

    def reset(self, seconds: float) -> None:
        """Sets the deadline to `seconds` from now."""
        self.timeout, self._deadline = seconds, time.monotonic() + seconds

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()

    def _watch(self) -> None:
        while not self._done.wait(_POLL_SECONDS):
            if time.monotonic() > self._deadline or self._is_cancelled():
                self.expired = True
                self._on_expiry()
                return
