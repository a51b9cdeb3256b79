"""The only module that knows how a store is laid out.

registry.json                         the marker: format version and the registry's identity
chunks/ab/<blake3>-<upload>-<random>  one chunk; `ab` is the start of its hash
journal/000000001/000000001234        a batch of log entries, named after the last, a thousand to a folder
webhooks/000000000042                 how far a webhook has got in the log; see webhook_positions.py
probe                                 in a bucket only: written to find out whether writes work
"""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from registry.records.config import STORE_MARKER

FORMAT = 2
"""The newest format that this release reads. A store has the oldest format that holds its entries."""
FIRST_FORMAT = 1
_FIRST_ACTIONS = frozenset(
    (
        "push",
        "alias",
        "rollback",
        "protect",
        "unprotect",
        "tag",
        "delete",
        "restore",
        "purge",
        "gc",
        "repair",
        "token-create",
        "token-revoke",
        "target-add",
        "target-remove",
    )
)
MARKER = STORE_MARKER
CHUNKS = "chunks/"
JOURNAL = "journal/"
PROBE = "probe"
DAMAGED = ".damaged"
"""The suffix of the copy that `recover` keeps of a batch that it replaces."""
PARTIAL = ".partial"
"""The suffix of a file that is still being written."""
UNFINISHED = tuple(f"{key}.{'[0-9a-f]' * 8}{PARTIAL}" for key in (MARKER, f"{JOURNAL}{'[0-9]' * 9}/{'[0-9]' * 12}"))
"""Globs for the marker and the batches while they are being written."""


class ChunkKey(NamedTuple):
    hash: str
    upload: str


def format_for(actions: Iterable[str]) -> int:
    """The oldest format whose journal may have entries with these actions."""
    return FIRST_FORMAT if _FIRST_ACTIONS.issuperset(actions) else FORMAT


def new_chunk_key(chunk_hash: str, upload: str) -> str:
    """A key that is never used twice, so deleting an old key cannot hit a newer copy of the same chunk."""
    return f"{CHUNKS}{chunk_hash[:2]}/{chunk_hash}-{upload}-{os.urandom(4).hex()}"


def parse_chunk_key(key: str) -> ChunkKey | None:
    match = re.match(rf"{CHUNKS}[0-9a-f]{{2}}/([0-9a-f]{{64}})-([0-9a-f]+)-[0-9a-f]{{8}}", key)
    return ChunkKey(match[1], match[2]) if match else None


def journal_key(last: int) -> str:
    return f"{JOURNAL}{last // 1000:09}/{last:012}"


def parse_journal_key(key: str) -> int | None:
    match = re.fullmatch(rf"{JOURNAL}\d{{9}}/(\d{{12}})", key)
    return int(match[1]) if match else None
