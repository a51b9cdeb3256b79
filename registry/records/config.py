"""Finds the registry, the cache and the config folder, from arguments and the environment."""

import os
import re
from pathlib import Path

from msgspec import Struct

from registry.records.errors import BadInput
from registry.records.units import parse_quantity

_APP = "onnx-registry"
DATABASE_FILE, STORE_FOLDER, STORE_MARKER = "registry.db", "store", "registry.json"
_HOST_AND_PORT = re.compile(r"([\w.-]{2,}|\[[0-9a-fA-F:]+]):\d{1,5}(/.*)?")  # a single letter is a Windows drive


class Location(Struct, frozen=True):
    address: str
    """An absolute folder, or an http(s) address."""
    database: str | None = None
    storage: str | None = None
    token: str | None = None
    webhook_hosts: tuple[str, ...] = ()
    """The only hosts that this process may call for a webhook, each as HOST or HOST:PORT."""
    chunk_cache: tuple[str, int] | None = None
    """For a server, the folder in which it keeps copies of chunks, and their limit in bytes."""

    @property
    def is_remote(self) -> bool:
        return "://" in self.address

    @property
    def is_absent(self) -> bool:
        """True for a folder that has no registry yet. The first request creates one there."""
        if self.is_remote or self.database or self.storage:
            return False
        markers = (DATABASE_FILE,), (STORE_FOLDER, STORE_MARKER)
        return not any(os.path.exists(os.path.join(self.address, *parts)) for parts in markers)


def _address(location: str | os.PathLike[str]) -> str:
    if isinstance(location, str) and _HOST_AND_PORT.fullmatch(location):
        raise BadInput(
            f"{location} looks like a server. "
            f"Write http://{location} or https://{location}; for a folder, ./{location}.",
            "bad-address",
        )
    if "://" not in (location := os.fspath(location)):
        return os.path.abspath(os.path.expanduser(location))
    match = re.fullmatch(r"(?i)(https?://[^\s/?#@]+)(/[^\s?#]*)?", location.strip())
    if not match:  # the message omits the address, which may contain a password
        raise BadInput("A registry is a folder or an address like https://host/path, with no user name.", "bad-address")
    return match[1].lower() + (match[2] or "").rstrip("/")


def locate(location: str | os.PathLike[str] | None = None) -> Location:
    """Resolve a location. The environment's other settings apply only to the registry that it names."""
    default = os.environ.get("ONNX_REGISTRY_URL")
    if location and not (default and _address(default) == _address(location)):
        return Location(_address(location))
    if not default:
        from platformdirs import user_data_dir

        default = user_data_dir(_APP, appauthor=False)
    return Location(
        _address(default),
        database=os.environ.get("ONNX_REGISTRY_DATABASE") or None,
        storage=os.environ.get("ONNX_REGISTRY_STORAGE") or None,
        token=os.environ.get("ONNX_REGISTRY_TOKEN") or None,
        webhook_hosts=tuple(os.environ.get("ONNX_REGISTRY_WEBHOOK_HOSTS", "").split()),
    )


def cache_folder() -> Path:
    if folder := os.environ.get("ONNX_REGISTRY_CACHE"):
        return Path(folder).expanduser().absolute()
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
