"""Converts the arguments of the Python API to the types that requests use."""

import os
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from registry.records.errors import BadInput
from registry.records.push import PushOptions
from registry.records.times import parse_duration, parse_moment

AnyPath = str | os.PathLike[str]
Duration = timedelta | str
_Value = TypeVar("_Value")


def wrong_type(value: object, expected: str) -> BadInput:
    kind = type(value).__name__
    if kind == "ModelProto":
        expected += ". Only push takes a ModelProto: write it with onnx.save, and pass the path"
    elif hasattr(value, "ref"):
        expected += ". For that version, pass its .ref"
    return BadInput(f"Got a value of type {kind}. Pass {expected}.")


def as_duration(duration: Duration) -> timedelta:
    return _parse_argument(duration, parse_duration) if isinstance(duration, str) else duration


def as_moment(moment: datetime | str) -> datetime:
    return _parse_argument(moment, parse_moment) if isinstance(moment, str) else moment.astimezone()


def _parse_argument(text: str, parse: Callable[[str], _Value]) -> _Value:
    try:
        return parse(text)
    except ValueError as error:
        raise BadInput(str(error)) from None


def as_words(words: str | Iterable[str]) -> list[str]:
    return [words] if isinstance(words, str) else list(words)


def as_paths(paths: AnyPath | Iterable[AnyPath]) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))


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
    options = PushOptions(
        name="unnamed" if name is None else name,
        aliases=as_words(alias),
        tags={key: str(value) for key, value in (tags or {}).items()},
        metrics=as_numbers(metrics),
        message=message,
        parent=parent,
    ).checked()
    return replace(options, name="") if name is None else options
