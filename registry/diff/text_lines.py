"""Compares two texts by line, in O(n log n). difflib is quadratic on a shuffled vocabulary."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise, zip_longest

from registry.records.diff import LineChange, LineChanges
from registry.records.limits import LISTED_FILE_CHANGES


def compare_lines(old: list[str], new: list[str]) -> LineChanges:
    """The changes always turn `old` into `new`. Among repeated lines they may not be the fewest that do."""
    changes = LineChanges()
    for removed, added in _gaps(old, new):
        changes.added += len(added)
        changes.removed += len(removed)
        for before, after in zip_longest(removed, added):
            changes.changed_lines += 1
            if len(changes.lines) < LISTED_FILE_CHANGES:
                old_line, old_text = (None, None) if before is None else (before + 1, old[before])
                new_line, new_text = (None, None) if after is None else (after + 1, new[after])
                changes.lines.append(LineChange(old_line, new_line, old_text, new_text))
    return changes


def _gaps(old: list[str], new: list[str]) -> Iterator[tuple[range, range]]:
    """Yields the stretches between the anchors, without the lines that both have at either end of a stretch."""
    for (old_start, new_start), (old_end, new_end) in pairwise([(-1, -1), *_anchors(old, new), (len(old), len(new))]):
        old_start, new_start = old_start + 1, new_start + 1
        while old_start < old_end and new_start < new_end and old[old_start] == new[new_start]:
            old_start, new_start = old_start + 1, new_start + 1
        while old_start < old_end and new_start < new_end and old[old_end - 1] == new[new_end - 1]:
            old_end, new_end = old_end - 1, new_end - 1
        if old_end - old_start == new_end - new_start:  # edited in place, so the lines between edits still match
            for before, after in enumerate(range(new_start, new_end), old_start):
                if old[before] != new[after]:
                    yield range(before, before + 1), range(after, after + 1)
        else:
            yield range(old_start, old_end), range(new_start, new_end)


def _anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """Returns the positions of the longest sequence of lines that occur once in each text, and in the same order."""
    old_counts, new_counts = Counter(old), Counter(new)
    positions = {line: at for at, line in enumerate(old) if old_counts[line] == 1 == new_counts[line]}
    ends: list[int] = []  # for each length, the least old position at which a sequence of that length ends
    previous = [-1] * len(old)
    new_positions = [-1] * len(old)
    for after, line in enumerate(new):
        if (before := positions.get(line)) is not None:
            length = bisect_left(ends, before)
            previous[before], new_positions[before] = ends[length - 1] if length else -1, after
            ends[length : length + 1] = [before]
    anchors, at = [], ends[-1] if ends else -1
    while at >= 0:
        anchors.append((at, new_positions[at]))
        at = previous[at]
    return anchors[::-1]
