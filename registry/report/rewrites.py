"""Writes rewrites as text, such as `13 x (9 nodes) became LayerNormalization`."""

from collections.abc import Hashable

from registry.records.node_changes import Rewrite
from registry.records.text import plural

_MAX_NAMED = 4  # a side of more nodes is counted, not spelled out


def count_prefix(count: int) -> str:
    return f"{count:,} x " if count > 1 else ""


def ops_text(ops: dict[str, int]) -> str:
    return ", ".join(count_prefix(count) + op for op, count in ops.items())


def side_text(ops: dict[str, int], most: int | None = _MAX_NAMED) -> str:
    size = sum(ops.values())
    if size == 1:
        return ops_text(ops)
    return f"({ops_text(ops)})" if most is None or size <= most else f"({size:,} nodes)"


def rewrite_text(variants: list[Rewrite]) -> str:
    """Describes rewrites that have the same old nodes and the same main op."""
    first, count = variants[0], sum(rewrite.count for rewrite in variants)
    sizes = [sum(rewrite.new.values()) for rewrite in variants]
    if first.main_op is None or (len(variants) == 1 and sizes[0] <= 2):
        new = side_text(first.new)
    elif len(set(sizes)) == 1:
        new = f"{first.main_op} and {plural(sizes[0] - 1, 'other node')}"
    else:
        more = sum(rewrite.count * (size - 1) for rewrite, size in zip(variants, sizes, strict=True))
        new = f"{first.main_op}, with {plural(more, 'other node')} in all"
    return f"{count_prefix(count)}{side_text(first.old)} became {new}"


def full_rewrite_text(rewrite: Rewrite) -> str:
    return f"{count_prefix(rewrite.count)}{side_text(rewrite.old, None)} became {side_text(rewrite.new, None)}"


def rewrite_lines(rewrites: list[Rewrite], most: int) -> list[str]:
    """Returns about `most` lines, which account for every node of every rewrite."""
    groups: dict[Hashable, list[Rewrite]] = {}
    for position, rewrite in enumerate(rewrites):
        groups.setdefault((frozenset(rewrite.old.items()), rewrite.main_op or position), []).append(rewrite)
    ranked = sorted(groups.values(), key=lambda variants: -sum(_node_counts(variants)))
    if len(ranked) <= most + 1:
        return [rewrite_text(variants) for variants in ranked]
    rest = [rewrite for variants in ranked[most:] for rewrite in variants]
    old, new = _node_counts(rest)
    others = f"in {sum(rewrite.count for rewrite in rest):,} other rewrites, {old:,} nodes became {new:,}"
    return [*map(rewrite_text, ranked[:most]), others]


def _node_counts(rewrites: list[Rewrite]) -> tuple[int, int]:
    return (
        sum(rewrite.count * sum(rewrite.old.values()) for rewrite in rewrites),
        sum(rewrite.count * sum(rewrite.new.values()) for rewrite in rewrites),
    )
