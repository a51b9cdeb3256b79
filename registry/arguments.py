"""Turns what callers of the Python API pass into what requests hold."""

import os
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from registry.records.errors import BadInput
from registry.records.push import PushOptions
from registry.records.text import parse_duration, parse_moment

AnyPath = str | os.PathLike[str]
Duration = timedelta | str
_Value = TypeVar("_Value")


def wrong_type(given: object, wanted: str) -> BadInput:
    kind = type(given).__name__
    if kind == "ModelProto":
        wanted += ". Only push takes a ModelProto: write it with onnx.save, and pass the path"
    elif hasattr(given, "ref"):
        wanted += ". For that version, pass its .ref"
    return BadInput(f"Got a value of type {kind}. Pass {wanted}.")


def as_duration(given: Duration) -> timedelta:
    return _parsed(given, parse_duration) if isinstance(given, str) else given


def as_moment(given: datetime | str) -> datetime:
    return _parsed(given, parse_moment) if isinstance(given, str) else given.astimezone()


def _parsed(given: str, parse: Callable[[str], _Value]) -> _Value:
    try:
        return parse(given)
    except ValueError as error:
        raise BadInput(str(error)) from None


def as_words(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def as_paths(given: AnyPath | Iterable[AnyPath]) -> list[Path]:
    return [Path(given)] if isinstance(given, str | os.PathLike) else list(map(Path, given))


def as_numbers(metrics: Mapping[str, float] | None) -> dict[str, float]:
    try:
        return {key: float(value) for key, value in (metrics or {}).items()}  # NumPy's and PyTorch's scalars too
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise BadInput(f"A metric must be a number: {error}.", "bad-metric") from None


def push_options(
    name: str | None,
    alias: str | Iterable[str],
    tags: Mapping[str, str] | None,
    metrics: Mapping[str, float] | None,
    message: str,
    parent: str | None,
) -> PushOptions:
    intent = PushOptions(
        name="unnamed" if name is None else name,
        aliases=as_words(alias),
        tags={key: str(value) for key, value in (tags or {}).items()},
        metrics=as_numbers(metrics),
        message=message,
        parent=parent,
    ).checked()
    return replace(intent, name="") if name is None else intent
