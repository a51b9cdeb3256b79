"""Writes a version's files into a folder, checked."""

import hashlib
import os
import re
from collections.abc import Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path

from registry.records.errors import BadInput, Damaged
from registry.records.graph import File
from registry.records.push import Progress
from registry.records.recipes import Recipe
from registry.store.stream import Fetch, stream


def local_path(folder: Path, path: str) -> Path:
    if os.name == "nt" and re.search(r'[<>:"|?*]|[. ](/|$)', path):
        raise BadInput(f"Windows cannot have a file named {path}. Pull this version on another system.", "unsafe-path")
    return folder.joinpath(*path.split("/"))


def holds(path: Path, file: File) -> bool:
    if path.is_symlink() or not path.is_file() or path.stat().st_size != file.size:
        return False
    with open(path, "rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest() == file.sha256


def receive(recipes: Sequence[Recipe], fetch: Fetch, folder: Path, *, trusted: bool, progress: Progress | None) -> None:
    """Chunks arrive checked. Unless the recipes are `trusted`, each file is checked against its SHA-256 as well."""
    spans = [list(recipe.spans()) for recipe in recipes]
    total, done = sum(recipe.size for recipe in recipes), 0
    with closing(stream([span for of_file in spans for span in of_file], fetch)) as parts:
        for recipe, of_file in zip(recipes, spans, strict=True):
            target, digest = local_path(folder, recipe.path), hashlib.sha256()
            target.parent.mkdir(parents=True, exist_ok=True)
            # "x": where case does not matter to the file system, two paths of a version may be one file.
            with open(target, "xb") as file:
                for _, data in islice(parts, len(of_file)):
                    file.write(data)
                    if not trusted:
                        digest.update(data)
                    done += len(data)
                    if progress:
                        progress(done, total)
            if not trusted and digest.hexdigest() != recipe.sha256:
                raise Damaged(f"{recipe.path} arrived with the wrong SHA-256. Nothing was written.", "wrong-digest")
