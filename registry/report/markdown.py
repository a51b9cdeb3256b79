"""Renders a report as GitHub-flavoured Markdown, for a pull request."""

import re
from collections.abc import Iterator

from registry.records.text import printable
from registry.report.document import DETAIL_HINT, Report, Section
from registry.report.sides import side_lines

_MARKS = {"plain": "", "good": "✅ ", "warn": "🔸 ", "bad": "❌ "}
_ISSUE_REFERENCE = re.compile(r"([#!&%]|\bGH-)(?=\d)", re.IGNORECASE)  # which would leave a note in that issue


def escaped(text: str) -> str:
    """Escapes text, so that a name from a model cannot become markup, HTML, a link, an @mention or a quick action."""
    text = _ISSUE_REFERENCE.sub("\\1\u200b", printable(text))
    text = re.sub(r"([\\`*_\[\]|~$#!])", r"\\\1", text).replace("&", "&amp;").replace("<", "&lt;")
    text = re.sub(r"^\s*(\d*)([-+>=]|[.)](?!\d))", r"\1\\\2", text.lstrip())  # these would start a list or a quote
    text = re.sub("^/", r"\\/", text)  # GitLab runs a line such as /merge
    return re.sub(r"(@|:(?=//)|(?<=www)\.)", "\\1\u200b", text)  # GitHub links these even when they are escaped


def to_markdown(report: Report, level: int = 2) -> str:
    blocks = [f"{'#' * level} {escaped(report.title)}", escaped(report.summary)]
    blocks.append("\n".join(f"- {escaped(text)}" for text in side_lines(report.sides)))
    for part in report.parts:
        if part.title:
            blocks.append(f"{'#' * (level + 1)} {escaped(part.title)}")
        blocks += [block for section in part.sections for block in _section_blocks(section, report.hint)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def section_markdown(section: Section) -> str:
    return "\n\n".join(_section_blocks(section, DETAIL_HINT)) + "\n"


def _section_blocks(section: Section, hint: str) -> Iterator[str]:
    yield f"{_MARKS[section.tone]}**{escaped(section.title)}.** {escaped(section.headline)}"
    if section.items:
        # Text in a code fence needs no escaping.
        lines = [f"{item.sign or ' '} {printable(item.text)}" for item in section.items]
        fence = "`" * max([3, *(len(run) + 1 for line in lines for run in re.findall("`+", line))])
        yield "\n".join((f"{fence}diff", *lines, fence))
    if section.rows:
        used = [index for index in range(len(section.columns)) if any(row[index] for row in section.rows)]
        rows = [[escaped(section.columns[index].lstrip(">")) for index in used]]
        rows.append(["--:" if section.columns[index].startswith(">") else "---" for index in used])
        rows += [[escaped(row[index]) for index in used] for row in section.rows]
        yield "\n".join(f"| {' | '.join(row)} |" for row in rows)
    if rest := section.rest_text(hint):
        yield f"…{escaped(rest)}."
