"""Turns what callers of the Python API pass into what requests hold."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec.structs import replace

from registry.records.errors import BadInput
from registry.records.pushes import Intent

AnyPath = str | os.PathLike[str]


def as_words(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def as_paths(given: AnyPath | Iterable[AnyPath]) -> list[Path]:
    return [Path(given)] if isinstance(given, str | os.PathLike) else [Path(one) for one in given]


def as_numbers(metrics: Mapping[str, float] | None) -> dict[str, float]:
    try:
        return {key: float(value) for key, value in (metrics or {}).items()}  # NumPy's and PyTorch's scalars too
    except (TypeError, ValueError) as error:
        raise BadInput(f"A metric must be a number: {error}.", "bad-metric") from None


def intent_of(
    name: str | None,
    alias: str | Iterable[str],
    tags: Mapping[str, str] | None,
    metrics: Mapping[str, float] | None,
    message: str,
    parent: str | None,
) -> Intent:
    intent = Intent(
        name="unnamed" if name is None else name,
        aliases=as_words(alias),
        tags={key: str(value) for key, value in (tags or {}).items()},
        metrics=as_numbers(metrics),
        message=message,
        parent=parent,
    ).checked()
    return replace(intent, name="") if name is None else intent
