"""Keeps `log` working for clients of release 0.2.0, which reject a whole page if it has an entry of a run."""

from flask import request
from msgspec.structs import replace

from registry.protocol.requests import ReadLog
from registry.records.errors import Conflict
from registry.records.limits import PAGE_SIZE
from registry.records.log import Entry, LogPage

_OLD_USER_AGENT = "onnx-registry"


def readable_log(asked: ReadLog, page: LogPage) -> LogPage:
    if request.headers.get("User-Agent") != _OLD_USER_AGENT or not any(entry.run for entry in page.entries):
        return page
    if not asked.ref and asked.limit == PAGE_SIZE:  # this is how `copy` reads, and it would leave the runs behind
        raise Conflict(
            "This registry has recorded runs, which your release can neither copy nor read in the whole log. "
            "Upgrade onnx-registry.",
            "too-new",
        )
    return LogPage([_placeholder(entry) if entry.run else entry for entry in page.entries], page.next)


def _placeholder(entry: Entry) -> Entry:
    """A label is the only entry whose text that release prints and that moves nothing. No real key has a `<`."""
    return replace(entry, action="tag", run=None, digest=None, tags={"<recorded run>": "upgrade to see it"})
