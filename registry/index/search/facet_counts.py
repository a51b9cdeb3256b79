"""Counts, for the versions that match a query, how many have each op, opset, producer and so on.

Summing the packed values in NumPy is several times quicker than joining some thirty rows for each architecture.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable

from sqlalchemy import Connection, func, select

from registry.index.facets import known_values
from registry.index.schema import architectures, versions, warnings
from registry.index.search import results
from registry.index.search.compiler import compile_query
from registry.index.search.parser import quoted
from registry.index.search.values import Clause
from registry.records.errors import BadInput, TooLarge
from registry.records.graph import DEFAULT_DOMAIN
from registry.records.pages import FACETS
from registry.records.text import fold


def _as_searched(found: dict[str, dict[str, int]], known: Iterable[tuple[str, str]]) -> dict[str, dict[str, int]]:
    """Each value such that a search for it finds that many. One that a query cannot name is left out."""
    # `op:Gelu` is that of any domain, so the standard one is named in full once there is another.
    shared = {fold(value.rpartition(".")[2]) for key, value in known if key == "op" and "." in value}
    ops = {
        f"{DEFAULT_DOMAIN}.{op}" if fold(op) in shared else op: number
        for op, number in found["op"].items()
        if not re.search("[<>=@*]", op)
    }
    # Optimisers import many domains that they do not use.
    used = {"", *(domain for domain in found["domain"] if domain[0].isalpha() and not re.search("[<>=*]", domain))}
    opsets = {opset: number for opset, number in found["opset"].items() if opset.rpartition("=")[0] in used}
    return {"op": ops, "opset": opsets}


def _overlapping(found: dict[str, dict[str, int]], known: Collection[tuple[str, str]]) -> list[tuple[str, str]]:
    """The values whose search may also find another value's versions. A sum would count some of those twice."""
    answers = Counter((key, name) for key, value in known for name in _found_by(key, fold(value)))
    return [
        (key, value)
        for key, counts in found.items()
        for value in counts
        # A producer is searched with its version after a space, so `tool 2` also finds version 2 of `tool`.
        if answers[key, fold(value)] > 1 or "*" in value or (key == "producer" and _may_hold_version(value, answers))
    ]


def _may_hold_version(producer: str, answers: Counter[tuple[str, str]]) -> bool:
    return producer != producer.strip() or answers["producer", fold(producer).partition(" ")[0]] > 1


def _found_by(key: str, value: str) -> set[str]:
    """What a search may say to find this value."""
    if key == "op":
        parts = value.split(".")
        return {f"{DEFAULT_DOMAIN}.{value}", *(".".join(parts[start:]) for start in range(len(parts)))}
    if key == "producer":  # `producer:pytorch` also finds "pytorch lightning"
        name = value.strip()
        return {name, *(name[: space.start()] for space in re.finditer(" ", name))}
    return {value}


def _searched(connection: Connection, where: Clause, key: str, value: str) -> int:
    try:
        having = compile_query(connection, f"{key}:{quoted(value)}", all_versions=True).where
    except (BadInput, TooLarge):  # no query can name it
        return 0
    return results.count(connection, where & having)


def count(connection: Connection, where: Clause) -> dict[str, dict[str, int]]:
    import numpy as np

    matched = (
        select(versions.c.architecture_id, func.count().label("versions"))
        .where(where)
        .group_by(versions.c.architecture_id)
        .subquery()
    )
    rows = connection.execute(
        select(architectures.c.facets, matched.c.versions).join_from(
            matched, architectures, architectures.c.id == matched.c.architecture_id
        )
    ).all()
    weights = np.repeat(np.array([row[1] for row in rows]), np.array([len(row[0]) // 4 for row in rows], np.int64))
    totals = np.bincount(np.frombuffer(b"".join(row[0] for row in rows), "<u4"), weights)
    found: dict[str, dict[str, int]] = {key: {} for key in FACETS}
    known = known_values(connection)
    for index, (key, value) in known.items():
        if index < len(totals) and totals[index]:
            found[key][value] = int(totals[index])
    found |= _as_searched(found, known.values())
    for key, value in _overlapping(found, known.values()):
        found[key][value] = _searched(connection, where, key, value)
        if not found[key][value]:
            del found[key][value]
    for trait, conditions in (("warnings", []), ("nan", [warnings.c.code == "nan"])):
        warned = select(warnings.c.version_id).where(*conditions)
        if connection.scalar(warned.limit(1)) and (
            number := connection.scalar(
                select(func.count()).select_from(versions).where(where, versions.c.id.in_(warned))
            )
        ):
            found["has"][trait] = number
    return {key: dict(sorted(counts.items(), key=lambda item: (-item[1], item[0]))) for key, counts in found.items()}
