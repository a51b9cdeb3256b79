"""Reads `[tool.onnx-registry]` from the project's pyproject.toml."""

import os
import tomllib
from pathlib import Path

import msgspec

from registry.ci.provenance import work_tree
from registry.records.errors import BadInput
from registry.records.gates import CiSettings


def project_settings(folder: Path) -> CiSettings:
    """From the nearest pyproject.toml that has them, up to the top of the work tree. Its paths are relative to it."""
    folder = folder.absolute()
    top = work_tree(folder) or folder
    for path in (above / "pyproject.toml" for above in (folder, *folder.parents) if above.is_relative_to(top)):
        try:
            tools = tomllib.loads(path.read_text("utf-8-sig")).get("tool", {}) if path.is_file() else {}
            if (table := msgspec.convert(tools, dict).get("onnx-registry")) is not None:
                settings = msgspec.convert(table, CiSettings)
                for listed in (settings.paths, settings.attach):
                    listed[:] = [os.path.relpath(_inside(path.parent / one, top, path), folder) for one in listed]
                return settings
        except (ValueError, msgspec.ValidationError) as error:
            known = ", ".join(CiSettings.__struct_encode_fields__)
            raise BadInput(f"{path}: {error}. [tool.onnx-registry] takes {known}.", "bad-setting") from None
    return CiSettings()


def _inside(path: Path, top: Path, source: Path) -> Path:
    """A pull request can edit these settings, and must not get other files of the runner's published."""
    if not path.resolve().is_relative_to(top.resolve()):
        raise BadInput(f"{source} names {path}, which is outside the project.", "unsafe-path")
    return path
