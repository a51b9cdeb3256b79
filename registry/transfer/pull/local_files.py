"""Where a version's file goes on disk, and whether it is already there."""

import hashlib
import os
import re
from pathlib import Path

from registry.records.errors import BadInput
from registry.records.graph import File


def local_path(folder: Path, path: str) -> Path:
    if os.name == "nt" and re.search(r'[<>:"|?*]|[. ](/|$)', path):
        raise BadInput(f"Windows cannot have a file named {path}. Pull this version on another system.", "unsafe-path")
    return folder.joinpath(*path.split("/"))


def file_matches(path: Path, file: File) -> bool:
    """True if `path` is a regular file, not a link, with the size and SHA-256 of `file`."""
    if path.is_symlink() or not path.is_file() or path.stat().st_size != file.size:
        return False
    with open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest() == file.sha256
