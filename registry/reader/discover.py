"""Finds the models in what the user names, and what to call them."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from registry.reader.data_files import data_among
from registry.records.errors import BadInput, NotFound
from registry.records.refs import slug
from registry.records.text import fold

# Folder and file names that every export has, and the Hugging Face cache's own folders.
_SAYS_NOTHING = re.compile("onnx|models?|exports?|exported|outputs?|snapshots|[0-9a-f]{40}")


class Walked(NamedTuple):
    files: list[Path]
    left_out: list[str]


class Candidate(NamedTuple):
    """What will be one version: a model file, or a whole folder."""

    path: Path
    name: str
    bundle: bool = False


def is_model_file(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


def walk(folder: Path) -> Walked:
    """Every file, apart from what is hidden, is in a virtual environment or is behind a link to a folder."""

    def fail(error: OSError) -> None:
        raise error

    found = Walked([], [])
    for current, folders, names in os.walk(folder, onerror=fail):
        here = Path(current)
        for name in sorted(folders):
            below = here / name
            if name.startswith(".") or below.is_symlink() or _is_environment(below):
                folders.remove(name)
                found.left_out.append(f"{below}{os.sep}")
        folders.sort()
        for name in sorted(names):
            if name.startswith("."):
                found.left_out.append(str(here / name))
            else:
                found.files.append(here / name)
    return found


def _is_environment(folder: Path) -> bool:
    return folder.name in ("site-packages", "node_modules") or any(
        (folder / mark).exists() for mark in ("pyvenv.cfg", "conda-meta")
    )


def candidates(path: Path, *, bundle: bool) -> tuple[list[Candidate], list[str]]:
    """The versions that a path stands for, and what else was there."""
    if not path.exists():
        raise NotFound(f"{path} does not exist.", "no-such-file")
    if not path.is_dir():
        if bundle:
            raise BadInput(f"--bundle takes a folder, and {path} is a file.")
        return [Candidate(path, slug(path.stem))], []
    files, left_out = walk(path)
    models = [file for file in files if is_model_file(file)]
    if not models:
        raise NotFound(f"There is no .onnx file under {path}.", "no-models")
    if bundle:
        return [Candidate(path, _folder_name(path), bundle=True)], left_out
    data = data_among(models)
    named = [
        Candidate(file, _name(file.relative_to(path).with_suffix("").parts) or _folder_name(path))
        for file in models
        if file not in data
    ]
    return named, left_out + [str(file) for file in files if file in data or not is_model_file(file)]


def name_in(file: Path, folder: Path) -> str:
    """From the parts of its path below the folder that say something."""
    parts = Path(os.path.abspath(file)).with_suffix("")
    folder = Path(os.path.abspath(folder))
    return (_name(parts.relative_to(folder).parts) if parts.is_relative_to(folder) else _folder_name(parts)) or "model"


def likelier_name(file: Path) -> str | None:
    """What a push of the folder above would call a file whose own name says nothing."""
    return _folder_name(file.parent) if _SAYS_NOTHING.fullmatch(fold(file.stem)) else None


def _name(parts: Sequence[str]) -> str:
    return "-".join(
        filter(None, (slug(part.removeprefix("models--")) for part in parts if not _SAYS_NOTHING.fullmatch(fold(part))))
    )


def _folder_name(folder: Path) -> str:
    """Its own, or that of the nearest folder above it that says something."""
    return next(filter(None, (_name([part]) for part in reversed(Path(os.path.abspath(folder)).parts[1:]))), "model")


def name_clashes(found: Sequence[Candidate]) -> dict[Candidate, BadInput]:
    counts = Counter(fold(candidate.name) for candidate in found)
    return {
        candidate: BadInput(
            f"{candidate.path} is one of {counts[fold(candidate.name)]} files that would be named {candidate.name}. "
            "Push each with its own --name, or their folder with --bundle.",
            "name-clash",
        )
        for candidate in found
        if counts[fold(candidate.name)] > 1
    }
