"""`rm`, `prune` and `restore`: moving versions to the trash and back."""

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
from registry.records.refs import is_whole_model, model_name, parse_ref
from registry.records.text import first_few, fold
from registry.records.versions import Hits
from registry.service.context import Context, Transaction


def delete(context: Context, request: Delete) -> TrashResult:
    if parse_ref(request.ref).graph:
        raise BadInput("A single graph cannot be removed from a version. Leave out the #graph.")
    with context.freeing_space(dry_run=request.dry_run), context.transaction(frees_space=True) as transaction:
        resolve = versions.resolve_model if is_whole_model(request.ref) else versions.resolve
        version = resolve(transaction.connection, request.ref)
        context.caller.require_write(version.name)
        if is_whole_model(request.ref) and not request.all_versions:
            raise BadInput(
                f"{version.name} is a whole model. Name a version, such as {version}, or add --all-versions.",
                "whole-model",
            )
        if request.all_versions and not is_whole_model(request.ref):
            raise BadInput(f"--all-versions takes a model's name alone: {version.name}.")
        selected = rows.c.model_id == version.model_id if request.all_versions else rows.c.id == version.id
        alias_query = select(aliases.c.name, rows.c.number).join(rows).where(selected)
        if aliased := transaction.connection.execute(alias_query).all():
            summary = first_few(f"{version.name}:{number} is {alias}" for alias, number in sorted(map(tuple, aliased)))
            raise Conflict(f"{summary}. Move or remove the alias first.", "aliased")
        return _move_to_trash(transaction, gc.version_refs(transaction.connection, selected, versions.LIVE), request)


def prune(context: Context, request: Prune) -> TrashResult:
    if request.keep_last is None and request.older_than is None:
        raise BadInput("Say what to keep, with --keep-last, --older-than or both.")
    if min(request.keep_last or 0, request.older_than or 0) < 0:
        raise BadInput("--keep-last and --older-than cannot be negative.")
    with context.freeing_space(dry_run=request.dry_run), context.transaction(frees_space=True) as transaction:
        expired, good = _expired(transaction.connection, request)
        expired = [version for version in expired if context.caller.may_write(version.name)]
        trails = log_queries.current_trails(transaction.connection, (version.name for version in expired))
        rollback_versions = {
            (name, next((number for number in log_queries.fallbacks(steps) if number in good[name]), None))
            for (name, _), steps in trails.items()
        }
        selected = [version for version in expired if (fold(version.name), version.version) not in rollback_versions]
        result = _move_to_trash(transaction, selected, request)
        result.spared = [version for version in expired if (fold(version.name), version.version) in rollback_versions]
    return result


def _expired(connection: Connection, request: Prune) -> tuple[list[VersionRef], dict[str, set[int]]]:
    """Return the unused versions that no retention rule keeps, and by folded model name those that are not yanked.

    Yanked versions do not count towards `keep_last`, or they would push out the good ones.
    """
    if "*" not in request.name:
        versions.resolve_model(connection, request.name)
    before = gc.ago(request.older_than or 0)
    query = select(models.c.name, models.c.name_folded, rows.c.number, rows.c.size, rows.c.in_use, rows.c.pushed_at)
    query = query.add_columns(versions.YANKED.label("yanked")).join_from(rows, models)
    good, expired = defaultdict[str, set[int]](set), []
    for row in connection.execute(query.where(versions.LIVE).order_by(models.c.name_folded, rows.c.number.desc())):
        newer = good[row.name_folded]
        surplus = len(newer) >= (request.keep_last or 0) and (request.older_than is None or row.pushed_at <= before)
        if surplus and not row.in_use and fnmatchcase(row.name_folded, fold(request.name)):
            expired.append(VersionRef(row.name, row.number, row.size))
        if not row.yanked:
            newer.add(row.number)
    return sorted(expired, key=lambda version: (fold(version.name), version.version)), good


def _move_to_trash(transaction: Transaction, selected: list[VersionRef], request: Delete | Prune) -> TrashResult:
    check_expected(selected, request.expect)
    at = now()  # the same for all, so that `restore NAME` can undo them together
    if not request.dry_run:
        for version in selected:
            transaction.record("delete", model=version.name, version=version.version, at=at)
    return TrashResult(selected, request.dry_run)


def restore(context: Context, request: Restore) -> TrashResult:
    ref = parse_ref(request.ref)
    with context.transaction() as transaction:
        model = versions.find_model(transaction.connection, ref.name)
        conditions = [~versions.LIVE, rows.c.model_id == (model.id if model else None)]
        if ref.number is not None:
            conditions.append(rows.c.number == ref.number)
        elif ref.digest:
            conditions.append(rows.c.digest.startswith(ref.digest))
        elif not is_whole_model(request.ref):
            raise BadInput(f"What is in the trash has no alias. Give its number: `registry list {ref.name} --trash`.")
        elif not request.all_versions:
            conditions.append(
                rows.c.deleted_at
                == select(func.max(rows.c.deleted_at)).where(*conditions).correlate(None).scalar_subquery()
            )
        if not (restored := gc.version_refs(transaction.connection, *conditions)):
            raise NotFound(f"{ref} is not in the trash. `registry list --trash` shows what is.", "not-in-trash")
        for version in restored:
            transaction.record("restore", model=version.name, version=version.version)
        return TrashResult(restored)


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
