"""Checks a file that is in no registry against runtimes."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from registry.compat import native
from registry.compat.check import GraphRequirements, check
from registry.compat.requirements import requirements_of_file
from registry.compat.targets import builtin
from registry.model.open_model import OpenModel
from registry.protocol.requests import Backend, GetTarget
from registry.reader.fileset import gather
from registry.records.targets import Check, Target
from registry.records.text import fold


def check_file(backend: Backend, path: Path, targets: Iterable[str]) -> Check:
    """Checks the file's graphs against the targets, without reading the weights."""
    native.start()
    resolved_targets = targets_named(backend, targets)
    return check_models(str(path), gather(path).models, resolved_targets)


def check_models(subject: str, models: Sequence[OpenModel], targets: Sequence[Target]) -> Check:
    graphs = [GraphRequirements(model.path, requirements_of_file(model), model.format) for model in models]
    return check(subject, graphs, targets, {model.path: model for model in models}.__getitem__)


def targets_named(backend: Backend, names: Iterable[str]) -> list[Target]:
    """Looks up targets by name. The registry is not asked for a built-in target."""
    return [
        builtin.target(full) if (full := builtin.full_name(fold(name))) else backend.call(GetTarget(name))
        for name in names
    ]
