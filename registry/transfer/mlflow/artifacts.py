"""Picks the files of an MLflow version that make a version here, and downloads them."""

import tempfile
from pathlib import Path
from typing import NamedTuple

from registry.model.open_model import open_model
from registry.model.part_limits import Budget
from registry.reader.discover import is_model_file
from registry.reader.disk import DiskFile
from registry.reader.fileset import FileSet, gather
from registry.records.errors import BadModel, NotFound, RegistryError
from registry.records.graph import Notice
from registry.records.paths import normalised, path_problem
from registry.records.text import first_few
from registry.transfer.mlflow.address import without_credentials
from registry.transfer.mlflow.records import SourceFiles, SourceVersion
from registry.transfer.mlflow.source import Source

# These tell MLflow how to serve a model. They differ in every version, so each diff would list them.
_PACKAGING = {
    "MLmodel",
    "conda.yaml",
    "environment_variables.txt",
    "python_env.yaml",
    "registered_model_meta",
    "requirements.txt",
    "serving_input_example.json",
}


class LeftOut(RegistryError):
    """The version is sound, but is not one to import."""


class Selection(NamedTuple):
    files: SourceFiles
    graphs: list[str]
    others: list[str]
    left_out: list[Notice]


def select(source: Source, version: SourceVersion) -> Selection:
    if version.status != "READY":
        raise LeftOut(f"its status in MLflow is {version.status}", "not-ready")
    files = source.files(version)
    if not files.sizes:
        raise NotFound(f"MLflow has no files at {without_credentials(files.location)}.", "no-files")
    graphs = [path for path in files.sizes if is_model_file(Path(path)) and not path_problem(path)]
    if "MLmodel" not in files.sizes:  # a plain folder, such as all of a run's artifacts
        if not graphs:
            raise LeftOut(f"it has no ONNX file, only {first_few(sorted(files.sizes))}", "not-onnx")
        return Selection(files, graphs, [], [])
    with tempfile.TemporaryDirectory(prefix="registry-import-", ignore_cleanup_errors=True) as scratch:
        flavours = _flavours(source.download(files, "MLmodel", Path(scratch)))
    if not graphs:
        if "onnx" in flavours:
            raise NotFound(f"MLflow has no .onnx file at {without_credentials(files.location)}.", "no-files")
        raise LeftOut(f"its flavour is {first_few(flavours) or 'unknown'}, and it has no ONNX file", "not-onnx")
    others = [path for path in files.sizes if path not in graphs and path.removeprefix("metadata/") not in _PACKAGING]
    left_out = [
        Notice("unsafe-path", f"the file {path}, whose path {problem}")
        for path in others
        if (problem := path_problem(path))
    ]
    if "onnx" not in flavours:
        wrapper = (
            f"what its flavour {first_few(flavours)} does around the ONNX file. Its files are attached, and never run"
        )
        left_out.append(Notice("wrapped", wrapper))
    return Selection(files, graphs, [path for path in others if not path_problem(path)], left_out)


def download(source: Source, selection: Selection, folder: Path) -> FileSet:
    def data_file(path: str) -> DiskFile:
        if not (folder / path).exists():
            source.download(selection.files, normalised(path), folder)
        return DiskFile(folder / path)

    for path in (*selection.graphs, *selection.others):
        source.download(selection.files, path, folder)
    if "MLmodel" not in selection.files.sizes:  # only the graphs know which of the other files are their data
        for path in selection.graphs:
            open_model(path, DiskFile(folder / path), data_file, Budget())
    return gather(folder)


def _flavours(file: Path) -> list[str]:
    import yaml

    try:
        names = [str(name) for name in yaml.safe_load(file.read_bytes())["flavors"]]
    except (yaml.YAMLError, KeyError, TypeError):
        raise BadModel("Its MLmodel file does not list its flavours.") from None
    return [name for name in names if name != "python_function"] or names
