"""Fits text and tables to the width of the terminal. A width of 0 means no limit."""

import re
import shutil
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

from registry.cli.output import Styled, dim, line, table, text_width
from registry.records.text import printable

_WORD = r"[^ ]+(?:(?<=\d) [kMGT]?B\b[^ ]*)?"  # a size stays with its unit
_CELL = rf"[^ ].{{0,28}}?(?:,(?= )|$)|{_WORD}"  # a short cell stays on one line with its heading
_NAME_PART = re.compile(r"\d+|[^\W\d_]+")
_DIGIT_WORTH = 10  # in letters: a number says which layer it is
Span = tuple[str, Callable[[str], Styled]]
"""Text, and the function that styles it."""


def terminal_width() -> int:
    """A pipe has no width unless COLUMNS gives one, so its lines stay whole for grep."""
    return shutil.get_terminal_size((0, 0)).columns


def wrapped(spans: Sequence[Span], width: int, indent: int = 0, words: str = _WORD) -> Iterator[Styled]:
    """Breaks at spaces, and inside a word only if no line can hold it. Later lines start at `indent`."""
    texts = [printable(text) for text, _ in spans]
    offsets, indent = [0, *accumulate(map(len, texts))], min(indent, width // 2)
    for number, (start, end) in enumerate(_line_ranges("".join(texts), width, indent, words)):
        pieces = (
            style(piece)
            for text, (_, style), offset in zip(texts, spans, offsets, strict=False)
            if (piece := text[max(start - offset, 0) : max(end - offset, 0)])
        )
        yield line(" " * indent if number else "", *pieces)


def _line_ranges(text: str, width: int, indent: int, words: str) -> Iterator[tuple[int, int]]:
    if not width or text_width(text) <= width:
        yield 0, len(text)
        return
    start, end, room = 0, 0, width
    for word in re.finditer(words, text):
        fits_alone = text_width(word[0]) <= width - indent
        if fits_alone and text_width(text[start : word.end()]) > room:
            if end > start:
                yield start, end
            start, room = word.start(), width - indent
        while not fits_alone and text_width(text[start : word.end()]) > room:
            cut = start + max(len(_head(text[start : word.end()], room)), 1)
            yield start, cut
            start, room = max(cut, word.start()), width - indent
        end = word.end()
    yield start, end


def _head(text: str, width: int) -> str:
    """Returns the longest start of the text that is at most `width` wide."""
    widths = accumulate(map(text_width, text))
    return text[: next((at for at, used in enumerate(widths) if used > width), len(text))]


def _shortened(name: str, width: int, names: Sequence[str]) -> str:
    """Cuts out the stretch that says least: it has no number, lies early, and has words that other `names` share."""
    if text_width(name) <= width:
        return name
    worth = [0.0] * len(name)
    for part in _NAME_PART.finditer(name):
        rarity = 1 / sum(part[0] in other for other in names)
        each = _DIGIT_WORTH if part[0].isdigit() else rarity * part.end() / len(name)
        worth[part.start() : part.end()] = [each] * len(part[0])
    worths, widths = [0, *accumulate(worth)], [0, *accumulate(map(text_width, name))]
    excess = widths[-1] - width + 1
    cuts = [(start, bisect_left(widths, used + excess)) for start, used in enumerate(widths)]

    def loss(cut: tuple[int, int]) -> float:
        split_words = sum(0 < at < len(name) and name[at - 1 : at + 1].isalnum() for at in cut)
        return worths[cut[1]] - worths[cut[0]] + split_words / 10

    start, end = min((cut for cut in cuts if cut[1] <= len(name)), key=loss)
    return f"{name[:start]}…{name[end:]}"


def fitted_table(headings: Sequence[str], rows: Sequence[Sequence[str]], width: int, indent: int) -> Iterator[Styled]:
    """Shortens the first column, then gives up the indent, then writes each row as text. No other cell is cut."""
    lines = list(table(headings, rows, " " * indent))
    if not width or all(text_width(text) <= width for text in lines):
        yield from lines
        return
    names = [printable(row[0]) for row in rows]
    others = max(map(text_width, table(headings[1:], [row[1:] for row in rows])), default=0) + 2
    for margin, least in ((indent, 32), (2, 20)):
        room = width - margin - others
        if room < max(min(least, max(map(text_width, names))), text_width(headings[0])):
            continue
        short = [_shortened(name, room, names) for name in names]
        keep_numbers = re.findall(r"\d", "".join(short)) == re.findall(r"\d", "".join(names))
        if keep_numbers and len(set(short)) == len(set(names)):  # or a row could be taken for another layer
            yield from table(headings, [[name, *row[1:]] for name, row in zip(short, rows, strict=True)], " " * margin)
            return
    yield from wrapped([(" " * indent + headings[0].lstrip(">").upper(), dim)], width, indent)
    for name, *cells in rows:
        yield from wrapped([(" " * indent + name, line)], width, indent)
        facts = (f"{heading.lstrip('>')} {cell}" for heading, cell in zip(headings[1:], cells, strict=True) if cell)
        yield from wrapped([(" " * (indent + 2) + ", ".join(facts), line)], width, indent + 2, _CELL)
