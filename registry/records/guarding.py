"""Gives callers of the Python API one kind of error to catch."""

from collections.abc import Callable
from functools import wraps
from types import FunctionType
from typing import Any, ParamSpec, TypeVar

from registry.records.argument_types import checked
from registry.records.errors import as_registry_error

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def guarded(method: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Holds every argument to its annotation, and turns an OSError into a RegistryError."""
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


def all_guarded(kind: type[_Result]) -> type[_Result]:
    """Guards each public method of instances, so that a new one cannot be forgotten."""
    for name, member in list(vars(kind).items()):
        if isinstance(member, FunctionType) and not name.startswith("_"):
            setattr(kind, name, guarded(member))
    return kind
