from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING

import click

from registry.cli.command import Command, open_registry, print_json, wants_json
from registry.cli.completion import references
from registry.cli.output import bold, dim, emit, line, table, when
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
@click.option(
    "--limit",
    type=click.IntRange(1),
    help="The maximum number of entries. Default: 50, or all with --after or --follow.",
)
@click.option("--after", type=click.IntRange(0), metavar="SEQ", help="Show the entries after this one, oldest first.")
@click.option("--follow", is_flag=True, help="Print new entries as they are made. With --json, one object to a line.")
@click.option(
    "--at",
    metavar="TIME",
    callback=_parse_time,
    help="Show where the aliases pointed at this time. A date means the end of that day.",
)
def log(ref: str | None, limit: int | None, after: int | None, follow: bool, at: datetime | None) -> None:
    """\b
      registry log bert
      registry log bert:production
      registry log bert --at 2026-12-01      # what was in production then?
      registry log bert:production --follow --json

    Show pushes, alias moves, tags, recorded runs, deletes, and changes to tokens and webhooks, newest first.
    """
    if at and (follow or after is not None):
        raise click.UsageError("--at cannot be used with --after or --follow.")
    if follow:
        for entry in islice(open_registry().follow_log(ref, after=after), limit):
            _print_entry(entry)
        return
    if not at:
        entries = open_registry().log(ref, limit=limit or (50 if after is None else None), after=after)
        emit({"entries": entries}, lambda _: _entry_lines(entries, numbered=after is not None))
        return
    if not ref:
        raise click.UsageError("--at needs a model's name.")
    name, _, alias = ref.partition(":")
    if alias.isdecimal():
        raise click.UsageError("--at takes a model or an alias, not a version's number.")
    snapshot = open_registry().aliases_at(name, at)
    snapshot.aliases = {key: number for key, number in snapshot.aliases.items() if not alias or key == alias.casefold()}
    emit(snapshot, _alias_lines)


def _print_entry(entry: "Entry") -> None:
    import msgspec

    if wants_json():
        print_json(msgspec.json.encode(entry).decode())
    else:
        click.echo("  ".join(line(cell) for cell in (entry.seq, *_cells(entry)) if cell))


def _entry_lines(entries: "list[Entry]", *, numbered: bool) -> Iterator[str]:
    rows = ((entry.seq if numbered else "", *_cells(entry)) for entry in entries)
    return table([">seq", "when", "who", "model", "what"], rows)


def _cells(entry: "Entry") -> tuple[str, ...]:
    from registry.report.log import entry_text

    return dim(when(entry.at)), entry.actor, bold(entry.model) if entry.model else "", entry_text(entry)


def _alias_lines(snapshot: "AliasesThen") -> list[str]:
    lines = [f"{snapshot.name}:{alias} was version {number}" for alias, number in snapshot.aliases.items()]
    return lines or [f"It named no version at {when(snapshot.at)}."]
