"""Checks that every version can be read back, and marks the chunks that cannot."""

from collections.abc import Iterator

from sqlalchemy import Connection

from registry.index import chunks, gc, schema, versions
from registry.protocol.requests import Verify
from registry.records.concurrency import batches, parallel_map
from registry.records.errors import Conflict, Damaged, Unavailable, as_registry_error
from registry.records.graph import Notice
from registry.records.limits import CHUNK_MAX
from registry.records.maintenance import Verified
from registry.records.recipes import version_digest
from registry.records.text import first_few, plural
from registry.service.context import Context
from registry.service.read_chunks import culprit, decode_all, decode_stored
from registry.store import journal, layout

_VERSIONS_AT_ONCE = 200
_LISTED_PROBLEMS = 100


def verify(context: Context, request: Verify) -> Verified:
    report = Verified(0, 0, 0, [], list(_journal_problems(context, request.full)), full=request.full)
    with context.database.read() as connection:
        rows = chunks.every(connection)
    sizes = dict(context.objects.list(layout.CHUNKS))  # after the rows, since an object is written before its row

    def faults(batch: list[chunks.ChunkRow]) -> list[tuple[chunks.ChunkRow, str | None]]:
        context.heartbeat()
        suspect = request.full and not _readable(context, batch)
        # A chunk marked as damaged is read again: the store may only have been unreachable.
        return [(chunk, _fault(context, chunk, sizes.get(chunk.key), suspect or chunk.damaged)) for chunk in batch]

    checked = [
        result for batch in parallel_map(faults, batches(rows, lambda chunk: chunk.size, CHUNK_MAX)) for result in batch
    ]
    report.chunks = len(rows)
    if request.full:
        report.read_bytes = sum(chunk.size for chunk in rows)
    if changed := [(chunk, fault) for chunk, fault in checked if bool(fault) != chunk.damaged]:
        with context.database.write() as connection:
            for chunk, fault in changed:
                chunks.mark(connection, chunk, damaged=bool(fault))
    _check_versions(context, report, {chunk.hash: fault for chunk, fault in checked if fault})
    _check_indexed(context, report)
    if unlisted := report.problems[_LISTED_PROBLEMS:]:
        report.problems[_LISTED_PROBLEMS:] = [Notice("more", f"{plural(len(unlisted), 'more problem')} not listed.")]
    return report


def _readable(context: Context, batch: list[chunks.ChunkRow]) -> bool:
    try:
        return bool(decode_all(context, batch, strict=True))
    except Damaged:
        return False


def _fault(context: Context, chunk: chunks.ChunkRow, size: int | None, read: bool) -> str | None:
    if size is None:
        return "missing"
    if size != chunk.stored_size:
        return "of the wrong size"
    if read:
        try:
            decode_stored(context, chunk, strict=True)
        except Damaged:
            return "damaged" if culprit(context, chunk) is chunk else None  # repairing its base will heal it
    return None


def _journal_problems(context: Context, full: bool) -> Iterator[Notice]:
    try:
        context.check_current()
    except Conflict as error:
        yield Notice(error.code, error.message)
        return
    try:
        context.update_marker()
        context.write_journal()
    except Damaged as error:
        yield Notice(error.code, error.message)
    except (Unavailable, OSError) as error:
        cause = as_registry_error(error)
        yield Notice("journal", f"The journal lacks the last changes, and cannot be written: {cause}")
    if full:
        for gap in journal.gaps(context.objects, 0):
            advice = "Run `registry recover`, which rewrites it from the database."
            yield Notice("journal", f"The journal lacks {gap}. {advice}")


def _check_versions(context: Context, report: Verified, faults: dict[str, str]) -> None:
    """Check each version against the current rows: a chunk that gc or a repair removed meanwhile is not damage."""
    after, reported = 0, set[str]()
    page = versions.VERSION_ROWS.order_by(schema.versions.c.id).limit(_VERSIONS_AT_ONCE)
    while True:
        with context.database.read() as connection:
            batch = [versions.VersionRow(*row) for row in connection.execute(page.where(schema.versions.c.id > after))]
            if not batch:
                return
            problems = {version: list(_version_problems(connection, version, faults)) for version in batch}
            report.damaged += gc.version_refs(
                connection, schema.versions.c.id.in_([version.id for version in batch if problems[version]])
            )
        for notice in (notice for notices in problems.values() for notice in notices if notice.message not in reported):
            reported.add(notice.message)
            report.problems.append(notice)
        report.versions, after = report.versions + len(batch), batch[-1].id


def _check_indexed(context: Context, report: Verified) -> None:
    with context.database.read() as connection:
        report.unindexed = gc.version_refs(connection, schema.versions.c.architecture_id.is_(None))
    damaged = set(map(str, report.damaged))  # they need a repair first, which indexes them
    if intact := [ref for ref in map(str, report.unindexed) if ref not in damaged]:
        advice = "Run `registry reindex --outdated`."
        report.problems.insert(
            0, Notice("not-indexed", f"Not indexed, so searches miss them: {first_few(intact)}. {advice}")
        )


def _version_problems(connection: Connection, version: versions.VersionRow, faults: dict[str, str]) -> Iterator[Notice]:
    try:
        files = versions.manifest(connection, version).files
    except Damaged as error:
        yield Notice("bad-recipe", error.message)
        return
    if version_digest(files) != version.digest:
        yield Notice("bad-recipe", f"The files of {version} do not have its digest.")
    chunk_refs = [chunk_ref for file in files for chunk_ref in file.chunk_refs()]
    rows = chunks.find(connection, (chunk_ref.hash for chunk_ref in chunk_refs))
    for chunk_ref in chunk_refs:
        chunk = rows.get(chunk_ref.hash)
        if not chunk or not chunk.usable:
            bad_hash = chunk.base.hash if chunk and chunk.base and chunk.base.damaged else chunk_ref.hash
            yield Notice(
                "damaged", f"The chunk {bad_hash[:12]} is {faults.get(bad_hash, 'damaged' if chunk else 'missing')}."
            )
