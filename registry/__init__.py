"""A model registry and metadata index for ONNX. Start at `Registry.open`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from registry.api import Registry
    from registry.records.errors import (
        BadInput,
        BadModel,
        Conflict,
        Damaged,
        Forbidden,
        GateFailed,
        NotFound,
        RegistryError,
        TooLarge,
        Unauthorized,
        Unavailable,
    )

__all__ = [
    "BadInput",
    "BadModel",
    "Conflict",
    "Damaged",
    "Forbidden",
    "GateFailed",
    "NotFound",
    "Registry",
    "RegistryError",
    "TooLarge",
    "Unauthorized",
    "Unavailable",
]


def __getattr__(name: str) -> Any:
    # Lazy, so that `registry --help` loads nothing that it does not use.
    if name not in __all__:
        raise AttributeError(f"module 'registry' has no attribute {name!r}")
    return getattr(import_module("registry.api" if name == "Registry" else "registry.records.errors"), name)
