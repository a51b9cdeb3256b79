"""Writes a version as a Triton model repository: NAME/config.pbtxt and NAME/VERSION/model.onnx."""

import os
import posixpath
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from registry.model import signature
from registry.model.open_model import OpenModel
from registry.reader.analyse import open_stored
from registry.reader.select_files import data_of, onnx_graphs
from registry.records.errors import BadInput, Conflict
from registry.records.paths import BINARY, format_of
from registry.records.recipes import Recipe, check_paths, version_digest
from registry.records.refs import main_graphs, slug
from registry.records.versions import Manifest
from registry.transfer.pull.download import Downloader
from registry.transfer.pull.local_files import local_path
from registry.transfer.pull.location_folders import make_location_folders
from registry.transfer.pull.output_dir import OutputDir, Plan
from registry.transfer.pull.staging_dir import staged
from registry.transfer.triton.config import check_describable, generate_config, is_unedited
from registry.transfer.triton.config_edits import carry_over_edits
from registry.transfer.triton.signature import Signature, signature_of

_CONFIG = "config.pbtxt"
_MODEL = "model.onnx"


@dataclass
class _Model:
    """One model of the repository."""

    folder: Path
    graph: OpenModel
    plan: Plan[Recipe]
    """The files that the version's folder lacks."""
    staging: Path | None = None


def write_repository(manifest: Manifest, only: str | None, output: OutputDir, downloader: Downloader) -> None:
    """Each ONNX graph of a bundle becomes a Triton model of its own. `only` picks a single graph."""
    paths = onnx_graphs(manifest.files, only, downloader.fetch, "--layout triton")
    graphs = [graph for path in paths for graph in open_stored(manifest.files, downloader.fetch, path)]
    # Copies in other formats go beside each model, like attachments.
    copies = [] if only else [file.path for file in manifest.files if file.role == "graph" and file.path not in paths]
    extras = {*copies}.union(*(data_of(manifest.files, path, downloader.fetch) for path in copies))
    with output.lock():
        models = _plan_models(manifest, graphs, extras, output.path, output.force)
    with ExitStack() as stack:
        for model in models:
            _stage(model, downloader, stack)
        signatures = [_signature(model) for model in models]
        with output.lock():
            # Every configuration is made before anything moves, so that a refusal changes nothing.
            configs = []
            for model, graph_signature in zip(models, signatures, strict=True):
                model.plan.refresh()
                _stage(model, downloader, stack)
                configs.append(_config(model, manifest, graph_signature, output.force))
            for model, config in zip(models, configs, strict=True):
                if model.staging and model.plan.folder.exists():
                    model.plan.move_in(model.staging)
                elif model.staging:
                    model.staging.rename(model.plan.folder)
                # Last, so that a Triton that is watching never looks for a version that is not there yet.
                _write_config(model.folder / _CONFIG, config)


def _stage(model: _Model, downloader: Downloader, cleanup: ExitStack) -> None:
    """Downloads the whole model into a staging folder, once, if any of its files is needed."""
    if model.plan.needed and not model.staging:
        cleanup.callback(_remove_if_empty, model.folder)
        # Staged beside the version's folder, since Triton treats any numbered folder as a version.
        model.staging = cleanup.enter_context(staged(model.folder, version_digest(model.plan.files)))
        downloader.write_files(model.plan.files, model.staging)
    make_location_folders(model.staging or model.plan.folder, model.plan.files)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def earlier_copies(manifest: Manifest, folder: Path) -> Iterator[tuple[Path, Recipe]]:
    """Yields the paths at which an earlier pull of this version may have put its files."""
    for graph in (file for file in manifest.files if file.role == "graph"):
        version_folder = folder / _model_name(manifest, graph.path) / str(manifest.version)
        if not version_folder.is_dir():
            continue
        graph_folder = PurePosixPath(graph.path).parent
        data = [file.path for file in manifest.files if file.role == "data"]
        if not (version_folder / _MODEL).is_dir():
            data = []
        paths = _layout(
            manifest, graph.path, [path for path in data if PurePosixPath(path).is_relative_to(graph_folder)]
        )
        yield from (
            (local_path(version_folder, paths[file.path]), file) for file in manifest.files if file.path in paths
        )
        yield from ((local_path(version_folder, file.path), file) for file in manifest.files)  # other formats


