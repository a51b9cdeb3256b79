"""Checks a file that is in no registry against runtimes."""

from collections.abc import Iterable
from pathlib import Path

from registry.compat.check import GraphRequirements, check
from registry.compat.requirements import requirements_of
from registry.compat.targets import builtin
from registry.protocol.requests import Backend, GetTarget
from registry.reader.fileset import gather
from registry.records.targets import Check, Target
from registry.records.text import fold


def check_file(backend: Backend, path: Path, targets: Iterable[str]) -> Check:
    """Reads no weights."""
    wanted = targets_named(backend, targets)
    return check(
        str(path),
        [GraphRequirements(model.path, requirements_of(model.proto)) for model in gather(path).models],
        wanted,
    )


def targets_named(backend: Backend, names: Iterable[str]) -> list[Target]:
    """A shipped target needs no registry."""
    return [
        builtin.target(full) if (full := builtin.full_name(fold(name))) else backend.call(GetTarget(name))
        for name in names
    ]
