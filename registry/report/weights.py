"""The weights section of a diff report: what share is identical, how far the rest moved, and what is new."""

from collections import Counter

from registry.records.diff import GraphDiff
from registry.records.tensor_changes import Outcome, TensorChange, TensorChanges, TensorRef
from registry.records.text import percent_text, plural
from registry.records.units import count_text
from registry.report.classical import forest_text, structure_items
from registry.report.document import Item, Section
from registry.report.values import Shortener
from registry.report.weight_groups import changed_scales, distance_text, distinct, times_changed, weights_that_were
from registry.report.weights_headline import weights_headline

_HAZARDS = {
    "zero-scale": "a scale is 0, which loses every value",
    "infinite-scale": "a scale is infinite, which loses every value",
    "zero-epsilon": "an epsilon became 0, so constant values give NaN",
}
_PRUNED = 0.01
_RECALIBRATED = 10  # times: another calibration set changes a scale by less


def weights_section(graph: GraphDiff, detail: bool) -> Section | None:
    tensors, total = graph.tensors, sum(graph.tensors.parameters.values()) or graph.new_weights.parameters
    if tensors:
        section = weights_headline(tensors)
        section.headline = f"{forest_text(graph.classical)} {section.headline}".strip()
    elif graph.classical:
        section = Section("Weights", f"The same {count_text(total)} parameters, in other places.")
    elif total or tensors.hazards:
        section = Section("Weights", f"Identical: all {count_text(total)} parameters.", "good")
    else:
        return None
    shortener = Shortener(detail)
    section.items = _alarms(tensors, shortener) + structure_items(graph.classical)
    if section.items:
        section.tone = "bad"
    harmless = {
        "NaNs gone from": [(change.label, change.gone_nans) for change in tensors.changed],
        "infinities gone from": [(change.label, change.gone_infs) for change in tensors.changed],
        "a mask's fill became infinite in": [(change.label, change.mask_infs) for change in tensors.changed],
    }
    section.items += _count_items("~", harmless, shortener) + _conversions(tensors) + _pruning(tensors)
    if detail:
        rows = tensors.changed
        for sign, refs in (("+", tensors.added), ("-", tensors.removed)):
            section.items += [Item(sign, f"{ref.label} {ref.type}") for ref in refs]
    else:
        rows = [change for change in distinct(tensors.changed) if change.acts_on_outputs and change.max_abs]
        section.items += _weight_items(tensors, shortener) + _constant_items(graph, rows)
    section.columns = ["most changed", "type", ">max abs", ">relative L2", ">cosine", "note"]
    section.rows = [_row(change, detail) for change in section.truncate(rows, None if detail else 5)]
    section.shortened = shortener.has_cut
    return section


def _alarms(tensors: TensorChanges, shortener: Shortener) -> list[Item]:
    """Returns the changes that are seldom intended."""
    lists = {
        text: [hazard.label for hazard in tensors.hazards if hazard.problem == key] for key, text in _HAZARDS.items()
    }
    lists |= {
        f"scales that changed over {_RECALIBRATED} times, so check the calibration": [
            change.label for change in changed_scales(tensors) if times_changed(change) > _RECALIBRATED
        ],
        "negated": [change.label for change in weights_that_were(tensors, "negated")],
        "swapped": [f"{change.label} has {change.note}" for change in weights_that_were(tensors, "swapped")],
        "all zeros now": [change.label for change in weights_that_were(tensors, "zeroed")],
        "the same values in another order, which the graph reads as before": [
            change.label for change in weights_that_were(tensors, "reordered")
        ],
    }
    named = [Item("!", f"{what}: {shortener.names(labels)}") for what, labels in lists.items() if labels]
    return _count_items("!", tensors.non_finite(), shortener) + named


def _count_items(sign: str, counts: dict[str, list[tuple[str, int]]], shortener: Shortener) -> list[Item]:
    texts = {
        what: shortener.names(f"{label} ({count:,})" for label, count in group if count)
        for what, group in counts.items()
    }
    return [Item(sign, f"{what} {where}") for what, where in texts.items() if where]


def _conversions(tensors: TensorChanges) -> list[Item]:
    types = {change.new: change.dtypes for change in tensors.changed if change.parameter}
    counts = Counter(types.values())
    return [
        Item("~", f"{plural(count, 'tensor')} {old} → {new}")
        for (old, new), count in counts.most_common()
        if old != new
    ]


