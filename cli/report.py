"""Prints reports on the terminal."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from registry.cli.fit import fitted_table, terminal_width, wrapped
from registry.cli.output import Styled, bold, dim, emit, line, styled

if TYPE_CHECKING:
    from registry.report.document import Report

TONES = {"plain": None, "good": "green", "warn": "yellow", "bad": "red"}
_SIGNS = {"+": "green", "-": "red", "~": "yellow", "!": "red"}
_INDENT = 10


def emit_reports(result: object, reports: "list[Report]", form: str = "text") -> None:
    from registry.report.markdown import to_markdown

    def lines(_: object) -> Iterator[str]:
        for number, report in enumerate(reports):
            if number > 0:
                yield ""
            if form == "markdown":
                yield Styled(to_markdown(report).rstrip())
            else:
                yield from _lines(report)

    emit(result, lines)


def _lines(report: "Report") -> Iterator[str]:
    from registry.report.sides import side_lines

    width = 0 if report.detail else terminal_width()
    margin = (" " * _INDENT, line)
    yield from wrapped([(report.title, bold), ("  ", line), (report.summary, dim)], width, 2)
    if report.detail or any(side.yanked or (report.parts and side.pushed_at) for side in report.sides):
        for text in side_lines(report.sides, brief=not report.detail):
            yield from wrapped([(text, dim)], width, 5)
    for part in report.parts:
        if part.title:
            yield from ("", *wrapped([(part.title, partial(styled, bold=True, underline=True))], width))
        for section in part.sections:
            headline = (section.headline, partial(styled, fg=TONES[section.tone]))
            yield from ("", *wrapped([(f"{section.title:<8}  ", bold), headline], width, _INDENT))
            for item in section.items:
                sign = (item.sign or " ", partial(styled, fg=_SIGNS.get(item.sign)))
                yield from wrapped([margin, sign, (f" {item.text}", line)], width, _INDENT + 2)
            yield from fitted_table(section.columns, section.rows, width, _INDENT)
            if rest := section.rest_text(report.hint):
                yield from wrapped([margin, (rest, dim)], width, _INDENT)
