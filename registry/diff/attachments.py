"""Compares attachments: JSON by key, since one flipped tokenizer setting ruins a model, and other text by line."""

from collections.abc import Iterator, Mapping

from registry.diff.json_keys import compare_keys
from registry.diff.text_lines import compare_lines
from registry.records.diff import FileChange
from registry.records.graph import File
from registry.records.limits import COMPARED_LINES, COMPARED_TEXT_BYTES, MIB
from registry.records.sources import Opener

_BYTE_ORDER_MARK = "\ufeff"


def compare_files(
    old: Mapping[str, File], new: Mapping[str, File], open_old: Opener, open_new: Opener
) -> list[FileChange]:
    changes = []
    for path in sorted({*old, *new}):
        before, after = old.get(path), new.get(path)
        if not before or not after:
            old_size, new_size = (file.size if file else None for file in (before, after))
            changes.append(FileChange(path, "removed" if before else "added", old_size, new_size))
        elif before.sha256 != after.sha256:
            changes.append(change := FileChange(path, "changed", before.size, after.size))
            if max(before.size, after.size) > COMPARED_TEXT_BYTES:
                change.notes = [f"contents not compared: over {COMPARED_TEXT_BYTES // MIB} MiB"]
            else:
                _compare_contents(change, open_old, open_new)
    return changes


def _compare_contents(change: FileChange, *openers: Opener) -> None:
    sources = [source for opener in openers if (source := opener(change.path))]
    try:
        old, new = (str(source.read(0, source.size), "utf-8") for source in sources)
    except UnicodeDecodeError:
        change.notes = ["contents not compared: not UTF-8 text"]
        return
    change.notes = list(_encoding_changes(old, new))
    old, new = (text.removeprefix(_BYTE_ORDER_MARK).replace("\r\n", "\n") for text in (old, new))
    if change.path.lower().endswith(".json"):
        try:
            change.keys, change.changed_keys = compare_keys(old, new)
        except (ValueError, RecursionError):
            change.notes.append("cannot be read as JSON")
        else:
            change.same_content = not change.changed_keys
            return
    if max(text.count("\n") for text in (old, new)) > COMPARED_LINES:
        change.notes.append(f"contents not compared: over {COMPARED_LINES:,} lines")
        return
    if old and new and old.endswith("\n") != new.endswith("\n"):
        change.notes.append("final newline added" if new.endswith("\n") else "final newline removed")
    change.text = compare_lines(*(text.removesuffix("\n").split("\n") if text else [] for text in (old, new)))
    change.same_content = not change.text.changed_lines


def _encoding_changes(old: str, new: str) -> Iterator[str]:
    if old.startswith(_BYTE_ORDER_MARK) != new.startswith(_BYTE_ORDER_MARK):
        yield f"byte order mark {'added' if new.startswith(_BYTE_ORDER_MARK) else 'removed'}"
    before, after = _line_endings(old), _line_endings(new)
    if before and after and before != after:
        yield f"line endings {before} → {after}"


def _line_endings(text: str) -> str:
    counts = {"LF": text.count("\n") - text.count("\r\n"), "CRLF": text.count("\r\n")}
    return " and ".join(name for name, count in counts.items() if count)
