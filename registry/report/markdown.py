"""A story as GitHub-flavoured Markdown, fit for a pull request."""

import re
from collections.abc import Iterator

from registry.records.text import printable
from registry.report.document import Report, Section

_MARKS = {"plain": "", "good": "✅ ", "warn": "🔸 ", "bad": "❌ "}


def escaped(text: str) -> str:
    """No markup, no HTML, no link and no @mention, whatever a model calls its tensors."""
    text = re.sub(r"([\\`*_\[\]|~$#!])", r"\\\1", printable(text)).replace("&", "&amp;").replace("<", "&lt;")
    text = re.sub(r"^\s*(\d*)([-+>=.)])", r"\1\\\2", text.lstrip())  # nor a list or a quote, at the start of a line
    return re.sub(r"(@|:(?=//)|(?<=www)\.)", "\\1\u200b", text)  # GitHub links these even when they are escaped


def to_markdown(story: Report, level: int = 2) -> str:
    blocks = [f"{'#' * level} {escaped(story.title)}", escaped(story.summary)]
    for part in story.parts:
        blocks += [f"{'#' * (level + 1)} {escaped(part.title)}"] if part.title else []
        blocks += [block for section in part.sections for block in _section(section)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _section(section: Section) -> Iterator[str]:
    yield f"{_MARKS[section.tone]}**{escaped(section.title)}.** {escaped(section.headline)}"
    if section.items:
        # In a fence nothing is markup.
        lines = [f"{item.sign or ' '} {printable(item.text)}" for item in section.items]
        fence = "`" * max([3, *(len(run) + 1 for line in lines for run in re.findall("`+", line))])
        yield "\n".join((f"{fence}diff", *lines, fence))
    if section.rows:
        used = [index for index in range(len(section.columns)) if any(row[index] for row in section.rows)]
        rows = [[section.columns[index].lstrip(">") for index in used]]
        rows.append(["--:" if section.columns[index].startswith(">") else "---" for index in used])
        rows += [[escaped(row[index]) for index in used] for row in section.rows]
        yield "\n".join(f"| {' | '.join(row)} |" for row in rows)
    if section.hidden:
        yield f"…and {section.hidden:,} more."
