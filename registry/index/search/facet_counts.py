"""Counts, for the versions that match a query, how many have each op, opset, producer and so on.

A facet's count must equal what a click on it finds. The sum is per exact value, but a search is looser: it ignores
case, reads `*` as a wildcard, takes an op with or without its domain, and takes a producer with or without its
version. So `producer:pytorch` also finds "pytorch lightning", and the sum for "pytorch" is too low. Adding the two
sums would count twice a bundle that has both. Such values are rare, so each is recounted by running its search.
Doing that for every value would be simpler, but would cost a query for each of hundreds of values on every page.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable

from sqlalchemy import Connection, func, select

from registry.index.facets import known_values
from registry.index.schema import architectures, metrics, versions, warnings
from registry.index.search import results
from registry.index.search.compiler import Compiled, compile_query
from registry.index.search.packed_sums import sum_packed
from registry.index.search.parser import quoted
from registry.index.search.values import Clause
from registry.records.errors import BadInput, TooLarge
from registry.records.graph import DEFAULT_DOMAIN
from registry.records.pages import FACETS
from registry.records.text import fold


def _searchable_ops_and_opsets(
    counts: dict[str, dict[str, int]], known: Iterable[tuple[str, str]]
) -> dict[str, dict[str, int]]:
    """The op and opset counts, keyed as a query must spell them. Values that a query cannot name are left out."""
    # `op:Gelu` matches any domain, so the standard op is named in full once another domain has an op of that name.
    shared = {fold(value.rpartition(".")[2]) for key, value in known if key == "op" and "." in value}
    ops = {
        f"{DEFAULT_DOMAIN}.{op}" if fold(op) in shared else op: number
        for op, number in counts["op"].items()
        if not re.search("[<>=@*]", op)
    }
    # Optimisers import many domains that they do not use.
    used = {"", *(domain for domain in counts["domain"] if domain[0].isalpha() and not re.search("[<>=*]", domain))}
    opsets = {opset: number for opset, number in counts["opset"].items() if opset.rpartition("=")[0] in used}
    return {"op": ops, "opset": opsets}


def _overlapping(counts: dict[str, dict[str, int]], known: Collection[tuple[str, str]]) -> list[tuple[str, str]]:
    """The (key, value) pairs whose search may also find another value's versions, so that their sums may be wrong."""
    values_matched = Counter((key, name) for key, value in known for name in search_terms(key, fold(value)))
    return [
        (key, value)
        for key, values in counts.items()
        for value in values
        # A producer is searched with its version after a space, so `tool 2` also finds version 2 of `tool`.
        if values_matched[key, fold(value)] > 1
        or "*" in value
        or (key == "producer" and _may_include_version(value, values_matched))
    ]


def _may_include_version(producer: str, values_matched: Counter[tuple[str, str]]) -> bool:
    return producer != producer.strip() or values_matched["producer", fold(producer).partition(" ")[0]] > 1


def search_terms(key: str, value: str) -> set[str]:
    """Every spelling in a search that matches this value."""
    if key == "op":
        parts = value.split(".")
        return {f"{DEFAULT_DOMAIN}.{value}", *(".".join(parts[start:]) for start in range(len(parts)))}
    if key == "producer":  # `producer:pytorch` also finds "pytorch lightning"
        name = value.strip()
        return {name, *(name[: space.start()] for space in re.finditer(" ", name))}
    return {value}


def _count_by_search(connection: Connection, where: Clause, key: str, value: str) -> int:
    try:
        having = compile_query(connection, f"{key}:{quoted(value)}", all_versions=True).where
    except (BadInput, TooLarge):  # no query can name it
        return 0
    return results.count(connection, where & having)


def metric_keys(connection: Connection, where: Clause) -> list[str]:
    """The metrics that any matching version has."""
    keys = select(metrics.c.key_folded).where(metrics.c.version_id.in_(select(versions.c.id).where(where)))
    return sorted(connection.scalars(keys.distinct())) if connection.scalar(select(metrics.c.key).limit(1)) else []


def count(connection: Connection, query: Compiled) -> dict[str, dict[str, int]]:
    where, known = query.where, known_values(connection)
    counts: dict[str, dict[str, int]] = {key: {} for key in FACETS}
    for index, having in sum_packed(connection, query, architectures.c.facets)[0].items():
        key, value = known[index]
        counts[key][value] = having
    counts |= _searchable_ops_and_opsets(counts, known.values())
    for key, value in _overlapping(counts, known.values()):
        counts[key][value] = _count_by_search(connection, where, key, value)
        if not counts[key][value]:
            del counts[key][value]
    for trait, conditions in (("warnings", []), ("nan", [warnings.c.code == "nan"])):
        warned = select(warnings.c.version_id).where(*conditions)
        if connection.scalar(warned.limit(1)) and (
            number := connection.scalar(
                select(func.count()).select_from(versions).where(where, versions.c.id.in_(warned))
            )
        ):
            counts["has"][trait] = number
    return {key: dict(sorted(values.items(), key=lambda item: (-item[1], item[0]))) for key, values in counts.items()}
