"""The files section of a diff report: which attachments changed, and their changed keys or lines."""

from collections import Counter

from registry.records.diff import FileChange, KeyChange, LineChange
from registry.records.text import plural
from registry.records.units import size_text
from registry.report.document import Item, Section
from registry.report.values import Shortener, quoted, whole_text

_SIGNS = {"added": "+", "removed": "-", "changed": "~"}
_SAME_CONTENT = "only formatted differently"


def files_section(files: list[FileChange], detail: bool) -> Section:
    counts = Counter(_SAME_CONTENT if file.same_content else file.change for file in files)
    headline = ", ".join(f"{count:,} {change}" for change, count in counts.items())
    # A reader that splits on LF keeps a CR or a byte order mark in its tokens, so those still get a warning.
    harmless = all(file.same_content and not file.notes for file in files)
    section = Section("Files", f"{headline}.", "plain" if harmless else "warn")
    ordered = sorted(files, key=lambda file: (file.same_content, not file.keys))
    limit, shortener = None if detail else 4, Shortener(detail)
    for file in section.truncate(ordered, None if detail else 6):
        if not file.keys or file.notes:
            section.items.append(Item(_SIGNS[file.change], _file_text(file)))
        lines = file.text.lines if file.text else []
        section.items += [_key_item(file.path, key, shortener) for key in section.truncate(file.keys, limit)]
        section.items += [_line_item(file.path, line, shortener) for line in section.truncate(lines, limit)]
        total, listed = file.text.changed_lines if file.text else file.changed_keys, len(lines) + len(file.keys)
        if total > listed:
            text = f"{file.path}: a diff keeps {listed:,} of its {total:,} changes; compare the two files for the rest"
            section.items.append(Item("", text))
    section.shortened = shortener.has_cut
    return section


def _file_text(file: FileChange) -> str:
    sizes = dict.fromkeys(size_text(size) for size in (file.old_size, file.new_size) if size is not None)
    facts = [_SAME_CONTENT] if file.same_content else []
    if file.text and file.text.changed_lines:
        facts.append(f"{plural(file.text.added, 'line')} added, {file.text.removed:,} removed")
    facts += file.notes
    return f"{file.path} ({' → '.join(sizes)})" + (f": {'; '.join(facts)}" if facts else "")


def _key_item(path: str, key: KeyChange, shortener: Shortener) -> Item:
    retyped = key.old_type and key.new_type and key.old_type != key.new_type
    old, new = (
        quoted(value) if kind == "string" and (retyped or value == "none") else whole_text(value)
        for value, kind in ((key.old, key.old_type), (key.new, key.new_type))
    )
    types = f" ({key.old_type} → {key.new_type})" if retyped else ""
    return Item("~", f"{path}: {key.name or '(top level)'}: {shortener.pair(old, new)}{types}")


def _line_item(path: str, line: LineChange, shortener: Shortener) -> Item:
    if line.old is None:
        return Item("+", f"{path}:{line.new_line}: {shortener.value(quoted(line.new))}")
    if line.new is None:
        return Item("-", f"{path}:{line.old_line}: {shortener.value(quoted(line.old))}")
    was = "" if line.old_line == line.new_line else f" (was line {line.old_line})"
    return Item("~", f"{path}:{line.new_line}: {shortener.pair(quoted(line.old), quoted(line.new))}{was}")
