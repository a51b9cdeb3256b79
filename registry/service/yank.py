"""`yank`: marks a version as bad, or takes the mark off."""

from sqlalchemy import Connection, select

from registry.index import log_queries, schema, versions, yanks
from registry.protocol.requests import Unyank, Yank
from registry.records.errors import BadInput
from registry.records.push import checked_message
from registry.records.refs import Ref, is_whole_model, parse_ref
from registry.records.yanks import Yanked
from registry.service.context import Context


def yank(context: Context, request: Yank) -> Yanked:
    if not (reason := checked_message(request.reason).strip()):
        raise BadInput("Say why the version is bad. Whoever pulls it will see that.", "no-reason")
    with context.transaction() as transaction:
        version = versions.resolve(transaction.connection, _one_version(request.ref), trash=True)
        context.caller.require_write(version.name)
        if changed := version.yanked != reason:
            transaction.record(
                "yank", model=version.name, version=version.number, digest=version.digest, message=reason
            )
        return _result(transaction.connection, version._replace(yanked=reason), changed)


def unyank(context: Context, request: Unyank) -> Yanked:
    ref, message = _one_version(request.ref), checked_message(request.message)
    with context.transaction() as transaction:
        connection = transaction.connection
        version = _purged(connection, ref) or versions.resolve(connection, ref, trash=True)
        context.caller.require_write(version.name)
        if changed := bool(version.yanked):
            transaction.record(
                "unyank", model=version.name, version=version.number, digest=version.digest, message=message
            )
        return _result(connection, version._replace(yanked=None), changed)


def _one_version(reference: str) -> Ref:
    ref = parse_ref(reference)
    if ref.graph:
        raise BadInput("A yank is of a whole version. Leave out the #graph.")
    if is_whole_model(reference):
        raise BadInput(
            f"{ref.name} is a whole model. Name a version: `registry list {ref.name}` shows them.", "whole-model"
        )
    return ref


def _purged(connection: Connection, ref: Ref) -> versions.VersionRow | None:
    """A yanked version that gc has freed. Its yank still keeps its files out, so it can still be undone."""
    model = versions.find_model(connection, ref.name)
    if model and not versions.find(connection, ref, trash=True):
        for yanked in yanks.of_model(connection, model.id):
            if yanked.version == ref.number:
                return versions.VersionRow(0, model.id, model.name, yanked.version, yanked.digest, None, yanked.reason)
    return None


def _result(connection: Connection, version: versions.VersionRow, changed: bool) -> Yanked:
    rows, latest = schema.versions.c, versions.find(connection, Ref(version.name))
    aliases = versions.aliases_of(connection, [version.id])[version.id]
    protected = [alias for alias in versions.protected_aliases(connection, version.name) if alias in aliases]
    same_files = select(rows.number).where(
        rows.model_id == version.model_id, rows.digest == version.digest, rows.id != version.id, versions.GOOD
    )
    return Yanked(
        name=version.name,
        version=version.number,
        yanked=version.yanked,
        changed=changed,
        latest=latest.number if latest else None,
        aliases=aliases,
        protected=protected,
        same_files=sorted(connection.scalars(same_files)),
        can_roll_back=[alias for alias in aliases if _can_roll_back(connection, version.name, alias)],
    )


def _can_roll_back(connection: Connection, name: str, alias: str) -> bool:
    earlier = log_queries.fallbacks(log_queries.trail(connection, name, alias))
    target = versions.find(connection, Ref(name, earlier[0])) if earlier else None
    return bool(target and not target.yanked)
