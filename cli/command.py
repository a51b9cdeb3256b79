"""What all commands share: --registry, --json, error output, confirmation and option parsers."""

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
from registry.records.text import printable
from registry.records.times import parse_duration

if TYPE_CHECKING:
    from registry.api import Registry
    from registry.records.graph import Notice

FAILED, WRONG_USAGE, GATE = 1, 2, 3
_Callback = TypeVar("_Callback", bound=Callable[..., Any])


def _remember(context: click.Context, option: click.Parameter, value: object) -> None:
    if value:
        context.meta[f"registry.{option.name}"] = value


def shared_options() -> list[click.Parameter]:
    """--registry and --json, which may come before or after the command's name."""
    common: dict[str, Any] = {"expose_value": False, "callback": _remember, "is_eager": True}
    return [
        click.Option(
            ["--registry"],
            metavar="FOLDER|URL",
            help="The registry to use. Default: $ONNX_REGISTRY_URL, or a local one in your user data folder.",
            **common,
        ),
        click.Option(["--json"], is_flag=True, help="Print JSON.", **common),
    ]


def wants_json() -> bool:
    return bool(click.get_current_context().meta.get("registry.json"))


def registry_option() -> str | None:
    return click.get_current_context().meta.get("registry.registry")


def open_registry(address: str | None = None) -> "Registry":
    from registry.api import Registry

    context, address = click.get_current_context(), registry_option() if address is None else address
    context.with_resource(announce_new_registry(address))
    return context.with_resource(Registry.open(address))


@contextmanager
def announce_new_registry(address: str | None) -> Iterator[None]:
    """Prints a note if the block creates a registry, so that a mistyped folder does not go unnoticed."""
    from registry.records.config import locate

    location = locate(address)
    was_absent = bool(address or os.environ.get("ONNX_REGISTRY_URL")) and location.is_absent and not wants_json()
    try:
        yield
    finally:
        if was_absent and not location.is_absent:
            click.secho(f"Created a new registry at {printable(location.address)}.", dim=True, err=True)


def finish(status: int) -> NoReturn:
    click.get_current_context().exit(status)


def print_error(message: str) -> None:
    click.echo(click.style("error: ", fg="red", bold=True) + "\n".join(map(printable, message.split("\n"))), err=True)


def fail_with(failures: "Sequence[Notice]") -> None:
    """Prints each failure and exits 1 if there are any. For commands that continue after a failure."""
    for failure in failures:
        print_error(failure.message)
    if failures:
        finish(FAILED)


def print_json(text: str) -> None:
    """Escapes `##`, because GitHub's runner obeys `##[command]` anywhere in a line. The JSON value is unchanged."""
    click.echo(re.sub("#(?=#)", r"\\u0023", text).encode())  # bytes, so that it is UTF-8 in any locale


def _print_json_error(code: str, message: str) -> None:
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
                _print_json_error(error.code, error.message)
            else:
                print_error(error.message)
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
        _print_json_error("wrong-usage", error.format_message())
        context.exit(WRONG_USAGE)


def pairs(_: click.Context, __: click.Parameter, values: Sequence[str]) -> dict[str, str]:
    if wrong := [text for text in values if "=" not in text]:
        raise click.BadParameter(f"'{printable(wrong[0])}' is not KEY=VALUE.")
    return dict(text.split("=", 1) for text in values)


def numbers(context: click.Context, option: click.Parameter, values: Sequence[str]) -> dict[str, float]:
    try:
        return {key: float(value) for key, value in pairs(context, option, values).items()}
    except ValueError as error:
        raise click.BadParameter(f"a metric must be a number ({printable(str(error))}).") from None


def destructive(command: _Callback) -> _Callback:
    command = click.option(
        "-y", "--yes", is_flag=True, help="Do not ask for confirmation. Required when there is no terminal."
    )(command)
    return click.option("--dry-run", is_flag=True, help="Show what would be removed, without removing it.")(command)


def confirm(question: str, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise click.UsageError(f"{question} There is no terminal to ask on: add --yes, or --dry-run to look first.")
    click.confirm(printable(question), abort=True, err=True)


def duration(_: click.Context, __: click.Parameter, text: str | None) -> timedelta | None:
    try:
        return None if text is None else parse_duration(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


@contextmanager
def as_bad_parameter() -> Iterator[None]:
    """Makes a value that the registry refuses a usage error."""
    try:
        yield
    except RegistryError as error:
        raise click.BadParameter(error.message) from None


def _parse_kinds(values: Sequence[str], known: Sequence[str]) -> list[str]:
    from registry.records.diff import parse_kinds

    with as_bad_parameter():
        return parse_kinds(values, known)


def kinds(_: click.Context, __: click.Parameter, values: Sequence[str]) -> list[str]:
    from registry.records.diff import DIFF_GATES

    return _parse_kinds(values, DIFF_GATES)


def gates(_: click.Context, __: click.Parameter, values: Sequence[str]) -> list[str]:
    from registry.records.ci import GATES

    return _parse_kinds(values, GATES)
