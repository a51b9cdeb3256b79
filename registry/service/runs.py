"""Keeps the result of a run with its version. The registry itself never runs a model."""

from msgspec.structs import asdict

from registry.index import versions
from registry.protocol.requests import RecordRun
from registry.records.errors import Conflict
from registry.records.recorded_run import RecordedRun, check_graphs, storable_run
from registry.service.context import Context


def record(context: Context, request: RecordRun) -> RecordedRun:
    with context.transaction() as transaction:
        version = versions.resolve(transaction.connection, request.ref)
        context.caller.require_write(version.name)
        if version.digest != request.digest:
            raise Conflict(f"{version} has other files than those that were run. Run it again.", "other-files")
        run = storable_run(request.run, str(version))
        check_graphs(run, versions.graph_paths(transaction.connection, version))
        transaction.record("run", model=version.name, version=version.number, digest=version.digest, run=run)
    (entry,) = transaction.entries
    return RecordedRun(**asdict(run), recorded_at=entry.at, recorded_by=entry.actor)
