"""Deleting into the trash, by name or by retention, and bringing back."""

from collections import defaultdict
from fnmatch import fnmatchcase

from sqlalchemy import Connection, func, select

from registry.index import gc, log_queries, versions
from registry.index.schema import aliases, models
from registry.index.schema import versions as rows
from registry.index.search import results
from registry.index.search.compiler import Compiled
from registry.index.search.filters import QueryContext
from registry.index.search.values import Clause
from registry.protocol.requests import Delete, ListTrash, Prune, Restore
from registry.records.errors import BadInput, Conflict, NotFound
from registry.records.log import now
from registry.records.maintenance import TrashResult, VersionRef, check_expected
from registry.records.refs import Ref, model_name, parse_ref
from registry.records.text import fold, some
from registry.records.versions import Hits
from registry.service.context import Context, Transaction


def _is_whole_model(reference: str) -> bool:
    return not {":", "@"} & {*reference}


def delete(context: Context, request: Delete) -> TrashResult:
    if parse_ref(request.ref).graph:
        raise BadInput("A version is removed whole. Leave out the #graph.")
    with context.freeing_space(dry_run=request.dry_run), context.transaction(frees_space=True) as transaction:
        found = versions.resolve(transaction.connection, request.ref)
        context.caller.require_write(found.name)
        if _is_whole_model(request.ref) and not request.all_versions:
            raise BadInput(
                f"{found.name} is a whole model. Name a version, such as {found}, or add --all-versions.", "whole-model"
            )
        if request.all_versions and not _is_whole_model(request.ref):
            raise BadInput(f"--all-versions takes a model's name alone: {found.name}.")
        going = rows.c.model_id == found.model_id if request.all_versions else rows.c.id == found.id
        if held := transaction.connection.execute(select(aliases.c.name, rows.c.number).join(rows).where(going)).all():
            listed = some(f"{found.name}:{number} is {alias}" for alias, number in sorted(map(tuple, held)))
            raise Conflict(f"{listed}. Move or remove the alias first.", "aliased")
        return _bin(transaction, gc.version_refs(transaction.connection, going, versions.LIVE), request)


def prune(context: Context, request: Prune) -> TrashResult:
    if request.keep_last is None and request.older_than is None:
        raise BadInput("Say what to keep, with --keep-last, --older-than or both.")
    if min(request.keep_last or 0, request.older_than or 0) < 0:
        raise BadInput("--keep-last and --older-than cannot be negative.")
    with context.freeing_space(dry_run=request.dry_run), context.transaction(frees_space=True) as transaction:
        expired, live = _expired(transaction.connection, request)
        expired = [one for one in expired if context.caller.may_write(one.name)]
        trails = log_queries.current_trails(transaction.connection, (one.name for one in expired))
        previous = {
            (name, next((number for number in log_queries.fallbacks(steps) if number in live[name]), None))
            for (name, _), steps in trails.items()
        }
        moved = _bin(transaction, [one for one in expired if (fold(one.name), one.version) not in previous], request)
        moved.spared = [one for one in expired if (fold(one.name), one.version) in previous]
    return moved


def _expired(connection: Connection, request: Prune) -> tuple[list[VersionRef], dict[str, set[int]]]:
    """Those not in use that every given rule lets go; and the numbers of all that are live, by folded name."""
    if "*" not in request.name:
        versions.resolve(connection, Ref(model_name(request.name)))
    before = gc.ago(request.older_than or 0)
    query = select(models.c.name, models.c.name_folded, rows.c.number, rows.c.size, rows.c.in_use, rows.c.pushed_at)
    query = query.join_from(rows, models)
    live, expired = defaultdict[str, set[int]](set), []
    for row in connection.execute(query.where(versions.LIVE).order_by(models.c.name_folded, rows.c.number.desc())):
        (seen := live[row.name_folded]).add(row.number)
        surplus = len(seen) > (request.keep_last or 0) and (request.older_than is None or row.pushed_at <= before)
        if surplus and not row.in_use and fnmatchcase(row.name_folded, fold(request.name)):
            expired.append(VersionRef(row.name, row.number, row.size))
    return sorted(expired, key=lambda one: (fold(one.name), one.version)), live


def _bin(transaction: Transaction, going: list[VersionRef], request: Delete | Prune) -> TrashResult:
    check_expected(going, request.expect)
    at = now()  # the same for all, so that `restore NAME` can undo them together
    for one in () if request.dry_run else going:
        transaction.record("delete", model=one.name, version=one.version, at=at)
    return TrashResult(going, request.dry_run)


def restore(context: Context, request: Restore) -> TrashResult:
    ref = parse_ref(request.ref)
    with context.transaction() as transaction:
        model = versions.find_model(transaction.connection, ref.name)
        wanted = [~versions.LIVE, rows.c.model_id == (model.id if model else None)]
        if ref.number is not None:
            wanted.append(rows.c.number == ref.number)
        elif ref.digest:
            wanted.append(rows.c.digest.startswith(ref.digest))
        elif not _is_whole_model(request.ref):
            raise BadInput(f"What is in the trash has no alias. Give its number: `registry list {ref.name} --trash`.")
        elif not request.all_versions:
            wanted.append(
                rows.c.deleted_at
                == select(func.max(rows.c.deleted_at)).where(*wanted).correlate(None).scalar_subquery()
            )
        if not (found := gc.version_refs(transaction.connection, *wanted)):
            raise NotFound(f"{ref} is not in the trash. `registry list --trash` shows what is.", "not-in-trash")
        for one in found:
            transaction.record("restore", model=one.name, version=one.version)
        return TrashResult(found)


def list_trash(context: Context, request: ListTrash) -> Hits:
    with context.database.read() as connection:
        where: Clause = ~versions.LIVE
        if request.name:
            where &= rows.c.model_id.in_(
                select(models.c.id).where(models.c.name_folded == fold(model_name(request.name)))
            )
        return results.search(
            connection, Compiled(where, True, QueryContext(connection)), "pushed", request.limit, request.cursor
        )
