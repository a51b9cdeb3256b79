"""Where the registry and the cache are."""

import os
from pathlib import Path

from msgspec import Struct

from registry.records.errors import BadInput
from registry.records.text import parse_quantity

_APP = "onnx-registry"


class Location(Struct, frozen=True):
    address: str
    """An absolute folder, or an http(s) address."""
    database: str | None = None
    storage: str | None = None


def _address(given: str) -> str:
    if "://" in given:
        raise BadInput(f"'{given}' is not a folder.", "bad-address")
    return os.path.abspath(os.path.expanduser(given))


def locate(given: str | os.PathLike[str] | None = None) -> Location:
    """The environment's database and storage belong to the registry that it names, and to no other."""
    named = os.environ.get("ONNX_REGISTRY_URL")
    if given and not (named and _address(named) == _address(os.fspath(given))):
        return Location(_address(os.fspath(given)))
    if not named:
        from platformdirs import user_data_dir

        named = user_data_dir(_APP, appauthor=False)
    database, storage = (os.environ.get(f"ONNX_REGISTRY_{part}") or None for part in ("DATABASE", "STORAGE"))
    return Location(_address(named), database, storage)


def cache_folder() -> Path:
    if named := os.environ.get("ONNX_REGISTRY_CACHE"):
        return Path(named).expanduser().absolute()
    from platformdirs import user_cache_path

    return user_cache_path(_APP, appauthor=False)


def cache_limit() -> int:
    text = os.environ.get("ONNX_REGISTRY_CACHE_SIZE") or "20GB"
    try:
        return int(parse_quantity(text))
    except ValueError:
        raise BadInput(f"ONNX_REGISTRY_CACHE_SIZE is '{text}'; write a size such as 20GB.", "bad-setting") from None
