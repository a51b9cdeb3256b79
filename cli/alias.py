from typing import TYPE_CHECKING

import click

from registry.cli.command import Group, open_registry
from registry.cli.completion import references
from registry.cli.output import bold, emit, line

if TYPE_CHECKING:
    from registry.records.versions import Alias


@click.group(cls=Group, short_help="Give versions names that can be moved.")
def alias() -> None:
    """\b
      registry alias set bert:3 production
      registry alias rm bert production

    Give versions names, such as production, that can be moved to another version.
    """


@alias.command("set", short_help="Point an alias at a version.")
@click.argument("ref", shell_complete=references)
@click.argument("name", metavar="ALIAS")
def set_(ref: str, name: str) -> None:
    """\b
      registry alias set bert:3 production
      registry alias set bert:staging production

    Point an alias at a version.
    """
    emit(open_registry().set_alias(ref, name), _lines)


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
