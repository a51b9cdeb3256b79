"""Handlers for search, op counts, facets and autocompletion. They read only the index."""

from registry.index.search import facet_counts, op_counts, results
from registry.index.search.compiler import compile_query
from registry.index.search.filters import FILTERS
from registry.index.search.hints import advise
from registry.protocol.requests import CountFacets, CountOps, GetVocabulary, LocatePage, Search
from registry.records.errors import BadInput
from registry.records.pages import Facets, PagePosition, Vocabulary
from registry.records.text import storable
from registry.records.versions import Hits, OpUses
from registry.service.context import Context

_VALUES_PER_KEY = 1000


def search(context: Context, request: Search) -> Hits:
    with context.database.read() as connection:
        query = compile_query(connection, request.q, all_versions=request.all_versions)
        hits = results.search(connection, query, request.sort, request.limit, request.cursor)
        hits.outdated = results.count_outdated(connection, query)
        hits.hints, hits.suggestion = advise(connection, request.q, query, hits.total)
        return hits


def locate_page(context: Context, request: LocatePage) -> PagePosition:
    with context.database.read() as connection:
        query = compile_query(connection, request.q, all_versions=request.all_versions)
        return results.locate(connection, query, request.sort, request.limit, request.cursor)


def count_ops(context: Context, request: CountOps) -> OpUses:
    with context.database.read() as connection:
        query = compile_query(connection, request.q, all_versions=request.all_versions)
        if request.unsupported_by:
            uses = op_counts.count_unsupported(connection, query, request.unsupported_by)
        else:
            uses = op_counts.count_ops(connection, query)
        uses.hints, uses.suggestion = advise(connection, request.q, query, uses.total)
        return uses


def count_facets(context: Context, request: CountFacets) -> Facets:
    with context.database.read() as connection:
        query = compile_query(connection, request.q, all_versions=request.all_versions)
        return Facets(facet_counts.count(connection, query), facet_counts.metric_keys(connection, query.where))


def vocabulary(context: Context, request: GetVocabulary) -> Vocabulary:
    if request.key and request.key not in FILTERS:
        raise BadInput(f"'{storable(request.key, 40)}' is not a search key. The keys are {', '.join(FILTERS)}.")
    with context.database.read() as connection:
        values = {
            key: search_filter.values(connection, storable(request.containing), _VALUES_PER_KEY + 1)
            for key, search_filter in FILTERS.items()
            if search_filter.values and request.key in ("", key)
        }
    return Vocabulary(
        keys={key: search_filter.meaning for key, search_filter in FILTERS.items()},
        values={key: known[:_VALUES_PER_KEY] for key, known in values.items()},
        examples={key: search_filter.example for key, search_filter in FILTERS.items()},
        incomplete=[key for key, known in values.items() if len(known) > _VALUES_PER_KEY],
    )
