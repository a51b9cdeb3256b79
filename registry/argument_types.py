"""Checks an argument of the Python API against its annotation."""

import operator
import os
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from functools import wraps
from types import FunctionType, NoneType, UnionType
from typing import Any, Literal, ParamSpec, TypeVar, Union, get_args, get_origin

from registry.arguments import wrong_type
from registry.records.errors import as_registry_error

_DESCRIPTIONS: dict[object, str] = {
    str: "a string",
    bool: "True or False",
    int: "a whole number",
    float: "a number",
    os.PathLike: "a path",
    Callable: "a function",
    Mapping: "a dict",
    timedelta: "a timedelta",
    datetime: "a datetime",
    "Registry": "a Registry (from Registry.open)",
}


def checked(name: str, value: Any, hint: Any, namespace: Mapping[str, Any]) -> Any:
    """Return the value in built-in types: a NumPy scalar becomes Python's, and any iterable a list.

    Raises BadInput if the value does not match `hint`. `namespace` resolves annotations written as strings.
    """
    options = _union_members(hint, namespace)
    for option in options:
        kind, inner = get_origin(option) or option, get_args(option)
        if kind is Mapping and isinstance(value, Mapping):
            return _checked_mapping(name, value, inner, namespace)
        if kind is Iterable and isinstance(value, str) and inner == (str,):
            return checked(name, value, str, namespace)  # a single string counts as a list of one
        try:
            plain = _convert(value, kind)
        except (TypeError, ValueError, OverflowError):
            continue
        if kind is Iterable:
            return [checked(f"each item of {name}", item, inner[0], namespace) for item in plain]
        return plain
    expected = " or ".join(dict.fromkeys(_describe(option) for option in options if option is not NoneType))
    raise wrong_type(value, f"{expected} as {name}")


def _checked_mapping(
    name: str, mapping: Mapping[Any, Any], hints: tuple[Any, ...], namespace: Mapping[str, Any]
) -> dict[Any, Any]:
    # A tag accepts anything that str() does, and a metric anything that float() does. They are converted later.
    value_hint = Any if {str, float} & {*_union_members(hints[1], namespace)} else hints[1]
    return {
        checked(f"each key of {name}", key, hints[0], namespace): checked(
            f"each value of {name}", value, value_hint, namespace
        )
        for key, value in mapping.items()
    }


def _union_members(hint: Any, namespace: Mapping[str, Any]) -> list[Any]:
    if isinstance(hint, str):
        # A name stays a string if it is not imported: ModelProto would cost every command the import of onnx.
        names = [part.strip() for part in hint.split("|")]
        hints = [NoneType if name == "None" else namespace.get(name, name) for name in names]
        return [
            option
            for part in hints
            for option in ([part] if isinstance(part, str) else _union_members(part, namespace))
        ]
    if get_origin(hint) in (Union, UnionType):
        return [option for part in get_args(hint) for option in _union_members(part, namespace)]
    if get_origin(hint) is Literal:  # the method gives a better error for a wrong choice
        return [type(choice) for choice in get_args(hint)]
    return [hint]


def _convert(value: Any, kind: Any) -> Any:
    """Convert the value to the type `kind`. Raises TypeError if it is not of that type."""
    if kind is Any:
        return value
    if kind is str:
        return str.__str__(value)  # msgspec does not encode a subclass, such as NumPy's
    if kind is Iterable and not isinstance(value, str | bytes):
        return iter(value)
    if kind in (bool, int, float):
        number = value.item() if getattr(value, "shape", None) == () else value
        if kind is bool and operator.index(number) in (0, 1):
            return bool(number)
        if kind is not bool and not isinstance(number, bool | str | bytes):
            return operator.index(number) if kind is int else float(number)
    elif isinstance(kind, str):
        if any(base.__name__ == kind for base in type(value).__mro__):
            return value
    elif kind is os.PathLike:
        if isinstance(os.fspath(value), str):
            return value
    elif kind is not Iterable and isinstance(value, kind):
        return value
    raise TypeError


def _describe(option: Any) -> str:
    kind = get_origin(option) or option
    if kind is Iterable:
        return "a list"
    name = getattr(kind, "__name__", kind)
    return _DESCRIPTIONS.get(kind) or _DESCRIPTIONS.get(name) or f"a {name}"


_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def guarded(method: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Check every argument against its annotation, and turn an OSError into a RegistryError."""
    positional = method.__code__.co_varnames[: method.__code__.co_argcount]

    def check(name: str, value: Any) -> Any:
        return checked(f"`{name}`", value, method.__annotations__.get(name, Any), method.__globals__)

    @wraps(method)
    def call(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        try:
            plain_args: Any = [*map(check, positional, args), *args[len(positional) :]]
            plain_kwargs: Any = {name: check(name, value) for name, value in kwargs.items()}
            return method(*plain_args, **plain_kwargs)
        except OSError as error:
            raise as_registry_error(error) from error

    return call


def all_guarded(cls: type[_Result]) -> type[_Result]:
    """Apply `guarded` to every public instance method, so that a new method cannot be forgotten."""
    for name, member in list(vars(cls).items()):
        if isinstance(member, FunctionType) and not name.startswith("_"):
            setattr(cls, name, guarded(member))
    return cls
