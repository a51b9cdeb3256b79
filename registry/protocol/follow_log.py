"""Follows the log by polling, which works on a folder and through any proxy."""

import logging
import time
from collections.abc import Iterator

from registry.protocol.requests import Backend, ReadLog
from registry.records.errors import Conflict, Unavailable, as_registry_error
from registry.records.limits import PAGE_SIZE
from registry.records.log import LAST_SEQ, Entry, LogPage

_POLL_SECONDS = 1


def follow(backend: Backend, ref: str | None, after: int | None) -> Iterator[Entry]:
    """The first request is made at once, so that a wrong address or name is an error, and "from now" is this call."""
    page = backend.call(ReadLog(ref, PAGE_SIZE, after=LAST_SEQ if after is None else after))
    return _entries(backend, ref, page, page.head if after is None else after)


def _entries(backend: Backend, ref: str | None, page: LogPage, after: int) -> Iterator[Entry]:
    while True:
        if page.head < after:  # waiting would silently skip the next entries
            raise Conflict(
                f"The log ends at entry {page.head}, before {after}. "
                "This is another registry, or it was restored from a backup.",
                "log-behind",
            )
        yield from page.entries
        after = page.entries[-1].seq if page.next else page.head
        if not page.next:
            time.sleep(_POLL_SECONDS)
        page = _when_available(backend, ReadLog(ref, PAGE_SIZE, after=after))


def _when_available(backend: Backend, request: ReadLog) -> LogPage:
    warned = False
    while True:
        try:
            return backend.call(request)
        except (Unavailable, OSError) as error:
            if not warned:
                cause = as_registry_error(error).message.removesuffix(".")
                logging.getLogger("registry").warning("warning: %s. Trying again until it answers.", cause)
            warned = True
            time.sleep(_POLL_SECONDS)
