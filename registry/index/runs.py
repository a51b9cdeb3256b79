"""Reads the runs that were recorded with a version. The log is their only table."""

import hashlib
from collections import defaultdict

import msgspec
from msgspec.structs import asdict, replace
from sqlalchemy import Connection, bindparam, func, select

from registry.index.schema import log
from registry.records.log import Entry
from registry.records.recorded_run import RecordedRun
from registry.records.run import Run
from registry.records.text import fold

_MOST_SHOWN = 20
# By time and not by number, since a copy may append an older run.
_NEWEST_FIRST = log.c.at.desc(), log.c.seq.desc()
_RANKED = (
    select(
        log.c.seq,
        func.row_number().over(partition_by=log.c.alias, order_by=_NEWEST_FIRST).label("rank"),
        func.count().over().label("total"),
    )
    .where(log.c.model_folded == bindparam("name"), log.c.version == bindparam("number"), log.c.action == "run")
    .subquery()
)
_LATEST = (
    select(log.c.entry, _RANKED.c.total)
    .join_from(_RANKED, log, log.c.seq == _RANKED.c.seq)
    .where(_RANKED.c.rank == 1)
    .order_by(*_NEWEST_FIRST)
    .limit(_MOST_SHOWN)
)


def series_key(run: Run) -> str:
    """The same for runs that replace each other. It has a colon, so that it never equals an alias."""
    identity = [run.runtime, run.provider, run.machine, sorted(graph.path for graph in run.graphs)]
    return f"run:{hashlib.sha256(msgspec.json.encode(identity)).hexdigest()[:32]}"


def latest(connection: Connection, name: str, number: int, digest: str) -> tuple[list[RecordedRun], int]:
    """The latest run for each runtime, provider and machine, newest first, and how many older runs there are.

    A run of some graphs of a bundle replaces the earlier results of those graphs only.
    """
    rows = connection.execute(_LATEST, {"name": fold(name), "number": number}).all()
    runs, covered = [], defaultdict[tuple[str, str, str], set[str]](set)
    for row in rows:
        entry = msgspec.json.decode(row.entry, type=Entry)
        assert entry.run
        paths = covered[entry.run.runtime, entry.run.provider, entry.run.machine]
        graphs = [graph for graph in entry.run.graphs if graph.path not in paths]
        if graphs and entry.digest == digest:  # a copied run may have arrived before the version's files
            fields = asdict(replace(entry.run, graphs=graphs))
            runs.append(RecordedRun(**fields, recorded_at=entry.at, recorded_by=entry.actor))
            paths.update(graph.path for graph in graphs)
    return runs, rows[0].total - len(runs) if rows else 0
