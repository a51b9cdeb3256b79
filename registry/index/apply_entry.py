"""Applies log entries to the index. No other module changes models, versions, tags or metrics."""

from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace
from sqlalchemy import Connection, bindparam, delete, insert, or_, select, update

from registry.index import (
    chunks,
    descriptions,
    graph_write,
    live_counts,
    log,
    log_queries,
    targets,
    tokens,
    webhooks,
    yanks,
)
from registry.index.schema import aliases, files, metrics, models, protections, tags, versions
from registry.index.versions import LIVE, find_model, front_id, pack_recipe
from registry.records.graph import Graph
from registry.records.log import Entry
from registry.records.text import fold

_OF_MODEL = versions.c.model_id == bindparam("model")
_VERSION = select(versions.c.id, LIVE).where(_OF_MODEL, versions.c.number == bindparam("number"))
_IN_USE = or_(
    versions.c.id.in_(select(front_id(bindparam("model")))),
    versions.c.id.in_(select(aliases.c.version_id).where(aliases.c.model_id == bindparam("model"))),
)
_UPDATE_IN_USE = update(versions).where(_OF_MODEL, versions.c.in_use != _IN_USE).values(in_use=~versions.c.in_use)
_SET_LAST_NUMBER = update(models).where(models.c.id == bindparam("model")).values(last_number=bindparam("number"))
_SET_DELETED_AT = (
    update(versions).where(versions.c.id == bindparam("version")).values(deleted_at=bindparam("at"), in_use=False)
)
_PURGE = delete(versions).where(versions.c.id == bindparam("version"))
_REMOVE_ALIASES = delete(aliases).where(aliases.c.version_id == bindparam("version"))
_ADD_FILES = insert(files)


def apply(connection: Connection, entry: Entry, graphs: Sequence[Graph] = ()) -> None:
    """Append the entry to the log and apply it. A new version with no `graphs` gets its metadata from `reindex`.

    A salvaged journal may lack an earlier entry that this one depends on, so each action sets up its own
    preconditions. For example, an alias move takes its version out of the trash.
    """
    log.append(connection, entry)
    if entry.token:
        tokens.change(connection, entry.token, entry.secret)
    if entry.target_name:
        targets.change(connection, entry.target_name, entry.target)
    if entry.webhook_name and entry.action in ("webhook-add", "webhook-remove"):
        webhooks.change(connection, entry.webhook_name, entry.seq, entry.webhook)
    if entry.lost:  # any lost entry may have revoked a token or used a number
        tokens.revoke_all(connection)
        connection.execute(update(models).values(last_number=models.c.last_number + entry.lost))
    if not entry.model:
        return
    model = find_model(connection, entry.model)
    model_id = model.id if model else _add_model(connection, entry.model, entry)
    if model and (entry.created or entry.action == "repair"):
        connection.execute(_SET_LAST_NUMBER, {"model": model_id, "number": max(model.last_number, entry.version or 0)})
    version_id: int | None
    if entry.created and entry.files:
        version_id, live = _add_version(connection, model_id, entry, graphs), True
    else:  # None in a history that was copied without the version's files
        row = connection.execute(_VERSION, {"model": model_id, "number": entry.version}).first()
        version_id, live = row or (None, False)
    match entry.action:
        case "alias" | "rollback":
            if version_id and not live:
                _set_deleted_at(connection, version_id, None)
            _move_alias(connection, model_id, entry, version_id)
        case "protect" | "unprotect":
            connection.execute(
                delete(protections).where(protections.c.model_id == model_id, protections.c.alias == entry.alias)
            )
            if entry.action == "protect":
                connection.execute(insert(protections), {"model_id": model_id, "alias": entry.alias})
        case "describe":
            descriptions.change(connection, model_id, entry.about)
        case "yank" | "unyank":
            yanks.change(connection, model_id, entry)
        case "delete":
            connection.execute(_REMOVE_ALIASES, {"version": version_id})
            _set_deleted_at(connection, version_id, entry.at)
        case "restore":
            _set_deleted_at(connection, version_id, None)
        case "purge":
            if live:
                connection.execute(_REMOVE_ALIASES, {"version": version_id})
            with live_counts.recounted(connection, version_id):
                connection.execute(_PURGE, {"version": version_id})
            if not live:
                return
        case "repair" if entry.files and not version_id:
            _recreate_version(connection, model_id, entry, graphs)
        case _ if version_id:
            _set_tags_and_metrics(connection, version_id, entry)
    if model or not entry.created:
        connection.execute(_UPDATE_IN_USE, {"model": model_id})


