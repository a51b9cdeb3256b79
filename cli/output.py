"""Printing: JSON, tables, bars and progress. All text passes through `printable` on its way out."""

import json
import sys
import time
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime
from typing import Any, TypeVar

import click

from registry.cli.command import print_json, wants_json
from registry.records.text import printable

_Result = TypeVar("_Result")


class Styled(str):
    """Text that is safe to print, colour and all."""


def styled(text: object, **style: Any) -> Styled:
    return Styled(click.style(printable(str(text)), **style))


def bold(text: object) -> Styled:
    return styled(text, bold=True)


def dim(text: object) -> Styled:
    return styled(text, dim=True)


def line(*parts: object) -> Styled:
    return Styled("".join(part if isinstance(part, Styled) else printable(str(part)) for part in parts))


def emit(result: _Result, render: Callable[[_Result], Iterable[str]]) -> None:
    """Prints the result as JSON under --json, or else as the lines that `render` returns."""
    if wants_json():
        import msgspec

        try:
            print_json(msgspec.json.format(msgspec.json.encode(result)).decode())
        except UnicodeEncodeError:  # a path that is not UTF-8, which JSON can only hold as escapes
            print_json(json.dumps(msgspec.to_builtins(result), indent=2))
    elif lines := [line(text) for text in render(result)]:
        click.echo("\n".join(lines))


def note(text: str) -> None:
    click.echo(dim(text), err=True)


def warn(text: str) -> None:
    click.echo(line(styled("warning: ", fg="yellow"), text), err=True)


def when(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"


def bar(value: float, largest: float, width: int = 28) -> Styled:
    eighths = max(1, round(8 * width * value / largest))
    if not (sys.stdout.encoding or "").lower().startswith("utf"):
        return styled("#" * -(-eighths // 8), fg="cyan")
    return styled("█" * (eighths // 8) + " ▏▎▍▌▋▊▉"[eighths % 8].strip(), fg="cyan")


def text_width(cell: str) -> int:
    text = click.unstyle(cell) if "\x1b" in cell else cell
    if text.isascii():
        return len(text)
    spacing = (char for char in text if not unicodedata.combining(char))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in spacing)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], indent: str = "") -> Iterator[Styled]:
    """Aligned lines. A heading that starts with `>` marks a right-aligned column. Empty columns are left out."""
    cells = [[line(cell) for cell in row] for row in rows]
    used = [index for index in range(len(headings)) if any(row[index] for row in cells)]
    if cells and any(heading.strip(">") for heading in headings):
        cells.insert(0, [dim(heading.lstrip(">").upper()) for heading in headings])
    widths = {index: max(text_width(row[index]) for row in cells) for index in used}
    for row in cells:
        padded = []
        for index in used:
            gap = " " * (widths[index] - text_width(row[index]))
            padded.append(gap + row[index] if headings[index].startswith(">") else row[index] + gap)
        yield Styled(indent + "  ".join(padded).rstrip())


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int], None] | None]:
    """Yields a callback that draws a progress bar once the work has taken a while, or None without a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    start, steps = time.monotonic(), 1000
    progress_bar: Any = None
    with ExitStack() as stack:

        def update(done: int, total: int) -> None:
            nonlocal progress_bar
            if time.monotonic() - start > 0.7:
                if progress_bar is None:
                    progress_bar = stack.enter_context(click.progressbar(length=steps, label=label, file=sys.stderr))
                progress_bar.update(steps * done // max(total, 1) - progress_bar.pos)

        yield update
