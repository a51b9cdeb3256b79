"""The receiving end of `copy`: imports a model's history with its version numbers, times and authors."""

import msgspec
from msgspec.structs import asdict, replace

from registry.index import chunks, graph_write, log_queries, versions, yanks
from registry.protocol.requests import ImportHistory
from registry.records.about import checked_about
from registry.records.errors import BadInput, Conflict
from registry.records.graph import Graph
from registry.records.log import COPIED_ACTIONS, Entry, refuse_renumbering
from registry.records.push import PushOptions
from registry.records.recipes import is_digest, version_digest
from registry.records.recorded_run import check_graphs, storable_run
from registry.records.refs import Ref, alias_name, model_name
from registry.records.text import storable
from registry.records.yanks import refuse_yanked_files, yanked_text
from registry.service.context import Context, Transaction
from registry.service.verify_upload import earlier_result, verify_upload


def import_history(context: Context, request: ImportHistory) -> int:
    name = model_name(request.name)
    entries = [_validate_entry(entry, name) for entry in request.entries]
    if earlier := earlier_result(context, request.upload):
        return msgspec.json.decode(earlier, type=int)
    verified = iter(verify_upload(context, request.upload, [entry.files for entry in entries if entry.files]))
    graphs = [next(verified) if entry.files else [] for entry in entries]
    with context.transaction(makes_versions=True) as transaction:
        chunks.touch_upload(transaction.connection, request.upload)
        chunks.require(
            transaction.connection, [chunk for entry in entries for file in entry.files for chunk in file.chunk_refs()]
        )
        local_log = log_queries.of_model(transaction.connection, name)
        refuse_renumbering(name, entries, local_log)
        known_entries, numbers = (
            {entry.identity() for entry in local_log},
            {entry.version for entry in local_log if entry.created},
        )
        mentioned = {entry.version for entry in local_log}
        for entry, entry_graphs in zip(entries, graphs, strict=True):
            if entry.action == "repair" and not entry.files:
                _reserve_numbers(transaction, name, entry.version)
            elif entry.action == "repair":
                if (entry.version, entry.digest) not in {
                    (push.version, push.digest) for push in local_log if push.created
                }:
                    raise Conflict(f"{name}:{entry.version} never had these files at the destination.", "number-taken")
                _restore_files(transaction, replace(entry, model=name), entry_graphs)
            elif entry.identity() not in known_entries:
                is_new = entry.created and entry.version not in numbers
                if not is_new and not numbers:
                    raise BadInput("A model's history starts with a push.", "bad-entry")
                # After a salvage, the entries that followed a lost push are already here, and must be applied to it.
                arrives_late = entry.version in mentioned
                files = entry.files if is_new and not arrives_late else []
                _replay(transaction, replace(entry, model=name, created=is_new, files=files), entry_graphs)
                if is_new and arrives_late and entry.files:
                    _restore_files(transaction, replace(entry, model=name), entry_graphs)
                if is_new:
                    numbers.add(entry.version)
        chunks.end_upload(transaction.connection, request.upload, msgspec.json.encode(len(transaction.entries)))
    return len(transaction.entries)


def _validate_entry(entry: Entry, name: str) -> Entry:
    tags = {key: value or "" for key, value in entry.tags.items()}
    metrics = {key: value or 0 for key, value in entry.metrics.items()}
    options = PushOptions(
        name="-x",
        tags=tags,
        metrics=metrics,
        message=entry.message,
        parent=entry.parent,
        origin=entry.origin,
        provenance=entry.provenance,
    ).checked()
    on_alias = entry.action in ("alias", "rollback", "protect", "unprotect")
    if not (
        entry.action in (*COPIED_ACTIONS, "repair")
        and entry.at.tzinfo
        and 2000 < entry.at.year < 9000
        and not (entry.token or entry.secret or entry.lost or entry.target_name or entry.webhook_name or entry.webhook)
        and (entry.alias == alias_name(entry.alias or "") if on_alias else entry.alias is None)
        and (on_alias or (entry.version is None) == (entry.action == "describe"))
        and (entry.action == "describe") == bool(entry.about)
        and (entry.version is None or 0 < entry.version < 2**31 - 1)
        and (not entry.created or (entry.action == "push" and is_digest(entry.digest or "")))
        and (entry.action != "yank" or (entry.message.strip() and is_digest(entry.digest or "")))
        and (entry.action == "run") == bool(entry.run)
        and (not entry.files or entry.created or entry.action == "repair")
        and (not entry.files or version_digest(entry.files) == entry.digest)
    ):
        raise BadInput(f"Entry {entry.seq} is not one that a registry would have written.", "bad-entry")
    return replace(
        entry,
        actor=storable(entry.actor),
        message=options.message,
        origin=options.origin,
        about=checked_about(entry.about),
        provenance=options.provenance,
        run=storable_run(entry.run, f"{name}:{entry.version}") if entry.run else None,
    )


def _reserve_numbers(transaction: Transaction, name: str, last: int | None) -> None:
    """Skip the numbers that the source skips after a salvage."""
    model = versions.find_model(transaction.connection, name)
    if model and last and last > model.last_number:
        transaction.record("repair", model=name, version=last)


def _restore_files(transaction: Transaction, entry: Entry, graphs: list[Graph]) -> None:
    """Restore the files of a version that is already in this registry's log."""
    assert entry.model
    if not (row := versions.find(transaction.connection, Ref(entry.model, entry.version), trash=True)):
        transaction.record(
            "repair", graphs, model=entry.model, version=entry.version, digest=entry.digest, files=entry.files
        )
    elif not row.architecture_id:  # it was recovered while its chunks were lost
        graph_write.replace_graph_metadata(transaction.connection, row.id, graphs)


def _replay(transaction: Transaction, entry: Entry, graphs: list[Graph]) -> None:
    assert entry.model
    version = (
        versions.find(transaction.connection, Ref(entry.model, entry.version), trash=True) if entry.version else None
    )
    if version and entry.action == "delete" and versions.aliases_of(transaction.connection, [version.id]):
        raise Conflict(
            f"{version} was deleted at the source, and has an alias here. Remove the alias first.", "aliased"
        )
    if version and entry.alias and not versions.find(transaction.connection, Ref(entry.model, entry.version)):
        raise Conflict(
            f"{version} is {entry.alias} at the source, and in the trash here. Restore it first.", "in-trash"
        )
    if version and version.yanked and entry.alias:
        raise Conflict(
            f"{version} is {entry.alias} at the source, but here {yanked_text(version, version.yanked)} "
            "Undo the yank here first.",
            "yanked",
        )
    if entry.created and (model := versions.find_model(transaction.connection, entry.model)):
        # After a salvage, a push may arrive later than the yanks that followed it.
        earlier = [
            yank for yank in yanks.of_model(transaction.connection, model.id) if yank.version < (entry.version or 0)
        ]
        refuse_yanked_files(model.name, entry.digest or "", earlier)
    if version and entry.run:
        if version.digest != entry.digest:
            raise Conflict(f"{version} has other files here than those that were run.", "other-files")
        check_graphs(entry.run, versions.graph_paths(transaction.connection, version))
    transaction.record(graphs=graphs, **asdict(entry))
