"""Turning an upload into versions."""

import msgspec
from sqlalchemy import Connection, exists, select

from registry.diff.summary import outline
from registry.index import chunks, graph_read, log, versions
from registry.index.schema import architectures
from registry.index.schema import versions as version_rows
from registry.protocol.requests import Admit, FindPush, Record
from registry.records.errors import Conflict, RegistryError
from registry.records.graph import Graph, Notice, signature_digest
from registry.records.push import Admission, Draft, Intent, Outcome, Pushed
from registry.records.recipes import contents_of
from registry.records.refs import Ref, model_name
from registry.records.text import storable
from registry.records.tokens import Caller
from registry.service.aliases import move_alias, require_movable
from registry.service.context import Change, Site
from registry.service.read_chunks import mark_damaged


def admit(site: Site, request: Admit) -> list[Admission]:
    site.check_current()
    with site.database.read() as connection:
        return [_admission(connection, site.caller, intent) for intent in request.intents]


def find_push(site: Site, request: FindPush) -> int | None:
    with site.database.read() as connection:
        return log.pushed_from(connection, model_name(request.name), request.digest, storable(request.commit))


def record(site: Site, request: Record) -> list[Outcome]:
    """A row alone does not show that a chunk of an earlier push can still be read."""
    files = [file for draft in request.drafts for file in draft.files]
    mark_damaged(site, (piece.hash for file in files for piece in file.pieces()), except_upload=request.upload)
    return record_verified(site, request)


def record_verified(site: Site, request: Record) -> list[Outcome]:
    with site.change(makes_versions=True) as change:
        if earlier := chunks.outcome_of(change.connection, request.upload):
            return msgspec.json.decode(earlier, type=list[Outcome])
        chunks.touch_upload(change.connection, request.upload)
        files = [file for draft in request.drafts for file in draft.files]
        chunks.require(change.connection, [piece for file in files for piece in file.pieces()])
        outcomes = [
            _record(change, draft, graphs) for draft, graphs in zip(request.drafts, request.graphs, strict=True)
        ]
        chunks.end_upload(change.connection, request.upload, msgspec.json.encode(outcomes))
    return outcomes


def _admission(connection: Connection, caller: Caller, intent: Intent) -> Admission:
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
        return Admission(Notice(error.code, error.message))
    return Admission(
        name=model.name if model else intent.name,
        latest=latest.number if latest else None,
        latest_digest=latest.digest if latest else None,
        next=(model.last_number if model else log.lost_count(connection)) + 1,
        parent=str(parent) if parent else None,
    )


def _refuse_stranger(connection: Connection, intent: Intent, latest: versions.Found) -> None:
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


def _record(change: Change, draft: Draft, graphs: list[Graph]) -> Outcome:
    signature = signature_digest((graph.inputs, graph.outputs) for graph in graphs)
    admission = _admission(change.connection, change.caller, msgspec.structs.replace(draft.intent, signature=signature))
    if admission.refusal:
        return Outcome(refusal=admission.refusal)
    intent = draft.intent.checked()
    new = contents_of(draft.files, graphs)
    pushed = Pushed.foreseen(admission, new.digest, new.files, graphs, intent.aliases)
    commit = str(intent.provenance.get("commit", ""))
    if intent.once and commit and (number := log.pushed_from(change.connection, pushed.name, pushed.digest, commit)):
        return Outcome(msgspec.structs.replace(pushed, version=number, created=False, aliases=[]))
    change.record(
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
        previous = versions.resolve(change.connection, Ref(pushed.name, admission.latest))
        (old,), pushed.previous = graph_read.contents(change.connection, [previous]), previous.number
        pushed.changes, pushed.summary = outline(old, new, graph_read.tensor_digests(change.connection, previous))
    for alias in intent.aliases:
        move_alias(change, pushed.name, alias, pushed.version)
    return Outcome(pushed)
