"""Reading the log."""

from registry.index import log_queries, versions
from registry.protocol.requests import LookBack, ReadLog
from registry.records.log import AliasesThen, LogPage
from registry.records.refs import Ref, model_name, parse_ref
from registry.service.context import Site


def read_log(site: Site, request: ReadLog) -> LogPage:
    ref = parse_ref(request.ref) if request.ref else None
    with site.database.read() as connection:
        if ref and (ref.digest or not versions.find_model(connection, ref.name)):  # a deleted model keeps its log
            ref = Ref(ref.name, versions.resolve(connection, ref).number)
        return log_queries.page(connection, ref, request.limit, request.cursor, tokens=site.caller.has("admin"))


def look_back(site: Site, request: LookBack) -> AliasesThen:
    name = model_name(request.name)
    with site.database.read() as connection:
        model = versions.find_model(connection, name) or versions.resolve(connection, Ref(name))
        return AliasesThen(model.name, request.at, log_queries.aliases_at(connection, name, request.at))
