"""Rebuilds the index's graph metadata from the stored files."""

from functools import partial

from registry.index import graph_write, schema, versions
from registry.protocol.requests import Reindex
from registry.reader.analyse import analyse_stored
from registry.records.errors import RegistryError, Unavailable
from registry.records.graph import INDEXER, Notice
from registry.records.versions import Reindexed
from registry.service.context import Context
from registry.service.read_chunks import read_chunks


def reindex(context: Context, request: Reindex) -> Reindexed:
    with context.database.read() as connection:
        if request.ref:
            rows = [versions.resolve(connection, request.ref)]
        else:
            query = versions.VERSION_ROWS
            if request.outdated:
                query = query.where(schema.versions.c.indexer < INDEXER)
            rows = [versions.VersionRow(*row) for row in connection.execute(query.order_by(schema.versions.c.id))]
    report = Reindexed(0, [])
    for version in rows:
        try:
            with context.database.read() as connection:
                manifest = versions.manifest(connection, version)
            graphs = analyse_stored(manifest.files, partial(read_chunks, context))
        except Unavailable:
            raise
        except RegistryError as error:
            report.failed.append(Notice(error.code, f"{version}: {error}"))
            continue
        with context.database.write() as connection:
            graph_write.replace_graph_metadata(connection, version.id, graphs)
        report.reindexed += 1
    return report
