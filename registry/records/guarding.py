"""Gives callers of the Python API one kind of error to catch."""

import os
from collections.abc import Callable
from functools import wraps
from types import FunctionType, NoneType
from typing import ParamSpec, TypeVar

from registry.records.arguments import AnyPath, wrong_type
from registry.records.errors import as_registry_error

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
# annotation -> (what it allows, how to ask for that)
_CHECKED: dict[object, tuple[tuple[type, ...], str]] = {
    str: ((str,), "a string"),
    str | None: ((str, NoneType), "a string"),
    AnyPath: ((str, os.PathLike), "a string or a path"),
    AnyPath | None: ((str, os.PathLike, NoneType), "a string or a path"),
}


def guarded(method: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Refuses a wrong type for a name, a reference or a path, and turns an OSError into a RegistryError."""
    positional = method.__code__.co_varnames[: method.__code__.co_argcount]
    checks = {name: _CHECKED[hint] for name, hint in method.__annotations__.items() if hint in _CHECKED}

    @wraps(method)
    def call(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        for name, given in (*zip(positional, args, strict=False), *kwargs.items()):
            if name in checks and not isinstance(given, checks[name][0]):
                raise wrong_type(given, f"{checks[name][1]} as `{name}`")
        try:
            return method(*args, **kwargs)
        except OSError as error:
            raise as_registry_error(error) from error

    return call


def all_guarded(kind: type[_Result]) -> type[_Result]:
    """Guards each public method of instances, so that a new one cannot be forgotten."""
    for name, member in list(vars(kind).items()):
        if isinstance(member, FunctionType) and not name.startswith("_"):
            setattr(kind, name, guarded(member))
    return kind
