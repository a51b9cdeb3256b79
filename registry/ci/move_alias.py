"""`registry alias set`: moves an alias, through the gates if there are any, and returns both versions' metrics."""

from collections.abc import Sequence

from msgspec.structs import astuple

from registry.protocol.requests import Backend, SetAlias, Show
from registry.records.ci import Promoted
from registry.records.errors import RegistryError
from registry.records.graph import Notice


def move_alias(
    backend: Backend, request: SetAlias, fail_on: Sequence[str], targets: Sequence[str], require: Sequence[str]
) -> Promoted:
    if fail_on or targets or require:
        from registry.ci.promote import promote

        return promote(backend, request, fail_on, targets, require)
    moved = Promoted(*astuple(backend.call(request)))
    try:
        moved.metrics = backend.call(Show(f"{moved.name}:{moved.version}")).metrics
        if moved.previous:
            moved.previous_metrics = backend.call(Show(f"{moved.name}:{moved.previous}")).metrics
    except RegistryError as error:  # the alias has moved, so this must not look like a failure
        moved.warnings.append(Notice(error.code, f"The metrics could not be read. {error.message}"))
    return moved
