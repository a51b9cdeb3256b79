"""Checks `--dim` and `--inputs` against all the models of `registry ci`, and gives each the samples that fit it."""

import os
import posixpath
import shutil
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from registry.reader.discover import Candidate
from registry.reader.inspect import open_and_inspect
from registry.records.errors import BadInput, RegistryError
from registry.records.graph import Graph
from registry.records.run import RunSettings
from registry.run.run import check_dims
from registry.run.samples import SampleFiles, files_at, read_cases


def inputs_by_model(models: Sequence[Candidate], settings: RunSettings, scratch: Path) -> dict[str, str]:
    """Returns the path of the samples for each model that any fit. Raises for an axis or a sample that fits none.

    A model that only some of the samples fit gets a folder of those in `scratch`.
    """
    if not (settings.dims or settings.inputs):
        return {}
    graphs: dict[str, list[Graph]] = {}
    for model in models:
        with suppress(RegistryError, OSError):  # its own review reports that
            graphs[model.name] = open_and_inspect(model.path, requirements=False)[1].graphs
    all_read = len(graphs) == len(models)  # otherwise a misfit may be meant for the model that could not be read
    if all_read:
        check_dims([graph for of_model in graphs.values() for graph in of_model], settings.dims)
    if not settings.inputs:
        return {}
    files, fitting = files_at(Path(settings.inputs)), defaultdict[str, list[str]](list)
    for sample in _single_samples(files):
        faults = {name: _misfit(sample, of_model) for name, of_model in graphs.items()}
        if all_read and all(faults.values()):
            causes = {fault: f"{name}: {fault}" for name, fault in faults.items()}
            raise BadInput("\n".join(["A sample fits no model.", *causes.values()]), "bad-inputs")
        for name in (name for name, fault in faults.items() if not fault):
            fitting[name] += sample.paths
    return {
        name: settings.inputs if len(paths) == len(files.paths) else _copy(paths, settings.inputs, scratch / name)
        for name, paths in fitting.items()
    }


def _single_samples(files: SampleFiles) -> list[SampleFiles]:
    """A sample is an .npz file, or the .pb files of one folder."""
    groups = defaultdict(list)
    for path in files.paths:
        groups[posixpath.dirname(path) if path.endswith(".pb") else path].append(path)
    return [files._replace(paths=paths) for paths in groups.values()]


def _misfit(sample: SampleFiles, graphs: Sequence[Graph]) -> str | None:
    faults = []
    for graph in graphs:
        try:
            read_cases(sample, graph, [])
        except BadInput as error:
            faults.append(error.message)
        else:
            return None
    return " ".join(dict.fromkeys(faults))


def _copy(paths: Sequence[str], root: str, folder: Path) -> str:
    for path in paths:
        (copy := folder / os.path.relpath(path, root)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
    return str(folder)
