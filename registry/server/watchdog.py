"""Acts when work has made no progress for too long, or is no longer wanted."""

import threading
import time
from collections.abc import Callable

_GLANCE_SECONDS = 0.25


class Watchdog:
    def __init__(self, seconds: float, act: Callable[[], None], unwanted: Callable[[], bool]) -> None:
        self.expired = False
        self._act = act
        self._unwanted = unwanted
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self.allow(seconds)

    def allow(self, seconds: float) -> None:
        """From now on."""
        self.allowed, self._deadline = seconds, time.monotonic() + seconds

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()

    def _watch(self) -> None:
        while not self._done.wait(_GLANCE_SECONDS):
            if time.monotonic() > self._deadline or self._unwanted():
                self.expired = True
                self._act()
                return
