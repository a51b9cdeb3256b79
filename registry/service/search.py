"""Handlers for search, op counts, facets and autocompletion. They read only the index."""

from collections import defaultdict

from sqlalchemy import select

from registry.compat.targets import builtin
from registry.index import facets, schema, targets
from registry.index.search import facet_counts, op_counts, results
from registry.index.search.compiler import compile_query
from registry.index.search.filters import FILTERS, TRAITS
from registry.protocol.requests import CountFacets, CountOps, GetVocabulary, Search
from registry.records.pages import Facets, Vocabulary
from registry.records.versions import Hits, OpUses
from registry.service.context import Context


def search(context: Context, request: Search) -> Hits:
    with context.database.read() as connection:
        query = compile_query(connection, request.q, all_versions=request.all_versions)
        hits = results.search(connection, query, request.sort, request.limit, request.cursor)
        hits.outdated = results.count_outdated(connection, query)
        return hits


def count_ops(context: Context, request: CountOps) -> OpUses:
    with context.database.read() as connection:
        query = compile_query(connection, request.q, all_versions=request.all_versions)
        if request.unsupported_by:
            return op_counts.count_unsupported(connection, query, request.unsupported_by)
        return op_counts.count_ops(connection, query)


def count_facets(context: Context, request: CountFacets) -> Facets:
    with context.database.read() as connection:
        return Facets(
            facet_counts.count(
                connection, compile_query(connection, request.q, all_versions=request.all_versions).where
            )
        )


def vocabulary(context: Context, _: GetVocabulary) -> Vocabulary:
    values = defaultdict(list)
    with context.database.read() as connection:
        for key, value in sorted(facets.known_values(connection).values()):
            values[key].append(value)
        values["runs-on"] = values["fails-on"] = [
            *(target.name for target in targets.added(connection)),
            *builtin.all_names()[::-1],
        ]
        values["alias"] = sorted(connection.scalars(select(schema.aliases.c.name).distinct().limit(200)))
    meanings = {key: search_filter.meaning for key, search_filter in FILTERS.items()}
    return Vocabulary(meanings, {**values, "has": list(TRAITS)})
