"""Where the registry and the cache are."""

import os
import re
from pathlib import Path

from msgspec import Struct

from registry.records.errors import BadInput
from registry.records.text import parse_quantity

_APP = "onnx-registry"
DATABASE_FILE, STORE_FOLDER, STORE_MARKER = "registry.db", "store", "registry.json"
_HOST_AND_PORT = re.compile(r"([\w.-]{2,}|\[[0-9a-fA-F:]+]):\d{1,5}(/.*)?")  # one letter is a drive


class Location(Struct, frozen=True):
    address: str
    """An absolute folder, or an http(s) address."""
    database: str | None = None
    storage: str | None = None
    token: str | None = None

    @property
    def is_remote(self) -> bool:
        return "://" in self.address

    @property
    def is_absent(self) -> bool:
        """It is a folder that holds no registry yet. The first request makes one there."""
        if self.is_remote or self.database or self.storage:
            return False
        marks = (DATABASE_FILE,), (STORE_FOLDER, STORE_MARKER)
        return not any(os.path.exists(os.path.join(self.address, *parts)) for parts in marks)


def _address(given: str | os.PathLike[str]) -> str:
    if isinstance(given, str) and _HOST_AND_PORT.fullmatch(given):
        raise BadInput(
            f"{given} looks like a server. Write http://{given} or https://{given}; for a folder, ./{given}.",
            "bad-address",
        )
    if "://" not in (given := os.fspath(given)):
        return os.path.abspath(os.path.expanduser(given))
    found = re.fullmatch(r"(?i)(https?://[^\s/?#@]+)(/[^\s?#]*)?", given.strip())
    if not found:  # not repeated in the message, since it may hold a password
        raise BadInput("A registry is a folder or an address like https://host/path, with no user name.", "bad-address")
    return found[1].lower() + (found[2] or "").rstrip("/")


def locate(given: str | os.PathLike[str] | None = None) -> Location:
    """The environment's token, database and storage belong to the registry that it names, and to no other."""
    named = os.environ.get("ONNX_REGISTRY_URL")
    if given and not (named and _address(named) == _address(given)):
        return Location(_address(given))
    if not named:
        from platformdirs import user_data_dir

        named = user_data_dir(_APP, appauthor=False)
    return Location(
        _address(named), *(os.environ.get(f"ONNX_REGISTRY_{part}") or None for part in ("DATABASE", "STORAGE", "TOKEN"))
    )


def cache_folder() -> Path:
    if named := os.environ.get("ONNX_REGISTRY_CACHE"):
        return Path(named).expanduser().absolute()
    from platformdirs import user_cache_path

    return user_cache_path(_APP, appauthor=False)


def config_folder() -> Path:
    from platformdirs import user_config_path

    return Path(os.environ.get("ONNX_REGISTRY_CONFIG") or user_config_path(_APP, appauthor=False)).expanduser()


def cache_limit() -> int:
    text = os.environ.get("ONNX_REGISTRY_CACHE_SIZE") or "20GB"
    try:
        return int(parse_quantity(text))
    except ValueError:
        raise BadInput(f"ONNX_REGISTRY_CACHE_SIZE is '{text}'; write a size such as 20GB.", "bad-setting") from None
