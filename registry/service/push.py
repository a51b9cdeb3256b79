"""The precheck before a push, and the commit that turns an upload into versions."""

import msgspec
from sqlalchemy import Connection, exists, select

from registry.diff.summary import summarise
from registry.index import chunks, graph_read, log, versions, yanks
from registry.index.schema import architectures
from registry.index.schema import versions as version_rows
from registry.protocol.requests import CommitLocal, FindPush, Precheck
from registry.records.errors import Conflict, RegistryError
from registry.records.graph import Graph, Notice, signature_digest
from registry.records.push import (
    CommitResult,
    NewVersion,
    PrecheckResult,
    Pushed,
    PushOptions,
    alias_refusal,
    base_candidates,
)
from registry.records.recipes import contents_of
from registry.records.refs import Ref, model_name
from registry.records.text import storable
from registry.records.tokens import Caller
from registry.service.aliases import move_alias, require_movable
from registry.service.context import Context, Transaction
from registry.service.read_chunks import mark_damaged


def precheck(context: Context, request: Precheck) -> list[PrecheckResult]:
    context.check_current()
    with context.database.read() as connection:
        results = [_precheck_version(connection, context.caller, options) for options in request.intents]
        for options, result in zip(request.intents, results, strict=True):
            result.refusal = result.refusal or _early_alias_refusal(options, result)
            base = (
                versions.resolve(connection, result.parent)
                if result.parent
                else versions.find_front(connection, result.name)
            )
            if base and (tensors := graph_read.large_tensors(connection, base)):
                result.base_candidates = base_candidates(tensors, versions.manifest(connection, base).files)
    return results


def _early_alias_refusal(options: PushOptions, check: PrecheckResult) -> Notice | None:
    """Spare the upload if the aliases fit neither number that the push can get: the next one, or the latest."""
    aliases = options.checked().aliases
    if check.latest and not alias_refusal(aliases, check.name, check.latest):
        return None
    return alias_refusal(aliases, check.name, check.next)


def find_push(context: Context, request: FindPush) -> int | None:
    with context.database.read() as connection:
        return log.pushed_from(connection, model_name(request.name), request.digest, storable(request.commit))


def commit_local(context: Context, request: CommitLocal) -> list[CommitResult]:
    """Read the chunks of earlier pushes before committing: a row alone does not prove that a chunk is readable."""
    files = [file for new_version in request.drafts for file in new_version.files]
    mark_damaged(context, (chunk.hash for file in files for chunk in file.chunk_refs()), except_upload=request.upload)
    return commit_verified(context, request)


def commit_verified(context: Context, request: CommitLocal) -> list[CommitResult]:
    with context.transaction(makes_versions=True) as transaction:
        if earlier := chunks.upload_result(transaction.connection, request.upload):
            return msgspec.json.decode(earlier, type=list[CommitResult])
        chunks.touch_upload(transaction.connection, request.upload)
        files = [file for new_version in request.drafts for file in new_version.files]
        chunks.require(transaction.connection, [chunk for file in files for chunk in file.chunk_refs()])
        results = [
            _record_push(transaction, new_version, graphs)
            for new_version, graphs in zip(request.drafts, request.graphs, strict=True)
        ]
        chunks.end_upload(transaction.connection, request.upload, msgspec.json.encode(results))
    return results


def _precheck_version(connection: Connection, caller: Caller, options: PushOptions) -> PrecheckResult:
    try:
        options = options.checked()
        caller.require_write(options.name)
        for alias in options.aliases:
            require_movable(connection, caller, options.name, alias)
        model = versions.find_model(connection, options.name)
        front = versions.find_front(connection, options.name) if model else None
        if front and options.derived:
            _refuse_name_clash(connection, options, front)
        parent = versions.resolve(connection, options.parent) if options.parent else None
    except RegistryError as error:
        return PrecheckResult(Notice(error.code, error.message))
    latest = front if front and not front.yanked else None
    return PrecheckResult(
        name=model.name if model else options.name,
        latest=latest.number if latest else None,
        latest_digest=latest.digest if latest else None,
        next=(model.last_number if model else log.lost_count(connection)) + 1,
        parent=str(parent) if parent else None,
        yanked=yanks.of_model(connection, model.id) if model else [],
    )


def _refuse_name_clash(connection: Connection, options: PushOptions, latest: versions.VersionRow) -> None:
    """Refuse a derived name that an unrelated model has. Most exports are called model.onnx, so clashes are common."""
    same_origin = exists().where(version_rows.c.model_id == latest.model_id, version_rows.c.origin == options.origin)
    same_signature = exists().where(
        architectures.c.id == latest.architecture_id, architectures.c.signature == options.signature
    )
    if not connection.scalar(select(same_signature | same_origin)):
        raise Conflict(
            f"A model named {latest.name} was pushed from somewhere else and has other inputs or outputs. "
            f"Give this one a name with --name NAME, or say --name {latest.name} if it is the next version.",
            "name-taken",
        )


def _record_push(transaction: Transaction, new_version: NewVersion, graphs: list[Graph]) -> CommitResult:
    signature = signature_digest((graph.inputs, graph.outputs) for graph in graphs)
    check = _precheck_version(
        transaction.connection, transaction.caller, msgspec.structs.replace(new_version.intent, signature=signature)
    )
    if check.refusal:
        return CommitResult(refusal=check.refusal)
    options = new_version.intent.checked()
    contents = contents_of(new_version.files, graphs)
    pushed = Pushed.predicted(check, contents.digest, contents.files, graphs, options.aliases)
    commit = str(options.provenance.get("commit", ""))
    if (
        options.once
        and commit
        and (number := log.pushed_from(transaction.connection, pushed.name, pushed.digest, commit))
    ):
        return CommitResult(msgspec.structs.replace(pushed, version=number, created=False, aliases=[]))
    if refusal := check.refusal_of(pushed.digest) or alias_refusal(pushed.aliases, pushed.name, pushed.version):
        return CommitResult(refusal=refusal)
    transaction.record(
        "push",
        graphs,
        model=pushed.name,
        version=pushed.version,
        digest=pushed.digest,
        created=pushed.created,
        files=new_version.files if pushed.created else [],
        message=options.message,
        parent=check.parent,
        origin=options.origin,
        provenance=options.provenance,
        accepted=options.accepted,
        tags=options.tags,
        metrics=options.metrics,
    )
    if pushed.created and check.latest:
        previous = versions.resolve(transaction.connection, Ref(pushed.name, check.latest))
        (old,), pushed.previous = graph_read.contents(transaction.connection, [previous]), previous.number
        pushed.changes, pushed.summary = summarise(
            old, contents, graph_read.tensor_digests(transaction.connection, previous)
        )
    for alias in options.aliases:
        move_alias(transaction, pushed.name, alias, pushed.version)
    return CommitResult(pushed)
