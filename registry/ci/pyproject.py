"""Reads `[tool.onnx-registry]` from the project's pyproject.toml."""

import os
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, get_type_hints

import msgspec

from registry.argument_types import checked
from registry.arguments import AnyPath, as_paths, as_words
from registry.ci.checkout import work_tree
from registry.records.ci import CiSettings
from registry.records.errors import BadInput
from registry.records.text import storable


def project_settings(folder: Path) -> CiSettings:
    """Reads the nearest pyproject.toml in the work tree that has settings. Paths in it are relative to that file."""
    folder = folder.absolute()
    root = work_tree(folder) or folder
    for path in (parent / "pyproject.toml" for parent in (folder, *folder.parents) if parent.is_relative_to(root)):
        try:
            tools = tomllib.loads(path.read_text("utf-8-sig")).get("tool", {}) if path.is_file() else {}
            if (table := msgspec.convert(tools, dict).get("onnx-registry")) is not None:
                settings = msgspec.convert(table, CiSettings)
                for paths in (settings.paths, settings.attach):
                    paths[:] = [
                        os.path.relpath(_check_inside(path.parent / entry, root, path), folder) for entry in paths
                    ]
                if settings.inputs:
                    settings.inputs = os.path.relpath(_check_inside(path.parent / settings.inputs, root, path), folder)
                return settings
        except UnicodeDecodeError:
            raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8.", "bad-setting") from None
        except (ValueError, msgspec.ValidationError) as error:
            known = ", ".join(CiSettings.__struct_encode_fields__)
            raise BadInput(f"{path}: {error}. [tool.onnx-registry] takes {known}.", "bad-setting") from None
    return CiSettings()


def with_overrides(settings: CiSettings, overrides: Mapping[str, Any]) -> CiSettings:
    """`overrides` are keyword arguments of the Python API."""
    hints, changes = get_type_hints(CiSettings), dict[str, Any]()
    for key, value in overrides.items():
        if key not in hints:
            raise BadInput(f"There is no setting `{storable(key, 40)}`. There are: {', '.join(hints)}.", "bad-setting")
        if key in ("paths", "attach"):
            changes[key] = [*map(str, as_paths(checked(f"`{key}`", value, AnyPath | Iterable[AnyPath], {})))]
        elif key == "inputs":
            changes[key] = value and os.fspath(checked("`inputs`", value, AnyPath, {}))
        elif key == "dims":
            changes[key] = settings.dims | checked("`dims`", value, Mapping[str, int], {})
        elif hints[key] == list[str]:
            changes[key] = as_words(checked(f"`{key}`", value, str | Iterable[str], {}))
        else:
            changes[key] = checked(f"`{key}`", value, hints[key], {})
    settings = msgspec.structs.replace(settings, **changes)
    if not settings.max_growth >= 0:  # a NaN would turn the size gate off
        raise BadInput(f"max-growth must be 0 or more, and is {settings.max_growth}.", "bad-setting")
    try:  # which checks the ranges of the other numbers
        return msgspec.convert(msgspec.to_builtins(settings), CiSettings)
    except msgspec.ValidationError as error:
        raise BadInput(f"{error}.", "bad-setting") from None


def run_settings(inputs: AnyPath | None, dims: Mapping[str, int] | None, provider: str | None) -> CiSettings:
    """For commands other than `ci`. The project's samples and sizes are for its own exports, so they do not apply."""
    settings = msgspec.structs.replace(project_settings(Path()), inputs=None, dims={})
    overrides = {"inputs": inputs, "dims": dims, "provider": provider}
    return with_overrides(settings, {key: value for key, value in overrides.items() if value is not None})


def _check_inside(path: Path, root: Path, source: Path) -> Path:
    """A pull request can edit these settings, and must not be able to publish the runner's other files."""
    if not path.resolve().is_relative_to(root.resolve()):
        raise BadInput(f"{source} names {path}, which is outside the project.", "unsafe-path")
    return path
