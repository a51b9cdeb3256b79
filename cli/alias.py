import shlex
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from registry.cli.check import target_option
from registry.cli.command import Group, as_bad_parameter, gates, open_registry, wants_json
from registry.cli.completion import references
from registry.cli.list import yanked_cell
from registry.cli.output import bold, emit, line, note, table, warn
from registry.records.errors import RegistryError

if TYPE_CHECKING:
    from registry.records.ci import Promoted
    from registry.records.versions import Alias


def _requirements(_: click.Context, __: click.Parameter, texts: Sequence[str]) -> Sequence[str]:
    for text in texts:
        from registry.ci.requirements import parse_requirement

        with as_bad_parameter():
            parse_requirement(text)
    return texts


require_option = click.option(
    "--require",
    multiple=True,
    metavar="CONDITION",
    callback=_requirements,
    help="Fail unless a metric meets this, as in 'accuracy>=0.9' or 'accuracy>=baseline-0.01'.",
)

_message_option = click.option("-m", "--message", metavar="REASON", default="", help="Why, for the log.")


@click.group(cls=Group, short_help="Manage aliases: movable names for versions.")
def alias() -> None:
    """\b
      registry alias set bert:3 production
      registry alias rollback bert production

    An alias is a name, such as production, that points at a version and can be moved to another.
    """


@alias.command("list", short_help="List the aliases, and which are protected.")
@click.argument("model", metavar="[NAME]", required=False, shell_complete=references)
def list_(model: str | None) -> None:
    """\b
      registry alias list
      registry alias list bert

    List the aliases of all models, or of NAME, and which are protected (only an admin can move those).
    """
    aliases = open_registry().aliases(model)
    rows = [
        (
            bold(f"{entry.name}:{entry.alias}"),
            entry.version or "not set",
            "yes" if entry.protected else "",
            yanked_cell(entry.yanked),
        )
        for entry in aliases
    ]
    emit({"aliases": aliases}, lambda _: table(["alias", ">version", "protected", "yanked"], rows))


@alias.command("set", short_help="Point an alias at a version.")
@click.argument("ref", shell_complete=references)
@click.argument("name", metavar="ALIAS")
@click.option(
    "--expect",
    type=click.IntRange(0),
    metavar="VERSION",
    help="Move the alias only if it points at this version now (0: not set).",
)
@click.option(
    "--fail-on",
    multiple=True,
    metavar="GATE,...",
    callback=gates,
    help="If one of these `ci` gates fails, exit 3 and leave the alias as it is.",
)
@target_option
@require_option
@_message_option
def set_(ref: str, name: str, **options: Any) -> None:
    """\b
      registry alias set bert:3 production
      registry alias set bert:staging production --expect 2
      registry alias set bert:3 production --fail-on breaking --target onnxruntime@1.20
      registry alias set bert:3 production --require 'accuracy>=baseline-0.01'

    Point an alias at a version. The size gate allows the `max-growth` of the project's pyproject.toml, or 10%.
    """
    promoted = open_registry().set_alias(ref, name, **options)
    emit(promoted, _promotion_lines)
    for notice in promoted.warnings:
        warn(notice.message)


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
@_message_option
def rollback(model: str, name: str | None, message: str) -> None:
    """\b
      registry alias rollback bert production -m "Latency doubled"

    Move an alias to the version that it pointed at before. A second rollback goes further back.
    """
    model_and_alias, registry = _model_and_alias(model, name), open_registry()
    emit(moved := registry.rollback(*model_and_alias, message=message), _lines)
    if moved.previous and not wants_json():
        left = f"{moved.name}:{moved.previous}"
        with suppress(RegistryError):  # the alias has moved, and this is only a hint
            if not registry.show(left).yanked:
                reason = shlex.quote(message) if message.strip() and message.isprintable() else "REASON"
                note(f"If {left} is bad, keep it from being the latest or promoted: registry yank {left} -m {reason}")


@alias.command(short_help="Let only admins move an alias.")
@click.argument("model", shell_complete=references)
@click.argument("name", metavar="[ALIAS]", required=False)
@click.option("--off", is_flag=True, help="Remove the protection.")
def protect(model: str, name: str | None, off: bool) -> None:
    """\b
      registry alias protect bert production

    Let only admins move, roll back or remove an alias.
    """
    entry = open_registry().protect(*_model_and_alias(model, name), not off)
    status = " is no longer protected" if off else " is protected"
    emit(entry, lambda _: [line(bold(f"{entry.name}:{entry.alias}"), status)])
    if entry.version is None and not off:
        warn(f"{entry.name} has no alias {entry.alias} yet. `registry alias list {entry.name}` shows its aliases.")


def _model_and_alias(model: str, name: str | None) -> tuple[str, str]:
    if name is None:
        model, _, name = model.partition(":")
    if not name:
        raise click.UsageError("Name the alias too, as MODEL ALIAS or MODEL:ALIAS.")
    return model, name


def _promotion_lines(promoted: "Promoted") -> list[str]:
    from registry.report.metrics import metric_lines

    old = None if promoted.previous in (None, promoted.version) else promoted.previous_metrics
    return [*_lines(promoted), *(line("  ", text) for text in metric_lines(old, promoted.metrics))]


def _lines(moved: "Alias") -> list[str]:
    label = bold(f"{moved.name}:{moved.alias}")
    if moved.version is None:
        return [line("Removed ", label, f", which was version {moved.previous}")]
    if moved.previous == moved.version:
        return [line(label, f" is already version {moved.version}")]
    return [line(label, f" is now version {moved.version}", f" (was {moved.previous})" if moved.previous else "")]