def _add_model(connection: Connection, name: str, entry: Entry) -> int:
    last = max(entry.version or 0, log.lost_count(connection))
    return graph_write.add_row(connection, models, {"name": name, "name_folded": fold(name), "last_number": last})


def _recreate_version(connection: Connection, model_id: int, repair: Entry, graphs: Sequence[Graph]) -> None:
    """Rebuild from the log a version that was purged, or copied without its files."""
    assert repair.model
    history = sorted(
        log_queries.of_model(connection, repair.model, repair.version), key=lambda entry: not entry.created
    )
    push = next((entry for entry in history if entry.created), repair)
    version_id = _add_version(connection, model_id, replace(push, files=repair.files), graphs)
    for entry in history:
        _set_tags_and_metrics(connection, version_id, entry)
        if entry.action in ("delete", "restore"):
            _set_deleted_at(connection, version_id, entry.at if entry.action == "delete" else None)
    for entry in {entry.alias: entry for entry in history}.values():
        if entry.alias and log_queries.trail(connection, repair.model, entry.alias)[-1] == repair.version:
            _set_deleted_at(connection, version_id, None)
            _move_alias(connection, model_id, entry, version_id)


def _add_version(connection: Connection, model_id: int, entry: Entry, graphs: Sequence[Graph]) -> int:
    row = {
        "id": entry.seq,
        "model_id": model_id,
        "number": entry.version,
        "in_use": True,
        "size": sum(file.size for file in entry.files),
        "pushed_at": entry.at,
        "pushed_by": entry.actor,
        "digest": entry.digest,
        "origin": entry.origin,
        "message": entry.message,
        "parent": entry.parent,
    }
    version_id = graph_write.add_row(connection, versions, row | graph_write.summary(connection, graphs, entry.message))
    live_counts.add(connection, version_id)
    rows = [
        {"version_id": version_id, "path": file.path, "role": file.role, "size": file.size, "sha256": file.sha256}
        | {"recipe": pack_recipe(file)}
        for file in entry.files
    ]
    connection.execute(_ADD_FILES, rows)
    chunks.hold(connection, version_id, [ref for file in entry.files for ref in file.chunk_refs()])
    graph_write.add_graph_metadata(connection, version_id, graphs)
    return version_id


def _set_deleted_at(connection: Connection, version_id: int | None, at: datetime | None) -> None:
    with live_counts.recounted(connection, version_id):
        connection.execute(_SET_DELETED_AT, {"version": version_id, "at": at})


def _move_alias(connection: Connection, model_id: int, entry: Entry, version_id: int | None) -> None:
    connection.execute(delete(aliases).where(aliases.c.model_id == model_id, aliases.c.name == entry.alias))
    if version_id:
        connection.execute(insert(aliases), {"model_id": model_id, "name": entry.alias, "version_id": version_id})


def _set_tags_and_metrics(connection: Connection, version_id: int, entry: Entry) -> None:
    for table, changes in ((tags, entry.tags), (metrics, entry.metrics)):
        rows = {
            fold(key): {"version_id": version_id, "key": key, "key_folded": fold(key), "value": value}
            | ({"value_folded": fold(value)} if isinstance(value, str) else {})
            for key, value in changes.items()
        }
        if rows and not entry.created:
            connection.execute(delete(table).where(table.c.version_id == version_id, table.c.key_folded.in_(rows)))
        if new_rows := [row for row in rows.values() if row["value"] is not None]:
            connection.execute(insert(table), new_rows)
