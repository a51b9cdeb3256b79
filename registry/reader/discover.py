"""Finds the models under the paths that the user gives, and derives their names."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from registry.model.caffe_pairs import WEIGHTS
from registry.reader.caffe_files import mutual_pair, unpaired
from registry.reader.data_files import data_among
from registry.reader.model_files import checked_graph_of, format_label, graph_of, other_graphs, without_suffix
from registry.records.errors import BadInput, NotFound, RegistryError
from registry.records.refs import slug
from registry.records.text import fold

# Folder and file names that every export has, and the Hugging Face cache's own folders.
_GENERIC_NAME = re.compile("onnx|models?|exports?|exported|outputs?|snapshots|[0-9a-f]{40}")


class Walked(NamedTuple):
    files: list[Path]
    left_out: list[str]


class Candidate(NamedTuple):
    """A model file, or a whole folder, that will be pushed as one version."""

    path: Path
    name: str
    bundle: bool = False


def is_model_file(path: Path) -> bool:
    """True for an ONNX file, which is a model wherever it lies."""
    return path.suffix.lower() == ".onnx"


def walk(folder: Path) -> Walked:
    """Lists every file, leaving out hidden files, virtual environments and links to folders."""

    def fail(error: OSError) -> None:
        raise error

    walked = Walked([], [])
    for current, folders, names in os.walk(folder, onerror=fail):
        here = Path(current)
        for name in sorted(folders):
            subfolder = here / name
            if name.startswith(".") or subfolder.is_symlink() or _is_environment(subfolder):
                folders.remove(name)
                walked.left_out.append(f"{subfolder}{os.sep}")
        folders.sort()
        for name in sorted(names):
            if name.startswith("."):
                walked.left_out.append(str(here / name))
            else:
                walked.files.append(here / name)
    return walked


def _is_environment(folder: Path) -> bool:
    return folder.name in ("site-packages", "node_modules") or any(
        (folder / marker).exists() for marker in ("pyvenv.cfg", "conda-meta")
    )


def no_models(folder: Path, files: Sequence[Path]) -> RegistryError:
    if weights := next((file for file in files if file.suffix == WEIGHTS and not mutual_pair(file)), None):
        return unpaired(weights)
    return NotFound(
        f"There is no .onnx file under {folder}, and no TFLite, TensorFlow, Caffe or NCNN model.", "no-models"
    )


def candidates(path: Path, *, bundle: bool, attachments: Sequence[Path] = ()) -> tuple[list[Candidate], list[str]]:
    """Returns the candidates at a path, and the paths that were left out.

    Beside ONNX files, models in other formats are taken for copies of them, and are not models of their own.
    """
    if not path.exists():
        raise NotFound(f"{path} does not exist.", "no-such-file")
    if not path.is_dir():
        if bundle:
            raise BadInput(f"--bundle takes a folder, and {path} is a file.")
        graph = checked_graph_of(path)
        return [Candidate(graph, slug(without_suffix(graph).name))], []
    files, left_out = walk(path)
    onnx_files = [file for file in files if is_model_file(file)]
    if not (models := onnx_files or other_graphs(files, attachments)):
        raise no_models(path, files)
    if bundle:
        return [Candidate(path, _folder_name(path), bundle=True)], left_out
    data = data_among(onnx_files)
    named = [
        Candidate(file, _name(without_suffix(file).relative_to(path).parts) or _folder_name(path))
        for file in models
        if file not in data
    ]
    chosen = {candidate.path for candidate in named}
    # The weights of a pair belong to their graph, also if the push of that fails.
    others = [file for file in files if file not in chosen and (onnx_files or graph_of(file) not in chosen)]
    return with_distinct_names(named), left_out + [str(file) for file in others]


def with_distinct_names(models: Sequence[Candidate]) -> list[Candidate]:
    """Adds the format to the name of a model that has a namesake in another format. An ONNX model keeps its name."""
    labels = {model: None if model.bundle else format_label(model.path) for model in models}
    formats = Counter(name for name, _ in {(fold(model.name), label) for model, label in labels.items()})
    return [
        model._replace(name=f"{model.name}-{label}") if label and formats[fold(model.name)] > 1 else model
        for model, label in labels.items()
    ]


def models_among(left_out: Sequence[str]) -> list[str]:
    """Returns the files of models in other formats among the paths that were left out. Hidden files do not count."""
    graphs = {*other_graphs(path for path in map(Path, left_out) if not path.name.startswith("."))}
    return [path for path in left_out if graph_of(Path(path)) in graphs] if graphs else []


def name_in(file: Path, folder: Path) -> str:
    """Derives a model name from the file's path below the folder, skipping generic parts such as `onnx`."""
    parts = without_suffix(Path(os.path.abspath(file)))
    folder = Path(os.path.abspath(folder))
    return (_name(parts.relative_to(folder).parts) if parts.is_relative_to(folder) else _folder_name(parts)) or "model"


def likelier_name(file: Path) -> str | None:
    """For a file with a generic name such as model.onnx, returns the name that a push of its folder would give."""
    return _folder_name(file.parent) if _GENERIC_NAME.fullmatch(fold(without_suffix(file).name)) else None


def _name(parts: Sequence[str]) -> str:
    return "-".join(
        filter(None, (slug(part.removeprefix("models--")) for part in parts if not _GENERIC_NAME.fullmatch(fold(part))))
    )


def _folder_name(folder: Path) -> str:
    """Returns the name of the folder, or of its nearest parent, that is not generic."""
    return next(filter(None, (_name([part]) for part in reversed(Path(os.path.abspath(folder)).parts[1:]))), "model")


def name_clashes(models: Sequence[Candidate]) -> dict[Candidate, BadInput]:
    counts = Counter(fold(candidate.name) for candidate in models)
    return {
        candidate: BadInput(
            f"{candidate.path} is one of {counts[fold(candidate.name)]} files that would be named {candidate.name}. "
            "Push each with its own --name, or their folder with --bundle.",
            "name-clash",
        )
        for candidate in models
        if counts[fold(candidate.name)] > 1
    }
