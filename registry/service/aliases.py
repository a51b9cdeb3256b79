"""Aliases: names for versions that can be moved."""

from registry.index import versions
from registry.records.names import Ref, alias_name, model_name
from registry.records.requests import RemoveAlias, SetAlias
from registry.records.versions import Alias
from registry.service.site import Change, Site


def set_alias(site: Site, request: SetAlias) -> Alias:
    alias = alias_name(request.alias)
    with site.change() as change:
        found = versions.resolve(change.connection, request.ref)
        return move_alias(change, found.name, alias, found.number)


def remove_alias(site: Site, request: RemoveAlias) -> Alias:
    alias = alias_name(request.alias)
    with site.change() as change:
        found = versions.resolve(change.connection, Ref(model_name(request.name), alias=alias))
        return move_alias(change, found.name, alias, None)


def move_alias(change: Change, name: str, alias: str, number: int | None) -> Alias:
    change.caller.require_write(name)
    current = versions.find(change.connection, Ref(name, alias=alias))
    previous = current.number if current else None
    if previous != number:
        change.record("alias", model=name, alias=alias, version=number, previous=previous)
    return Alias(name, alias, number, previous)
