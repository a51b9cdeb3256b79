"""The weights section of a diff report: what share is identical, how far the rest moved, and what is new."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from registry.records.diff import GraphDiff
from registry.records.tensor_changes import Outcome, TensorChange, TensorChanges, TensorRef
from registry.records.text import first_few, percent_text, plural
from registry.records.units import count_text
from registry.report.classical import forest_text, structure_items
from registry.report.document import Item, Section

_SHARES: dict[Outcome, str] = {
    "rearranged": "the same values, rearranged",
    "moved": "moved",
    "reordered": "in another order",
    "zeroed": "zeroed",
    "replaced": "replaced",
    "added": "added",
    "resized": "in resized tensors",
    "non-finite": "in tensors whose NaNs or infinities differ",
    "not-comparable": "not comparable",
}
_HAZARDS = {
    "zero-scale": "a scale is 0, which loses every value",
    "infinite-scale": "a scale is infinite, which loses every value",
    "zero-epsilon": "an epsilon became 0, so constant values give NaN",
}
_RECALIBRATED = 10  # times: another calibration set changes a scale by less


def distance_text(relative_l2: float) -> str:
    """Writes a relative L2 as a percentage of three digits: float16 moves a weight by 0.02%."""
    percent = 100 * relative_l2
    if percent and not 1e-4 <= percent < 1e9:
        return f"{percent:.3g}%"
    return (
        f"{percent:,.0f}%"
        if percent >= 100
        else np.format_float_positional(percent, 3, fractional=False, trim="-") + "%"
    )


def weights_section(graph: GraphDiff, detail: bool) -> Section | None:
    tensors, total = graph.tensors, graph.new_weights.parameters
    if tensors:
        section = _headline(tensors)
        section.headline = f"{forest_text(graph.classical)} {section.headline}".strip()
    elif graph.classical:
        section = Section("Weights", f"The same {count_text(total)} parameters, in other places.")
    elif total or tensors.hazards:
        section = Section("Weights", f"Identical: all {count_text(total)} parameters.", "good")
    else:
        return None
    most = len(tensors.changed) + len(tensors.added) + len(tensors.hazards) if detail else 3
    section.items = _alarms(tensors, most) + structure_items(graph.classical)
    if section.items:
        section.tone = "bad"
    harmless = {
        "NaNs gone from": [(change.label, change.gone_nans) for change in tensors.changed],
        "infinities gone from": [(change.label, change.gone_infs) for change in tensors.changed],
        "a mask's fill became infinite in": [(change.label, change.mask_infs) for change in tensors.changed],
    }
    section.items += _count_items("~", harmless, most) + _conversions(tensors)
    if detail:
        rows = tensors.changed
        for sign, refs in (("+", tensors.added), ("-", tensors.removed)):
            section.items += [Item(sign, f"{ref.label} {ref.type}") for ref in refs]
    else:
        rows = [change for change in _distinct(tensors.changed) if change.acts_on_outputs and change.max_abs]
        section.items += _weight_items(tensors) + _constant_items(graph, rows)
    section.columns = ["most changed", "type", ">max abs", ">relative L2", ">cosine", "note"]
    section.rows = [_row(change, detail) for change in section.truncate(rows, None if detail else 5)]
    return section


def _distinct(changes: Iterable[TensorChange]) -> list[TensorChange]:
    """One tensor may have taken the place of several. It is shown once, where it changed most."""
    by_tensor: dict[tuple[str, str], TensorChange] = {}
    for change in changes:
        by_tensor.setdefault((change.new, change.label), change)
    return list(by_tensor.values())


def _weights(tensors: TensorChanges, outcome: Outcome) -> list[TensorChange]:
    return _distinct(change for change in tensors.changed if change.parameter and change.outcome == outcome)


def _headline(tensors: TensorChanges) -> Section:
    counts, total = tensors.parameters, sum(tensors.parameters.values())
    removed = sum(ref.elements for ref in tensors.removed if ref.parameter)
    sentences = []
    if scales := _scales(tensors):
        sentences.append(f"{plural(len(scales), 'activation scale')} changed: {_factor_text(scales)}.")
    if counts.keys() <= {"identical", "rearranged"} and not removed:
        constants = [change for change in tensors.changed if not change.parameter]
        parts = [f"The same {count_text(total)} parameters"] if total else []
        if rearranged := counts.get("rearranged"):
            parts.append(f"{percent_text(rearranged / total)} are rearranged")
        elif _weights(tensors, "identical"):
            parts.append("some are stored differently")
        if len(constants) > len(scales) or tensors.added or tensors.removed:
            parts.append(f"{'some' if total else 'Some'} constants differ")
        if parts:
            sentences.append("; ".join(parts) + ".")
        acts = any(change.acts_on_outputs and change.max_abs for change in constants)
        return Section("Weights", " ".join(sentences), "warn" if acts else "plain")
    parts = (
        [f"{percent_text(counts.get('identical', 0) / total)} of {count_text(total)} parameters identical"]
        if total
        else []
    )
    for outcome, text in _SHARES.items():
        if outcome in counts:
            parts.append(f"{percent_text(counts[outcome] / total)} {text}")
            if outcome == "moved":
                median = _median_distance(_weights(tensors, outcome))
                parts[-1] += f", by {distance_text(float(f'{median:.2g}'))} (median relative L2)"
    if removed:
        parts.append(f"{count_text(removed)} parameters removed")
    shares = "; ".join(parts)
    return Section("Weights", " ".join([*sentences, f"{shares[0].upper()}{shares[1:]}."]), "warn")


def _median_distance(changes: list[TensorChange]) -> float:
    """Each tensor counts by its size. Most tensors are small biases, which would otherwise decide."""
    ordered = sorted(changes, key=lambda change: change.relative_l2 or 0)
    running = np.cumsum([change.elements for change in ordered])
    return ordered[np.searchsorted(running, running[-1] / 2, side="right")].relative_l2 or 0


def _scales(tensors: TensorChanges) -> list[TensorChange]:
    return _distinct(change for change in tensors.changed if change.role == "activation-scale" and change.max_abs)


def _times(change: TensorChange) -> float:
    return max(change.factor, 1 / change.factor) if change.factor else 1


def _factor_text(scales: Sequence[TensorChange]) -> str:
    worst = max(scales, key=_times)
    if not worst.factor:
        return "to or from 0"
    up_to = "up to " if len(scales) > 1 else ""
    if _times(worst) < 2:
        return f"by {up_to}{distance_text(abs(worst.factor - 1))}"
    times = f"{_times(worst):,.0f}" if 10 <= _times(worst) < 1e9 else f"{_times(worst):.2g}"
    return f"{up_to}{times} times {'larger' if worst.factor > 1 else 'smaller'}"


def _alarms(tensors: TensorChanges, most: int) -> list[Item]:
    """Returns the changes that are seldom intended."""
    lists = {
        text: [hazard.label for hazard in tensors.hazards if hazard.problem == key] for key, text in _HAZARDS.items()
    }
    lists |= {
        f"scales that changed over {_RECALIBRATED} times, so check the calibration": [
            change.label for change in _scales(tensors) if _times(change) > _RECALIBRATED
        ],
        "all zeros now": [change.label for change in _weights(tensors, "zeroed")],
        "the same values in another order, which the graph reads as before": [
            change.label for change in _weights(tensors, "reordered")
        ],
    }
    named = [Item("!", f"{what}: {first_few(labels, most)}") for what, labels in lists.items() if labels]
    return _count_items("!", tensors.non_finite(), most) + named


def _count_items(sign: str, counts: dict[str, list[tuple[str, int]]], most: int) -> list[Item]:
    texts = {
        what: first_few((f"{label} ({count:,})" for label, count in group if count), most)
        for what, group in counts.items()
    }
    return [Item(sign, f"{what} {where}") for what, where in texts.items() if where]


def _conversions(tensors: TensorChanges) -> list[Item]:
    types = {change.new: (change.old_type, change.new_type) for change in tensors.changed if change.parameter}
    counts = Counter((old.partition("[")[0], new.partition("[")[0]) for old, new in types.values())
    return [
        Item("~", f"{plural(count, 'tensor')} {old} → {new}")
        for (old, new), count in counts.most_common()
        if old != new
    ]


def _weight_items(tensors: TensorChanges) -> list[Item]:
    def largest_first(outcome: Outcome) -> list[TensorChange]:
        return sorted(_weights(tensors, outcome), key=lambda change: -change.elements)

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
        Item(sign, f"{what}: {first_few(names, 4 if what.startswith('new') else 2)}")
        for (sign, what), names in lists.items()
        if names
    ]


def _constant_items(graph: GraphDiff, ranked: list[TensorChange]) -> list[Item]:
    """Lists the constants that are not weights and not in the table. Those that changed alike share a line."""
    tensors, in_table = graph.tensors, {change.new for change in ranked}
    # Where the shape arithmetic was rewritten, other shapes and axes are a matter of course.
    sides = graph.nodes.added, graph.nodes.removed
    routine = ["index"] if all(any(node.shape_arithmetic for node in side) for side in sides) else []
    changed = _distinct(change for change in tensors.changed if not change.parameter and change.new not in in_table)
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
        "" if change.relative_l2 is None else distance_text(change.relative_l2),
        "" if change.cosine is None or change.elements == 1 else f"{change.cosine:.4f}",
        change.note if detail or has_non_finite or not change.parameter else "",
    ]
