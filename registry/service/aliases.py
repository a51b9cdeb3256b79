"""Aliases: names for versions that can be moved, rolled back and protected."""

from typing import Literal

from sqlalchemy import Connection

from registry.index import log_queries, versions
from registry.protocol.requests import ListAliases, Protect, RemoveAlias, RollBack, SetAlias
from registry.records.errors import Conflict, Forbidden, NotFound
from registry.records.push import checked_message
from registry.records.refs import Ref, alias_name, check_alias_target, model_name
from registry.records.tokens import Caller
from registry.records.versions import Alias, Aliases
from registry.records.yanks import refuse_alias, yanked_text
from registry.service.context import Context, Transaction


def list_aliases(context: Context, request: ListAliases) -> Aliases:
    with context.database.read() as connection:
        model_id = versions.resolve_model(connection, request.name).model_id if request.name else None
        return Aliases(versions.listed_aliases(connection, model_id))


def set_alias(context: Context, request: SetAlias) -> Alias:
    alias = alias_name(request.alias)
    with context.transaction() as transaction:
        version = versions.resolve(transaction.connection, request.ref)
        _check_expected(transaction.connection, version.name, alias, request.expect)
        return move_alias(transaction, version.name, alias, version.number, message=request.message)


def remove_alias(context: Context, request: RemoveAlias) -> Alias:
    alias = alias_name(request.alias)
    with context.transaction() as transaction:
        version = versions.resolve(transaction.connection, Ref(model_name(request.name), alias=alias))
        return move_alias(transaction, version.name, alias, None)


def roll_back(context: Context, request: RollBack) -> Alias:
    alias = alias_name(request.alias)
    with context.transaction() as transaction:
        name = versions.resolve_model(transaction.connection, request.name).name
        _check_expected(transaction.connection, name, alias, request.expect)
        if not (steps := log_queries.trail(transaction.connection, name, alias)):
            raise NotFound(f"{name} has never had an alias {alias}.", "no-such-alias")
        earlier = log_queries.fallbacks(steps)
        number = rollback_target(name, alias, earlier, versions.stored(transaction.connection, name, earlier))
        return move_alias(transaction, name, alias, number, "rollback", request.message)


def rollback_target(name: str, alias: str, earlier: list[int], stored: dict[int, versions.Stored]) -> int:
    """The first of the alias's `earlier` versions. Raises NotFound or Conflict to say why it cannot go back to that."""
    if not earlier:
        raise Conflict(f"{name}:{alias} has no earlier version to go back to.", "no-history")
    ref, before = Ref(name, earlier[0]), f"{name}:{alias} was version {earlier[0]} before, and"
    advice = _fallback_advice(name, alias, earlier[1:], stored)
    if not (target := stored.get(earlier[0])):
        raise NotFound(f"{before} gc has freed that. {advice}", "no-such-version")
    if target.yanked:
        raise Conflict(f"{before} {yanked_text(ref, target.yanked)} {advice}", "yanked")
    if not target.is_live:
        raise NotFound(f"{before} {versions.trashed_text(ref)}", "no-such-version")
    return earlier[0]


def _fallback_advice(name: str, alias: str, numbers: list[int], stored: dict[int, versions.Stored]) -> str:
    """Suggest the next version to go back to. Skipping to it unasked would serve an older model than expected."""
    for number in numbers:
        if (version := stored.get(number)) and not version.yanked:
            ref = Ref(name, number)
            restore = "" if version.is_live else f"`registry restore {ref}` and "
            return f"To go back to version {number}, run {restore}`registry alias set {ref} {alias}`."
    return f"No other version that it named is left. Pick one from `registry list {name}`, for `registry alias set`."


def protect(context: Context, request: Protect) -> Alias:
    alias = alias_name(request.alias)
    with context.transaction() as transaction:
        name = versions.resolve_model(transaction.connection, request.name).name
        if (alias in versions.protected_aliases(transaction.connection, name)) != request.protected:
            transaction.record("protect" if request.protected else "unprotect", model=name, alias=alias)
        current = _current_number(transaction.connection, name, alias)
        return Alias(name, alias, current, current, request.protected)


def require_movable(connection: Connection, caller: Caller, name: str, alias: str) -> bool:
    """Raise Forbidden unless the caller may move the alias. Returns True if the alias is protected."""
    caller.require_write(name)
    protected = alias in versions.protected_aliases(connection, name)
    if protected and not caller.has("admin"):
        raise Forbidden(f"{name}:{alias} is protected: only an admin moves it.")
    return protected


def move_alias(
    transaction: Transaction,
    name: str,
    alias: str,
    number: int | None,
    action: Literal["alias", "rollback"] = "alias",
    message: str = "",
) -> Alias:
    protected = require_movable(transaction.connection, transaction.caller, name, alias)
    if number is not None:
        check_alias_target(alias, name, number)
    if number and (version := versions.find(transaction.connection, Ref(name, number))):
        refuse_alias(version, version.yanked, alias)
    previous, message = _current_number(transaction.connection, name, alias), checked_message(message)
    if previous != number:
        transaction.record(action, model=name, alias=alias, version=number, previous=previous, message=message)
    return Alias(name, alias, number, previous, protected)


def _check_expected(connection: Connection, name: str, alias: str, expect: int | None) -> None:
    if expect is not None and expect != (current := _current_number(connection, name, alias) or 0):
        now, expected = (f"version {number}" if number else "not set" for number in (current, expect))
        raise Conflict(f"{name}:{alias} is {now}, where {expected} was expected. It was not moved.", "alias-moved")


def _current_number(connection: Connection, name: str, alias: str) -> int | None:
    version = versions.find(connection, Ref(name, alias=alias))
    return version.number if version else None
