from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING

import click

from registry.cli.command import Command, open_registry
from registry.cli.completion import references
from registry.cli.output import bold, dim, emit, table, when
from registry.records.times import parse_moment

if TYPE_CHECKING:
    from registry.records.log import AliasesThen, Entry


def _parse_time(_: click.Context, __: click.Parameter, text: str | None) -> datetime | None:
    try:
        return parse_moment(text) if text else None
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


@click.command(cls=Command, short_help="Show who changed what, and when.")
@click.argument("ref", metavar="[NAME]", required=False, shell_complete=references)
@click.option("--limit", type=click.IntRange(1), default=50, show_default=True, help="The maximum number of entries.")
@click.option(
    "--at",
    metavar="TIME",
    callback=_parse_time,
    help="Show where the aliases pointed at this time. A date means the end of that day.",
)
def log(ref: str | None, limit: int, at: datetime | None) -> None:
    """\b
      registry log bert
      registry log bert:production
      registry log bert --at 2026-12-01      # what was in production then?

    Show pushes, alias moves, tags, recorded runs, deletes and token changes, newest first.
    """
    if not at:
        entries = open_registry().log(ref, limit=limit)
        emit({"entries": entries}, lambda _: _entry_lines(entries))
        return
    if not ref:
        raise click.UsageError("--at needs a model's name.")
    name, _, alias = ref.partition(":")
    if alias.isdecimal():
        raise click.UsageError("--at takes a model or an alias, not a version's number.")
    snapshot = open_registry().aliases_at(name, at)
    snapshot.aliases = {key: number for key, number in snapshot.aliases.items() if not alias or key == alias.casefold()}
    emit(snapshot, _alias_lines)


def _entry_lines(entries: "list[Entry]") -> Iterator[str]:
    from registry.report.log import entry_text

    return table(
        ["when", "who", "model", "what"],
        (
            (dim(when(entry.at)), entry.actor, bold(entry.model) if entry.model else "", entry_text(entry))
            for entry in entries
        ),
    )


def _alias_lines(snapshot: "AliasesThen") -> list[str]:
    lines = [f"{snapshot.name}:{alias} was version {number}" for alias, number in snapshot.aliases.items()]
    return lines or [f"It named no version at {when(snapshot.at)}."]
