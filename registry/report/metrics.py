"""Shows a version's metrics beside its baseline's."""

from collections.abc import Mapping

from registry.records.text import metric_text, plural
from registry.report.document import Section

Metrics = Mapping[str, float]


def metrics_section(old: Metrics | None, new: Metrics, limit: int | None = None) -> Section | None:
    """`old` is None if there is no baseline. Returns None if there are no metrics."""
    if not old and not new:
        return None
    if old is None:
        section = Section("Metrics", f"{plural(len(new), 'metric')}.", columns=["metric", ">value"])
        section.rows = [[key, metric_text(new[key])] for key in section.truncate(sorted(new), limit)]
        return section
    keys = sorted({*old, *new}, key=lambda key: (-_relative_change(old.get(key), new.get(key)), key))
    counts = {
        "changed": sum(key in new and new[key] != old[key] for key in old),
        "unchanged": sum(new.get(key) == old[key] for key in old),
        "only on the old version": len(old.keys() - new.keys()),
        "only on the new version": len(new.keys() - old.keys()),
    }
    headline = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    section = Section("Metrics", f"{headline}.", columns=["metric", ">old", ">new", ">change"])
    for key in section.truncate(keys, limit):
        change = _change_text(new[key] - old[key]) if key in old and key in new and old[key] != new[key] else ""
        section.rows.append([key, *_value_texts(key, [old, new]), change])
    return section


def metric_lines(old: Metrics | None, new: Metrics) -> list[str]:
    """Returns a line for each metric, such as `accuracy 0.91 → 0.09`."""
    sides = [new] if old is None else [old, new]
    return [f"{key} {' → '.join(_value_texts(key, sides))}" for key in sorted({*(old or ()), *new})]


def _value_texts(key: str, sides: list[Metrics]) -> list[str]:
    values = [side.get(key) for side in sides]
    return [metric_text(value, values) for value in values]


def _change_text(change: float) -> str:
    return f"{change:+.0f}" if 1000 <= abs(change) < 1e15 else f"{change:+.4g}"


def _relative_change(old: float | None, new: float | None) -> float:
    if old == new:
        return -1
    return 0 if old is None or new is None else abs(new - old) / max(abs(old), abs(new))
