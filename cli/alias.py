from typing import TYPE_CHECKING

import click

from registry.cli.check import target_option
from registry.cli.command import Group, gates, open_registry
from registry.cli.completion import references
from registry.cli.output import bold, emit, line, table, warn

if TYPE_CHECKING:
    from registry.records.versions import Alias


@click.group(cls=Group, short_help="Give versions names that can be moved.")
def alias() -> None:
    """\b
      registry alias set bert:3 production
      registry alias rollback bert production

    Give versions names, such as production, that can be moved to another version.
    """


@alias.command("list", short_help="List the aliases, and which are protected.")
@click.argument("model", metavar="[NAME]", required=False, shell_complete=references)
def list_(model: str | None) -> None:
    """\b
      registry alias list
      registry alias list bert

    List the aliases of every model, or of one, and which of them only an admin moves.
    """
    found = open_registry().aliases(model)
    rows = [(bold(f"{one.name}:{one.alias}"), one.version or "not set", "yes" * one.protected) for one in found]
    emit({"aliases": found}, lambda _: table(["alias", ">version", "protected"], rows))


@alias.command("set", short_help="Point an alias at a version.")
@click.argument("ref", shell_complete=references)
@click.argument("name", metavar="ALIAS")
@click.option("--expect", type=click.IntRange(0), metavar="VERSION", help="Only if it is now there; 0 for not set.")
@click.option(
    "--fail-on", multiple=True, metavar="GATE,...", callback=gates, help="Exit 3, as `ci` would, and do not move it."
)
@target_option
def set_(ref: str, name: str, expect: int | None, fail_on: list[str], targets: tuple[str, ...]) -> None:
    """\b
      registry alias set bert:3 production
      registry alias set bert:staging production --expect 2
      registry alias set bert:3 production --fail-on breaking --target onnxruntime@1.20

    Point an alias at a version. The size gate allows the `max-growth` of the project's pyproject.toml, or 10%.
    """
    emit(open_registry().set_alias(ref, name, expect=expect, fail_on=fail_on, targets=targets), _lines)


@alias.command(short_help="Remove an alias.")
@click.argument("model", shell_complete=references)
@click.argument("name", metavar="[ALIAS]", required=False)
def rm(model: str, name: str | None) -> None:
    """\b
      registry alias rm bert staging
      registry alias rm bert:staging

    Remove an alias. Its version stays.
    """
    emit(open_registry().remove_alias(*_model_and_alias(model, name)), _lines)


@alias.command(short_help="Move an alias back to where it was.")
@click.argument("model", shell_complete=references)
@click.argument("name", metavar="[ALIAS]", required=False)
def rollback(model: str, name: str | None) -> None:
    """\b
      registry alias rollback bert production

    Move an alias to the version that it named before. A second rollback goes further back.
    """
    emit(open_registry().rollback(*_model_and_alias(model, name)), _lines)


@alias.command(short_help="Let only admins move an alias.")
@click.argument("model", shell_complete=references)
@click.argument("name", metavar="[ALIAS]", required=False)
@click.option("--off", is_flag=True, help="Let anyone who may write move it again.")
def protect(model: str, name: str | None, off: bool) -> None:
    """\b
      registry alias protect bert production

    Let only admins move, roll back or remove an alias.
    """
    done = open_registry().protect(*_model_and_alias(model, name), not off)
    emit(
        done,
        lambda done: [line(bold(f"{done.name}:{done.alias}"), " is no longer protected" if off else " is protected")],
    )
    if done.version is None and not off:
        warn(f"{done.name} has no alias {done.alias} yet. `registry alias list {done.name}` shows those that it has.")


def _model_and_alias(model: str, name: str | None) -> tuple[str, str]:
    if name is None:
        model, _, name = model.partition(":")
    if not name:
        raise click.UsageError("Name the alias too, as MODEL ALIAS or MODEL:ALIAS.")
    return model, name


def _lines(moved: "Alias") -> list[str]:
    label = bold(f"{moved.name}:{moved.alias}")
    if moved.version is None:
        return [line("Removed ", label, f", which was version {moved.previous}")]
    if moved.previous == moved.version:
        return [line(label, f" is already version {moved.version}")]
    return [line(label, f" is now version {moved.version}", f" (was {moved.previous})" if moved.previous else "")]