def _plan_models(
    manifest: Manifest, graphs: list[OpenModel], extras: set[str], folder: Path, force: bool
) -> list[_Model]:
    """Plans a Triton model for each graph, and raises every error that can be detected before the download."""
    models: dict[str, _Model] = {}
    for graph in graphs:
        if (name := _model_name(manifest, graph.path)) in models:
            raise BadInput(f"Two graphs would be named {name}. Pull one, as {manifest.name}#{graph.path}.", "no-layout")
        for value in signature.inputs(graph.proto.graph):
            check_describable("input", value)
        _edited_config(folder / name / _CONFIG, manifest, force)
        plan = Plan(folder / name / str(manifest.version), _triton_recipes(manifest, graph, extras), force=force)
        models[name] = _Model(folder / name, graph, plan)
    return list(models.values())


def _model_name(manifest: Manifest, graph_path: str) -> str:
    name = manifest.name.replace("/", "-")
    if len(main_graphs(manifest.files)) == 1:
        return name
    return f"{name}-{slug(posixpath.splitext(graph_path)[0].removeprefix('onnx/'))}"


def _signature(model: _Model) -> Signature:
    path = next(file.path for file in model.plan.files if file.path in (_MODEL, f"{_MODEL}/{_MODEL}"))
    return signature_of(model.graph.proto, local_path(model.staging or model.plan.folder, path))


def _config(model: _Model, manifest: Manifest, graph_signature: Signature, force: bool) -> bytes:
    path = model.folder / _CONFIG
    fresh = generate_config(model.folder.name, _source_line(manifest) + b"\n", manifest.version, graph_signature)
    edited = _edited_config(path, manifest, force)  # read again, since it may have been edited during the download
    return carry_over_edits(path, edited, manifest.version, graph_signature) if edited else fresh


def _write_config(path: Path, text: bytes) -> None:
    path = path.resolve()  # if it is a symlink, write its target and keep the link
    if path.exists() and path.read_bytes() == text:
        return
    (temporary := path.with_name(f".{path.name}")).write_bytes(text)
    if path.exists():
        shutil.copymode(path, temporary)
    os.replace(temporary, path)


def _source_line(manifest: Manifest) -> bytes:
    return f"# Model: {manifest.name}".encode()


def _edited_config(path: Path, manifest: Manifest, force: bool) -> bytes | None:
    """Returns the configuration if it has edits to keep. Raises Conflict if it is not this model's."""
    if force or not path.exists():
        return None
    text, source = path.read_bytes(), _source_line(manifest)
    sources = [line.strip() for line in text.splitlines() if line.startswith(b"# Model: ")]
    if not sources:
        raise Conflict(
            f"{path} was not written by a pull. To keep it, add the line `{source.decode()}` to it. "
            "Or add --force to overwrite.",
            "file-exists",
        )
    if source not in sources:  # nlp/bert and nlp-bert map to the same folder
        raise Conflict(f"{path} belongs to another model. Add --force to overwrite.", "file-exists")
    return None if is_unedited(text) else text


def _triton_recipes(manifest: Manifest, graph: OpenModel, extras: set[str]) -> list[Recipe]:
    if format_of(graph.path) != BINARY:
        raise BadInput(
            f"{graph.path} is a text form, which Triton cannot load. Push what `pull --format onnx` gives.", "no-layout"
        )
    paths = _layout(manifest, graph.path, [path for path in graph.data_files if path != graph.path])
    paths |= {path: path for path in extras - paths.keys()}
    check_paths(list(paths.values()))
    return [replace(file, path=paths[file.path]) for file in manifest.files if file.path in paths]


def _layout(manifest: Manifest, graph_path: str, data: list[str]) -> dict[str, str]:
    """Maps each file to its path in the version's folder. With external data, `model.onnx` is a folder."""
    graph_folder = PurePosixPath(graph_path).parent
    paths = {file.path: file.path for file in manifest.files if file.role == "attachment"}
    paths |= {path: f"{_MODEL}/{PurePosixPath(path).relative_to(graph_folder)}" for path in data}
    return paths | {graph_path: f"{_MODEL}/{_MODEL}" if data else _MODEL}
