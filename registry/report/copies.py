"""The sections of a diff report on a model's copies: one in another format, and those that were left behind."""

from registry.records.diff import Conversion, StaleCopy, ValuePair
from registry.records.graph import FORMAT_NAMES, Value
from registry.records.tensor_changes import TensorChanges
from registry.records.text import percent_text, plural
from registry.report.document import Item, Section

_ROUNDED = 0.002  # a relative L2 that float16 and a converter's arithmetic stay under


def stale_text(copy: StaleCopy) -> str:
    return f"{copy.path} still has {plural(copy.tensors, 'weight')} that {copy.source} has changed"


def stale_section(copies: list[StaleCopy]) -> Section:
    headline = f"{'A copy was' if len(copies) == 1 else f'{len(copies):,} copies were'} not made again."
    return Section("Stale", headline, "bad", [Item("!", stale_text(copy)) for copy in copies])


def conversion_section(conversion: Conversion, tensors: TensorChanges, detail: bool) -> Section:
    formats = f"{FORMAT_NAMES[conversion.old]} → {FORMAT_NAMES[conversion.new]}"
    section = Section("Formats", f"{formats}. {_origin_text(tensors)} Nodes are not compared.", "warn")
    section.items = [_value_item(pair) for pair in section.truncate(conversion.values, None if detail else 8)]
    return section


def _origin_text(tensors: TensorChanges) -> str:
    """Answers whether the new model was converted from the old."""
    counts, total = tensors.parameters, sum(tensors.parameters.values())
    if not total:
        return "The new model has no indexed weights to compare."
    exact = counts.get("identical", 0) + counts.get("rearranged", 0)
    moved = [change for change in tensors.changed if change.parameter and change.outcome == "moved"]
    rounded = sum(change.elements for change in moved if (change.relative_l2 or 0) < _ROUNDED)
    shares = {
        "have the same values": exact,
        "are the same but for rounding": rounded,
        "are close, as after quantising, folding or fine-tuning": counts.get("moved", 0) - rounded,
    }
    if not any(shares.values()):
        return "No weight has the values of an old one, so it is not a plain conversion of that model."
    parts = [f"{percent_text(count / total)} {text}" for text, count in shares.items() if count]
    return f"Of the new weights, {'; '.join(parts)}."


def _value_text(value: Value) -> str:
    return value.name if value.type == "unknown" else f"{value.name} {value.type}"


def _value_item(pair: ValuePair) -> Item:
    if not (pair.old and pair.new):
        value = pair.old or pair.new
        assert value
        return Item("-" if pair.old else "+", f"{pair.direction} {_value_text(value)} has no counterpart")
    texts = dict.fromkeys(map(_value_text, (pair.old, pair.new)))
    basis = "" if pair.paired_by == "name" else f" (paired by {pair.paired_by})"
    return Item("~" if len(texts) > 1 else "", f"{pair.direction} {' → '.join(texts)}{basis}")
