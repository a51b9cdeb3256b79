"""Prints reports on the terminal."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from registry.cli.output import Styled, bold, dim, emit, line, styled, table

if TYPE_CHECKING:
    from registry.report.document import Report

TONES = {"plain": None, "good": "green", "warn": "yellow", "bad": "red"}
_SIGNS = {"+": "green", "-": "red", "~": "yellow", "!": "red"}
_INDENT = " " * 10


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
    yield line(bold(report.title), "  ", dim(report.summary))
    for part in report.parts:
        if part.title:
            yield from ("", styled(part.title, bold=True, underline=True))
        for section in part.sections:
            yield from ("", line(bold(f"{section.title:<8}  "), styled(section.headline, fg=TONES[section.tone])))
            yield from (
                line(_INDENT, styled(item.sign or " ", fg=_SIGNS.get(item.sign)), " ", item.text)
                for item in section.items
            )
            yield from table(section.columns, section.rows, _INDENT)
            if section.hidden:
                yield dim(f"{_INDENT}and {section.hidden:,} more; --detail lists them")
