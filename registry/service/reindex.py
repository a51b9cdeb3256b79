"""Working out facts again from the stored bytes."""

from functools import partial

from registry.index import graph_write, schema, versions
from registry.protocol.requests import Reindex
from registry.reader.analyse import examine
from registry.records.errors import RegistryError, Unavailable
from registry.records.graph import INDEXER, Notice
from registry.records.versions import Reindexed
from registry.service.context import Site
from registry.service.read_chunks import read_chunks


def reindex(site: Site, request: Reindex) -> Reindexed:
    with site.database.read() as connection:
        if request.ref:
            wanted = [versions.resolve(connection, request.ref)]
        else:
            query = versions.FOUND.where(schema.versions.c.indexer < INDEXER) if request.outdated else versions.FOUND
            wanted = [versions.Found(*row) for row in connection.execute(query.order_by(schema.versions.c.id))]
    report = Reindexed(0, [])
    for found in wanted:
        try:
            with site.database.read() as connection:
                manifest = versions.manifest(connection, found)
            graphs = examine(manifest.files, partial(read_chunks, site))
        except Unavailable:
            raise
        except RegistryError as error:
            report.failed.append(Notice(error.code, f"{found}: {error}"))
            continue
        with site.database.write() as connection:
            graph_write.replace_facts(connection, found.id, graphs)
        report.reindexed += 1
    return report
