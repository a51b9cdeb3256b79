"""Turns what callers of the Python API pass into what requests hold."""

import os
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from registry.records.errors import BadInput
from registry.records.pushes import Intent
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
    return _parsed(given, timedelta, parse_duration, "a timedelta, or text such as '30d'")


def as_moment(given: datetime | str) -> datetime:
    return _parsed(given, datetime, parse_moment, "a datetime, or text such as '2026-12-01'").astimezone()


def _parsed(given: object, kind: type[_Value], parse: Callable[[str], _Value], wanted: str) -> _Value:
    if isinstance(given, kind):
        return given
    if not isinstance(given, str):
        raise wrong_type(given, wanted)
    try:
        return parse(given)
    except ValueError as error:
        raise BadInput(str(error)) from None


def as_words(given: str | Iterable[str]) -> list[str]:
    if not isinstance(given, Iterable):
        raise wrong_type(given, "a string, or a list of them")
    return [given] if isinstance(given, str) else list(given)


def as_paths(given: AnyPath | Iterable[AnyPath]) -> list[Path]:
    several = list(given) if isinstance(given, Iterable) and not isinstance(given, str | os.PathLike) else [given]
    if wrong := [one for one in several if not isinstance(one, str | os.PathLike)]:
        raise wrong_type(wrong[0], "a path, or a list of them")
    return list(map(Path, several))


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
