"""Tells what became of the weights: what share is identical, how far the rest moved, and what is new."""

import statistics
from collections import Counter
from collections.abc import Sequence

from registry.records.diff import GraphDiff, TensorChange, TensorRef
from registry.records.text import count_text, percent_text, plural, some
from registry.report.document import Item, Section

_UNRELATED = 0.5  # a cosine below this is no longer the old tensor, moved


def is_replaced(change: TensorChange) -> bool:
    return change.relative_l2 is None or (change.relative_l2 > 0.5 and abs(change.cosine or 0) < _UNRELATED)


def _non_finite(change: TensorChange) -> bool:
    return any((change.new_nans, change.new_infs, change.gone_nans, change.gone_infs, change.mask_infs))


def weights_section(graph: GraphDiff, detail: bool) -> Section | None:
    tensors, total = graph.tensors, graph.new_weights.parameters
    if not tensors:
        return Section("Weights", f"Identical: all {count_text(total)} parameters.", "good") if total else None
    # One tensor may have taken the place of several. It counts once, where it changed most.
    changed = list({(one.new, one.label): one for one in reversed(tensors.changed) if one.parameter}.values())[::-1]
    unknown = [change for change in changed if change.max_abs is None]
    replaced = [change for change in changed if change.max_abs and is_replaced(change)]
    moved = [change for change in changed if change.max_abs and not is_replaced(change)]
    non_finite = [change for change in changed if change.max_abs == 0 and _non_finite(change)]
    same_values = [change for change in changed if change.max_abs == 0 and not _non_finite(change)]
    added, removed = ([ref for ref in refs if ref.parameter] for refs in (tensors.added, tensors.removed))

    def share(listed: Sequence[TensorChange | TensorRef]) -> str:
        return percent_text(sum(one.elements for one in listed) / max(total, 1))

    if len(same_values) < len(changed) or added or removed:
        identical = tensors.identical_parameters + sum(change.elements for change in same_values)
        parts = [f"{percent_text(identical / max(total, 1))} of {count_text(total)} parameters identical"]
        if moved:
            median = statistics.median(change.relative_l2 or 0 for change in moved)
            far = f"{100 * median:.2g}%" if median < 0.001 else percent_text(median)  # float16 moves by 0.02%
            parts.append(f"{share(moved)} moved, by {far} (median relative L2)")
        if replaced or added:
            parts.append(f"{share([*replaced, *added])} new")
        if non_finite:
            parts.append(f"{share(non_finite)} in tensors whose NaNs or infinities differ")
        if unknown:
            parts.append(f"{share(unknown)} not comparable")
        section = Section("Weights", "; ".join(parts) + ".", "warn")
    else:
        constants = len(tensors.changed) > len(changed) or tensors.added or tensors.removed
        apart = " and ".join(["their layout"] * bool(same_values) + ["some constants"] * bool(constants))
        section = Section("Weights", f"The same {count_text(total)} parameters, but for {apart}.")

    if spoiling := _counted("!", tensors.non_finite()):
        section.tone = "bad"
    harmless = {
        "NaNs gone from": [(one.label, one.gone_nans) for one in tensors.changed],
        "infinities gone from": [(one.label, one.gone_infs) for one in tensors.changed],
        "a mask's fill became infinite in": [(one.label, one.mask_infs) for one in tensors.changed],
    }
    section.items += spoiling + _counted("~", harmless)
    conversions = Counter((one.old_type.partition("[")[0], one.new_type.partition("[")[0]) for one in changed)
    section.items += [
        Item("~", f"{plural(count, 'tensor')} {old} → {new}") for (old, new), count in conversions.items() if old != new
    ]
    if detail:
        for sign, refs in (("+", tensors.added), ("-", tensors.removed)):
            section.items += [Item(sign, f"{ref.label} {ref.type}") for ref in refs]
    else:
        section.items += _summary(graph, replaced + unknown, same_values, added, removed)
    section.columns = ["most changed", "type", ">max abs", ">relative L2", ">cosine", "note"]
    section.rows = [
        _row(change, detail) for change in section.first(tensors.changed if detail else moved, None if detail else 5)
    ]
    return section


def _counted(sign: str, counts: dict[str, list[tuple[str, int]]]) -> list[Item]:
    told = {what: some(f"{label} ({count:,})" for label, count in listed if count) for what, listed in counts.items()}
    return [Item(sign, f"{what} {where}") for what, where in told.items() if where]


def _summary(
    graph: GraphDiff,
    replaced: list[TensorChange],
    same_values: list[TensorChange],
    added: list[TensorRef],
    removed: list[TensorRef],
) -> list[Item]:
    by_size = sorted(replaced, key=lambda change: -change.elements)
    lists = {("~", "new values, unrelated to the old"): [one.label for one in by_size if one.max_abs is not None]}
    for one in (one for one in by_size if one.max_abs is None):
        reason = one.note.removeprefix("not comparable: ") if one.note.startswith("not") else "too large"
        lists.setdefault(("~", f"not comparable ({reason})"), []).append(
            f"{one.label} ({one.old_type} → {one.new_type})"
        )
    lists |= {
        ("~", "the same values, laid out anew"): [one.label for one in same_values],
        ("+", "added"): [f"{ref.label} {ref.type}" for ref in added],
        ("-", "removed"): [f"{ref.label} {ref.type}" for ref in removed],
    }
    items = [
        Item(sign, f"{what}: {some(names, 4 if 'values,' in what else 2)}")
        for (sign, what), names in lists.items()
        if names
    ]
    small = {
        what: [one for one in getattr(graph.tensors, what) if not one.parameter]
        for what in ("changed", "added", "removed")
    }
    if len(small["changed"]) <= 3:
        items += [Item("~", f"{one.label}: {one.note or 'changed'}") for one in small.pop("changed")]
    if counts := [f"{len(listed):,} {what}" for what, listed in small.items() if listed]:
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
        change.note if detail or _non_finite(change) else "",
    ]
