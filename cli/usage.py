from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from registry.cli.command import Command, open_registry
from registry.cli.output import bold, emit, table
from registry.records.text import percent_text, plural
from registry.records.units import size_text

if TYPE_CHECKING:
    from registry.records.maintenance import Usage


@click.command(cls=Command, short_help="Show storage use: bytes pushed and bytes stored.")
def usage() -> None:
    """\b
      registry usage

    Show how much was pushed, how much that takes in the store, and which models take the most.
    """
    emit(open_registry().usage(), _usage_lines)


def _usage_lines(usage: "Usage") -> Iterator[str]:
    rows = [
        (bold(model.name), f"{model.versions:,}", size_text(model.pushed_bytes), size_text(model.stored_bytes))
        for model in usage.models
    ]
    yield from table(["model", ">versions", ">pushed", ">stored"], rows[:20])
    if rows:
        yield ""
    yield f"Pushed  {size_text(usage.pushed_bytes)} in {plural(usage.versions, 'version')}"
    if usage.trash_versions:
        yield f"Trash   {size_text(usage.trash_bytes)} in {plural(usage.trash_versions, 'version')}"
    total = usage.pushed_bytes + usage.trash_bytes
    yield f"Stored  {size_text(usage.stored_bytes)}" + (
        f", {percent_text(usage.stored_bytes / total)} of that" if total else ""
    )
