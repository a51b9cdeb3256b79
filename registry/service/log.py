"""Handlers that read the log."""

from registry.index import log_queries, versions
from registry.protocol.requests import GetAliasesAt, ReadLog
from registry.records.log import AliasesThen, LogPage
from registry.records.refs import Ref, model_name, parse_ref
from registry.service.context import Context


def read_log(context: Context, request: ReadLog) -> LogPage:
    ref = parse_ref(request.ref) if request.ref else None
    with context.database.read() as connection:
        if ref and (ref.digest or not versions.find_model(connection, ref.name)):  # a deleted model keeps its log
            ref = Ref(ref.name, versions.resolve(connection, ref).number)
        return log_queries.page(
            connection, ref, request.limit, request.cursor, request.after, admin=context.caller.has("admin")
        )


def aliases_at(context: Context, request: GetAliasesAt) -> AliasesThen:
    name = model_name(request.name)
    with context.database.read() as connection:
        model = versions.find_model(connection, name) or versions.resolve(connection, Ref(name))
        return AliasesThen(model.name, request.at, log_queries.aliases_at(connection, name, request.at))
