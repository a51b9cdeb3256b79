"""The weights section of a diff report: what share is identical, how far the rest moved, and what is new."""

import statistics
from collections import Counter
from collections.abc import Sequence

from registry.diff.weights.replaced import is_replaced
from registry.records.diff import GraphDiff
from registry.records.tensor_changes import TensorChange, TensorRef
from registry.records.text import first_few, percent_text, plural
from registry.records.units import count_text
from registry.report.document import Item, Section


def _non_finite_changed(change: TensorChange) -> bool:
    return any((change.new_nans, change.new_infs, change.gone_nans, change.gone_infs, change.mask_infs))


def weights_section(graph: GraphDiff, detail: bool) -> Section | None:
    tensors, total = graph.tensors, graph.new_weights.parameters
    if not tensors:
        return Section("Weights", f"Identical: all {count_text(total)} parameters.", "good") if total else None
    # One tensor may have taken the place of several. It counts once, where it changed most.
    by_tensor = {(change.new, change.label): change for change in reversed(tensors.changed) if change.parameter}
    changed = list(reversed(by_tensor.values()))
    not_comparable = [change for change in changed if change.max_abs is None]
    replaced = [change for change in changed if change.max_abs and is_replaced(change)]
    moved = [change for change in changed if change.max_abs and not is_replaced(change)]
    non_finite = [change for change in changed if change.max_abs == 0 and _non_finite_changed(change)]
    same_values = [change for change in changed if change.max_abs == 0 and not _non_finite_changed(change)]
    added, removed = ([ref for ref in refs if ref.parameter] for refs in (tensors.added, tensors.removed))

    def share(group: Sequence[TensorChange | TensorRef]) -> str:
        return percent_text(sum(tensor.elements for tensor in group) / max(total, 1))

    if len(same_values) < len(changed) or added or removed:
        identical = tensors.identical_parameters + sum(change.elements for change in same_values)
        parts = [f"{percent_text(identical / max(total, 1))} of {count_text(total)} parameters identical"]
        if moved:
            median = statistics.median(change.relative_l2 or 0 for change in moved)
            median_text = f"{100 * median:.2g}%" if median < 0.001 else percent_text(median)  # float16 moves by 0.02%
            parts.append(f"{share(moved)} moved, by {median_text} (median relative L2)")
        if replaced or added:
            parts.append(f"{share([*replaced, *added])} new")
        if non_finite:
            parts.append(f"{share(non_finite)} in tensors whose NaNs or infinities differ")
        if not_comparable:
            parts.append(f"{share(not_comparable)} not comparable")
        section = Section("Weights", "; ".join(parts) + ".", "warn")
    else:
        exceptions = []
        if same_values:
            exceptions.append("their layout")
        if len(tensors.changed) > len(changed) or tensors.added or tensors.removed:
            exceptions.append("some constants")
        section = Section("Weights", f"The same {count_text(total)} parameters, but for {' and '.join(exceptions)}.")

    if faults := _count_items("!", tensors.non_finite()):
        section.tone = "bad"
    harmless = {
        "NaNs gone from": [(change.label, change.gone_nans) for change in tensors.changed],
        "infinities gone from": [(change.label, change.gone_infs) for change in tensors.changed],
        "a mask's fill became infinite in": [(change.label, change.mask_infs) for change in tensors.changed],
    }
    section.items += faults + _count_items("~", harmless)
    conversions = Counter((change.old_type.partition("[")[0], change.new_type.partition("[")[0]) for change in changed)
    section.items += [
        Item("~", f"{plural(count, 'tensor')} {old} → {new}") for (old, new), count in conversions.items() if old != new
    ]
    if detail:
        for sign, refs in (("+", tensors.added), ("-", tensors.removed)):
            section.items += [Item(sign, f"{ref.label} {ref.type}") for ref in refs]
    else:
        section.items += _summary_items(graph, replaced + not_comparable, same_values, added, removed)
    section.columns = ["most changed", "type", ">max abs", ">relative L2", ">cosine", "note"]
    section.rows = [
        _row(change, detail) for change in section.truncate(tensors.changed if detail else moved, None if detail else 5)
    ]
    return section


def _count_items(sign: str, counts: dict[str, list[tuple[str, int]]]) -> list[Item]:
    texts = {
        what: first_few(f"{label} ({count:,})" for label, count in group if count) for what, group in counts.items()
    }
    return [Item(sign, f"{what} {where}") for what, where in texts.items() if where]


def _summary_items(
    graph: GraphDiff,
    replaced: list[TensorChange],
    same_values: list[TensorChange],
    added: list[TensorRef],
    removed: list[TensorRef],
) -> list[Item]:
    by_size = sorted(replaced, key=lambda change: -change.elements)
    lists = {
        ("~", "new values, unrelated to the old"): [change.label for change in by_size if change.max_abs is not None]
    }
    for change in (change for change in by_size if change.max_abs is None):
        reason = change.note.removeprefix("not comparable: ") if change.note.startswith("not") else "too large"
        lists.setdefault(("~", f"not comparable ({reason})"), []).append(
            f"{change.label} ({change.old_type} → {change.new_type})"
        )
    lists |= {
        ("~", "the same values, laid out anew"): [change.label for change in same_values],
        ("+", "added"): [f"{ref.label} {ref.type}" for ref in added],
        ("-", "removed"): [f"{ref.label} {ref.type}" for ref in removed],
    }
    items = [
        Item(sign, f"{what}: {first_few(names, 4 if 'values,' in what else 2)}")
        for (sign, what), names in lists.items()
        if names
    ]
    small = {
        what: [tensor for tensor in getattr(graph.tensors, what) if not tensor.parameter]
        for what in ("changed", "added", "removed")
    }
    if len(small["changed"]) <= 3:
        items += [Item("~", f"{change.label}: {change.note or 'changed'}") for change in small.pop("changed")]
    if counts := [f"{len(group):,} {what}" for what, group in small.items() if group]:
        items.append(Item("~", f"shapes, scales and other constants: {', '.join(counts)}"))
    return items


def _row(change: TensorChange, detail: bool) -> list[str]:
    return [
        change.label,
        change.new_type
        if change.old_type == change.new_type or not detail
        else f"{change.old_type} → {change.new_type}",
        "" if change.max_abs is None else f"{change.max_abs:.3g}",
        "" if change.relative_l2 is None else f"{change.relative_l2:.3g}",
        "" if change.cosine is None else f"{change.cosine:.4f}",
        change.note if detail or _non_finite_changed(change) else "",
    ]
