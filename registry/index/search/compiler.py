"""Turns a query into a condition on `versions`."""

import re
from typing import Any, NamedTuple

from sqlalchemy import Connection, Select, select, true

from registry.index.schema import versions
from registry.index.search.conditions import (
    Among,
    Condition,
    all_of,
    any_of,
    is_about_architectures,
    listed,
    negated,
    on_architectures,
)
from registry.index.search.filters import FILTERS, KEY_SYNONYMS, QueryContext, UnknownChoice, word
from registry.index.search.known_values import live_architecture
from registry.index.search.parser import And, Node, Not, Term, parse, query_error, quoted, terms
from registry.index.search.values import Clause, closest
from registry.index.versions import LIVE, find_model
from registry.records.errors import BadInput
from registry.records.text import fold

_OF_EVERY_VERSION = {key for key, search_filter in FILTERS.items() if search_filter.every_version}
_ANY_UNINDEXED = select(versions.c.id).where(versions.c.architecture_id.is_(None), LIVE).limit(1)


class Compiled(NamedTuple):
    where: Clause
    all_versions: bool
    context: QueryContext
    whole_architectures: Clause | None = None
    """A condition on `architectures`, if the matches are exactly all the live versions of those."""
    version_ids: Select[Any] | None = None
    """Ids from another table, if the matches are exactly the live versions among them."""
    condition: Condition | None = None
    """What `where` was made from, if `probed` would find the same versions."""


def compile_query(connection: Connection, query: str, *, all_versions: bool) -> Compiled:
    tree = parse(query)
    all_versions = all_versions or any(term.key in _OF_EVERY_VERSION for term in terms(tree)) or _asks_for_yanked(tree)
    context = QueryContext(connection, LIVE if all_versions else versions.c.in_use)
    matching = _compile(tree, query, context)
    condition = all_of(context.scope, matching)
    compiled = Compiled(listed(condition), all_versions, context)
    if connection.scalar(_ANY_UNINDEXED) is not None:  # as after `recover`, until `reindex` has read them
        return compiled
    compiled = compiled._replace(condition=condition)
    if not all_versions:
        return compiled
    if tree == And(()):
        return compiled._replace(whole_architectures=true())
    if is_about_architectures(matching):
        return compiled._replace(whole_architectures=on_architectures(matching))
    if isinstance(matching, Among) and matching.column is versions.c.id:
        return compiled._replace(version_ids=matching.ids)
    return compiled


def matches_any(connection: Connection, key: str, value: str) -> bool:
    """Whether any version outside the trash matches the term."""
    try:
        part = FILTERS[key].build(QueryContext(connection), value)
    except ValueError:
        return False
    if isinstance(part, Among) and is_about_architectures(part):  # this stops at the first, where IN lists them all
        probe = part.ids.where(live_architecture(part.ids.selected_columns[0]))
    else:
        probe = select(versions.c.id).where(LIVE, listed(part))
    return connection.scalar(probe.limit(1)) is not None


def _asks_for_yanked(node: Node, negated: bool = False) -> bool:
    """Few yanked versions are in use, so `has:yanked` searches them all. `-has:yanked` only narrows a search."""
    if isinstance(node, Term):
        return not negated and node.key == "has" and "yanked" in fold(node.value).split("|")
    if isinstance(node, Not):
        return _asks_for_yanked(node.part, not negated)
    return any(_asks_for_yanked(part, negated) for part in node.parts)


def _compile(node: Node, query: str, context: QueryContext) -> Condition:
    if isinstance(node, Term):
        return _compile_term(node, query, context)
    if isinstance(node, Not):
        return negated(_compile(node.part, query, context))
    return (all_of if isinstance(node, And) else any_of)(*(_compile(part, query, context) for part in node.parts))


def _compile_term(term: Term, query: str, context: QueryContext) -> Condition:
    if term.key is None:
        return word(context, term.value)
    if term.key not in FILTERS:
        raise _unknown_key(context.connection, query, term, term.key)
    search_filter = FILTERS[term.key]
    if not term.value:
        rest = query[term.end :].lstrip()  # `op: Conv`
        corrected = query[: term.end] + rest if re.match(r"[^\s():]+(\s|\)|$)", rest) else None
        message = f"{term.key}: needs a value, as in {search_filter.example}."
        raise query_error(query, term.start, term.end, message, corrected)
    try:
        return search_filter.build(context, term.value)
    except UnknownChoice as error:
        choices = [error.meant if fold(choice) == error.choice else choice for choice in term.value.split("|")]
        corrected = f"{query[: term.start]}{term.key}:{quoted('|'.join(choices))}{query[term.end :]}"
        raise query_error(query, term.start, term.end, str(error), corrected if error.meant else None) from None
    except ValueError as error:
        raise query_error(query, term.start, term.end, str(error)) from None


def _unknown_key(connection: Connection, query: str, term: Term, key: str) -> BadInput:
    nearest = key if key in KEY_SYNONYMS else closest(key, [*FILTERS, *KEY_SYNONYMS]) or ""
    meant, end = KEY_SYNONYMS.get(nearest, nearest), term.start + len(key)
    advice = f" Did you mean {meant}?" if meant else ""
    if term.value and (find_model(connection, key) or (term.value.isdigit() and not advice)):
        advice += f" {reference_advice(key, term.value)}"
    advice = advice or f" The keys are {', '.join(FILTERS)}; put other text in quotes."
    corrected = query[: term.start] + meant + query[end:] if meant else None
    return query_error(query, term.start, end, f"'{key}' is not a search key.{advice}", corrected)


def reference_advice(name: str, version: str) -> str:
    return f"For that version, run `registry show {name}:{version}`. To search for the model, write name:{name}."