def _pruning(tensors: TensorChanges) -> list[Item]:
    pruned = [change for change in weights_that_were(tensors, "moved") if change.new_zeros > change.elements * _PRUNED]
    if not pruned:
        return []
    share = sum(change.new_zeros for change in pruned) / sum(change.elements for change in pruned)
    return [Item("~", f"pruned: {percent_text(share)} of the values of {plural(len(pruned), 'tensor')} became zero")]


def _weight_items(tensors: TensorChanges, shortener: Shortener) -> list[Item]:
    def largest_first(outcome: Outcome) -> list[TensorChange]:
        return sorted(weights_that_were(tensors, outcome), key=lambda change: -change.elements)

    def with_type(refs: list[TensorRef]) -> list[str]:
        return [f"{ref.label} {ref.type}" for ref in refs if ref.parameter]

    lists = {("~", "new values, unrelated to the old"): [change.label for change in largest_first("replaced")]}
    for change in largest_first("resized") + largest_first("not-comparable"):
        reason = change.note.removeprefix("not comparable: ") if change.note.startswith("not") else "too large"
        what = "resized" if change.outcome == "resized" else f"not comparable ({reason})"
        lists.setdefault(("~", what), []).append(f"{change.label} ({change.old_type} → {change.new_type})")
    lists |= {
        ("~", "the same values, rearranged"): [change.label for change in largest_first("rearranged")],
        ("+", "added"): with_type(tensors.added),
        ("-", "removed"): with_type(tensors.removed),
    }
    return [
        Item(sign, f"{what}: {shortener.names(names, 4 if what.startswith('new') else 2)}")
        for (sign, what), names in lists.items()
        if names
    ]


def _constant_items(graph: GraphDiff, ranked: list[TensorChange]) -> list[Item]:
    """Lists the constants that are not weights and not in the table. Those that changed alike share a line."""
    tensors, in_table = graph.tensors, {change.new for change in ranked}
    # Where the shape arithmetic was rewritten, other shapes and axes are a matter of course.
    sides = graph.nodes.added, graph.nodes.removed
    routine = ["index"] if all(any(node.shape_arithmetic for node in side) for side in sides) else []
    changed = distinct(change for change in tensors.changed if not change.parameter and change.new not in in_table)
    if len(changed) > 3:
        routine += ["weight-scale", "zero-point"]
    items, counted = [], {"changed": 0}
    by_note: dict[tuple[str, str], list[TensorChange]] = {}
    for change in changed:
        if change.max_abs == 0 and change.outcome != "non-finite" and len(changed) > 3:
            counted["stored differently"] = counted.get("stored differently", 0) + 1
        elif change.role in routine:
            counted["changed"] += 1
        else:
            by_note.setdefault((change.role, change.note or "changed"), []).append(change)
    for number, ((role, note), group) in enumerate(by_note.items()):
        if number < 3:
            what = {"fill": "mask fill", "epsilon": "epsilon"}.get(role, "constant")
            items.append(Item("~", f"{plural(len(group), what) if group[1:] else group[0].label}: {note}"))
        else:
            counted["changed"] += len(group)
    for what, refs in (("added", tensors.added), ("removed", tensors.removed)):
        counted[what] = sum(not ref.parameter for ref in refs)
    if counts := [f"{count:,} {what}" for what, count in counted.items() if count]:
        items.append(Item("~", f"shapes, scales and other constants: {', '.join(counts)}"))
    return items


def _row(change: TensorChange, detail: bool) -> list[str]:
    has_non_finite = any((change.new_nans, change.new_infs, change.gone_nans, change.gone_infs, change.mask_infs))
    return [
        change.label,
        change.new_type
        if change.old_type == change.new_type or not detail
        else f"{change.old_type} → {change.new_type}",
        "" if change.max_abs is None else f"{change.max_abs:.3g}",
        "" if change.relative_l2 is None or change.role == "activation-scale" else distance_text(change.relative_l2),
        "" if change.cosine is None or change.elements == 1 else f"{change.cosine:.4f}",
        change.note if detail or has_non_finite or not change.parameter else "",
    ]
