"""What all commands share: --registry, --json, and how a failure is told."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import click

from registry.records.errors import GateFailed, RegistryError, as_registry_error
from registry.records.text import parse_duration, printable

if TYPE_CHECKING:
    from registry.api import Registry
    from registry.records.graph import Notice

FAILED, WRONG_USAGE, GATE = 1, 2, 3
_Callback = TypeVar("_Callback", bound=Callable[..., Any])


def _remember(context: click.Context, option: click.Parameter, value: object) -> None:
    if value:
        context.meta[f"registry.{option.name}"] = value


def shared_options() -> list[click.Parameter]:
    """They may come before the command's name or after it."""
    common: dict[str, Any] = {"expose_value": False, "callback": _remember, "is_eager": True}
    return [
        click.Option(["--registry"], metavar="FOLDER|URL", help="Default: $ONNX_REGISTRY_URL, or your own.", **common),
        click.Option(["--json"], is_flag=True, help="Print JSON.", **common),
    ]


def wants_json() -> bool:
    return bool(click.get_current_context().meta.get("registry.json"))


def given_registry() -> str | None:
    return click.get_current_context().meta.get("registry.registry")


def open_registry(place: str | None = None) -> "Registry":
    from registry.api import Registry

    context, place = click.get_current_context(), given_registry() if place is None else place
    context.with_resource(announce_new_registry(place))
    return context.with_resource(Registry.open(place))


@contextmanager
def announce_new_registry(place: str | None) -> Iterator[None]:
    """A mistyped folder becomes a new registry, which must not pass for the one that was meant."""
    from registry.records.config import locate

    where = locate(place)
    was_absent = bool(place or os.environ.get("ONNX_REGISTRY_URL")) and where.is_absent and not wants_json()
    try:
        yield
    finally:
        if was_absent and not where.is_absent:
            click.secho(f"Created a new registry at {printable(where.address)}.", dim=True, err=True)


def finish(status: int) -> NoReturn:
    click.get_current_context().exit(status)


def say_error(message: str) -> None:
    click.echo(click.style("error: ", fg="red", bold=True) + "\n".join(map(printable, message.split("\n"))), err=True)


def fail_with(failures: "Sequence[Notice]") -> None:
    """For work that goes on past a failure."""
    for failure in failures:
        say_error(failure.message)
    if failures:
        finish(FAILED)


def print_json(text: str) -> None:
    """GitHub's runner obeys `##[command]` anywhere in a line, so it is spelt with an escape. The value is the same."""
    click.echo(re.sub("#(?=#)", r"\\u0023", text).encode())  # bytes, so that it is UTF-8 in any locale


def _print_error(code: str, message: str) -> None:
    print_json(json.dumps({"error": {"code": code, "message": message.encode(errors="backslashreplace").decode()}}))


class Command(click.Command):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params += shared_options()

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # click ends quietly, as `| head` expects
            raise
        except (RegistryError, OSError) as raised:
            error = as_registry_error(raised)
            if wants_json():
                _print_error(error.code, error.message)
            else:
                say_error(error.message)
            ctx.exit(GATE if isinstance(error, GateFailed) else FAILED)


class Group(click.Group):
    command_class = Command
    group_class = type

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if "--json" in args:  # known even if parsing fails
            ctx.meta["registry.json"] = True
        with _usage_in_json(ctx):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _usage_in_json(ctx):
            return super().invoke(ctx)


@contextmanager
def _usage_in_json(context: click.Context) -> Iterator[None]:
    try:
        yield
    except click.UsageError as error:
        if not context.meta.get("registry.json"):
            raise
        _print_error("wrong-usage", error.format_message())
        context.exit(WRONG_USAGE)


def pairs(_: click.Context, __: click.Parameter, given: Sequence[str]) -> dict[str, str]:
    if wrong := [text for text in given if "=" not in text]:
        raise click.BadParameter(f"'{printable(wrong[0])}' is not KEY=VALUE.")
    return dict(text.split("=", 1) for text in given)


def numbers(context: click.Context, option: click.Parameter, given: Sequence[str]) -> dict[str, float]:
    try:
        return {key: float(value) for key, value in pairs(context, option, given).items()}
    except ValueError as error:
        raise click.BadParameter(f"a metric must be a number ({printable(str(error))}).") from None


def destructive(command: _Callback) -> _Callback:
    command = click.option("-y", "--yes", is_flag=True, help="Do not ask. Needed without a terminal.")(command)
    return click.option("--dry-run", is_flag=True, help="Say what would go, and remove nothing.")(command)


def confirm(question: str, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise click.UsageError(f"{question} There is no terminal to ask on: add --yes, or --dry-run to look first.")
    click.confirm(printable(question), abort=True, err=True)


def duration(_: click.Context, __: click.Parameter, given: str | None) -> timedelta | None:
    try:
        return None if given is None else parse_duration(given)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _one_of(given: Sequence[str], known: Sequence[str]) -> list[str]:
    from registry.records.diff import parse_kinds

    try:
        return parse_kinds(given, known)
    except RegistryError as error:
        raise click.BadParameter(error.message) from None


def kinds(_: click.Context, __: click.Parameter, given: Sequence[str]) -> list[str]:
    from registry.records.diff import DIFF_GATES

    return _one_of(given, DIFF_GATES)


def gates(_: click.Context, __: click.Parameter, given: Sequence[str]) -> list[str]:
    from registry.records.ci import GATES

    return _one_of(given, GATES)
