"""Turning an upload into versions."""

import msgspec
from sqlalchemy import Connection, exists, select

from registry.diff.summary import summarise
from registry.index import chunks, graph_read, log, versions
from registry.index.schema import architectures
from registry.index.schema import versions as version_rows
from registry.protocol.requests import CommitLocal, FindPush, Precheck
from registry.records.errors import Conflict, RegistryError
from registry.records.graph import Graph, Notice, signature_digest
from registry.records.push import CommitResult, NewVersion, PrecheckResult, Pushed, PushOptions, base_candidates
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
        results = [_admission(connection, context.caller, intent) for intent in request.intents]
        for result in results:
            if result.parent or result.latest:
                base = versions.resolve(connection, result.parent or Ref(result.name, result.latest))
                if tensors := graph_read.large_tensors(connection, base):
                    result.base_candidates = base_candidates(tensors, versions.manifest(connection, base).files)
    return results


def find_push(context: Context, request: FindPush) -> int | None:
    with context.database.read() as connection:
        return log.pushed_from(connection, model_name(request.name), request.digest, storable(request.commit))


def commit_local(context: Context, request: CommitLocal) -> list[CommitResult]:
    """A row alone does not show that a chunk of an earlier push can still be read."""
    files = [file for draft in request.drafts for file in draft.files]
    mark_damaged(context, (piece.hash for file in files for piece in file.chunk_refs()), except_upload=request.upload)
    return commit_verified(context, request)


def commit_verified(context: Context, request: CommitLocal) -> list[CommitResult]:
    with context.transaction(makes_versions=True) as transaction:
        if earlier := chunks.outcome_of(transaction.connection, request.upload):
            return msgspec.json.decode(earlier, type=list[CommitResult])
        chunks.touch_upload(transaction.connection, request.upload)
        files = [file for draft in request.drafts for file in draft.files]
        chunks.require(transaction.connection, [piece for file in files for piece in file.chunk_refs()])
        outcomes = [
            _record(transaction, draft, graphs) for draft, graphs in zip(request.drafts, request.graphs, strict=True)
        ]
        chunks.end_upload(transaction.connection, request.upload, msgspec.json.encode(outcomes))
    return outcomes


def _admission(connection: Connection, caller: Caller, intent: PushOptions) -> PrecheckResult:
    try:
        intent = intent.checked()
        caller.require_write(intent.name)
        for alias in intent.aliases:
            require_movable(connection, caller, intent.name, alias)
        model = versions.find_model(connection, intent.name)
        latest = versions.find(connection, Ref(intent.name)) if model else None
        if latest and intent.derived:
            _refuse_stranger(connection, intent, latest)
        parent = versions.resolve(connection, intent.parent) if intent.parent else None
    except RegistryError as error:
        return PrecheckResult(Notice(error.code, error.message))
    return PrecheckResult(
        name=model.name if model else intent.name,
        latest=latest.number if latest else None,
        latest_digest=latest.digest if latest else None,
        next=(model.last_number if model else log.lost_count(connection)) + 1,
        parent=str(parent) if parent else None,
    )


def _refuse_stranger(connection: Connection, intent: PushOptions, latest: versions.VersionRow) -> None:
    """Most exports are called model.onnx, and must not become versions of each other by accident."""
    same_place = exists().where(version_rows.c.model_id == latest.model_id, version_rows.c.origin == intent.origin)
    same_signature = exists().where(
        architectures.c.id == latest.architecture_id, architectures.c.signature == intent.signature
    )
    if not connection.scalar(select(same_signature | same_place)):
        raise Conflict(
            f"A model named {latest.name} was pushed from somewhere else and has other inputs or outputs. "
            f"Give this one a name with --name NAME, or say --name {latest.name} if it is the next version.",
            "name-taken",
        )


def _record(transaction: Transaction, draft: NewVersion, graphs: list[Graph]) -> CommitResult:
    signature = signature_digest((graph.inputs, graph.outputs) for graph in graphs)
    admission = _admission(
        transaction.connection, transaction.caller, msgspec.structs.replace(draft.intent, signature=signature)
    )
    if admission.refusal:
        return CommitResult(refusal=admission.refusal)
    intent = draft.intent.checked()
    new = contents_of(draft.files, graphs)
    pushed = Pushed.predicted(admission, new.digest, new.files, graphs, intent.aliases)
    commit = str(intent.provenance.get("commit", ""))
    if (
        intent.once
        and commit
        and (number := log.pushed_from(transaction.connection, pushed.name, pushed.digest, commit))
    ):
        return CommitResult(msgspec.structs.replace(pushed, version=number, created=False, aliases=[]))
    transaction.record(
        "push",
        graphs,
        model=pushed.name,
        version=pushed.version,
        digest=pushed.digest,
        created=pushed.created,
        files=draft.files if pushed.created else [],
        message=intent.message,
        parent=admission.parent,
        origin=intent.origin,
        provenance=intent.provenance,
        accepted=intent.accepted,
        tags=intent.tags,
        metrics=intent.metrics,
    )
    if pushed.created and admission.latest:
        previous = versions.resolve(transaction.connection, Ref(pushed.name, admission.latest))
        (old,), pushed.previous = graph_read.contents(transaction.connection, [previous]), previous.number
        pushed.changes, pushed.summary = summarise(
            old, new, graph_read.tensor_digests(transaction.connection, previous)
        )
    for alias in intent.aliases:
        move_alias(transaction, pushed.name, alias, pushed.version)
    return CommitResult(pushed)
