"""Turns a query into a condition on `versions`."""

import re
from typing import NamedTuple

from sqlalchemy import Connection, and_, not_, or_, select, true

from registry.index.schema import architectures, versions
from registry.index.search.filters import FILTERS, Architectures, QueryContext, word
from registry.index.search.parser import And, Node, Not, Term, parse, query_error, terms
from registry.index.search.values import Clause
from registry.index.versions import LIVE, find_model
from registry.records.text import fold, suggestion

_MLFLOW_TERM = re.compile(
    r"""(?<![^\s(])(metric|tag)s?\.`?([\w./-]+)`?\s*([<>]=?|=)\s*['"]?([^\s'"()]+)""", re.IGNORECASE
)


class Compiled(NamedTuple):
    where: Clause
    all_versions: bool
    context: QueryContext


def compile_query(connection: Connection, query: str, *, all_versions: bool) -> Compiled:
    tree, context = parse(query), QueryContext(connection)
    for kind, key, sign, value in _MLFLOW_TERM.findall(query):  # they are read as bare words, and find nothing
        context.hints.append(f"Did you mean {kind.lower()}:{key}{sign}{value}?")
    matching = _on_versions(_compile(tree, query, context))
    all_versions = all_versions or any(term.key and FILTERS[term.key].every_version for term in terms(tree))
    all_versions = all_versions or _asks_for_yanked(tree)
    return Compiled(and_(LIVE if all_versions else versions.c.in_use, matching), all_versions, context)


def _asks_for_yanked(node: Node, negated: bool = False) -> bool:
    """Few yanked versions are in use, so `has:yanked` searches them all. `-has:yanked` only narrows a search."""
    if isinstance(node, Term):
        return not negated and node.key == "has" and "yanked" in fold(node.value).split("|")
    if isinstance(node, Not):
        return _asks_for_yanked(node.part, not negated)
    return any(_asks_for_yanked(part, negated) for part in node.parts)


class _Combined(NamedTuple):
    """A condition on `architectures`. With a subquery for each level, SQLite's parser would run out of stack."""

    where: Clause


_Part = Clause | Architectures | _Combined


def _on_versions(part: _Part) -> Clause:
    if isinstance(part, _Combined):
        part = Architectures(select(architectures.c.id).where(part.where).correlate(None))
    return versions.c.architecture_id.in_(part.ids) if isinstance(part, Architectures) else part


def _on_architectures(part: Architectures | _Combined) -> Clause:
    return part.where if isinstance(part, _Combined) else architectures.c.id.in_(part.ids)


def _compile(node: Node, query: str, context: QueryContext) -> _Part:
    """Terms about architectures are combined on that table first, since it has far fewer rows than `versions`."""
    if isinstance(node, Term):
        return _compile_term(node, query, context)
    if isinstance(node, Not):
        part = _compile(node.part, query, context)
        return _Combined(not_(_on_architectures(part))) if isinstance(part, Architectures | _Combined) else not_(part)
    join = and_ if isinstance(node, And) else or_
    parts = [_compile(part, query, context) for part in node.parts]
    architecture_parts = [part for part in parts if isinstance(part, Architectures | _Combined)]
    version_parts = [part for part in parts if not isinstance(part, Architectures | _Combined)]
    if len(architecture_parts) > 1:
        architecture_parts = [_Combined(join(*map(_on_architectures, architecture_parts)))]
    if not version_parts:
        return architecture_parts[0] if architecture_parts else true()
    return join(*map(_on_versions, architecture_parts), *version_parts)


def _compile_term(term: Term, query: str, context: QueryContext) -> Clause | Architectures:
    if term.key is None:
        name, colon, version = term.value.partition(":")  # `nlp/bert:3`, since a key has no slash
        if colon and version and find_model(context.connection, name):
            context.hints.append(_reference_advice(name, version))
        return word(context, term.value)
    if term.key not in FILTERS:
        advice = suggestion(term.key, FILTERS)
        if term.value and (find_model(context.connection, term.key) or (term.value.isdigit() and not advice)):
            advice += f" {_reference_advice(term.key, term.value)}"
        advice = advice or f" The keys are {', '.join(FILTERS)}; put other text in quotes."
        raise query_error(query, term.start, term.start + len(term.key), f"'{term.key}' is not a search key.{advice}")
    try:
        if not term.value:
            raise ValueError(f"{term.key}: needs a value, as in {FILTERS[term.key].example}.")
        return FILTERS[term.key].build(context, term.value)
    except ValueError as error:
        raise query_error(query, term.start, term.end, str(error)) from None


def _reference_advice(name: str, version: str) -> str:
    return f"For that version, run `registry show {name}:{version}`. To search for the model, write name:{name}."
