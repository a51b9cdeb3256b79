"""Divides the removed and added nodes into edits. An edit that has both is a rewrite.

An edit ends at a value that both graphs compute, and reaches upstream to the previous such values. So neighbouring
rewrites stay apart, and each is found whole. Nothing here iterates over a set, whose order differs between runs.
"""

from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

from registry.diff.graph.node_pairs import Pairing
from registry.diff.graph.op_roles import is_generic, is_matrix, main_node
from registry.diff.graph.same_values import same_values
from registry.model.dataflow import Node
from registry.records.node_changes import Replacement, Rewrite


class Edit(NamedTuple):
    old: list[Node]
    new: list[Node]


Pattern = tuple[Rewrite, list[Edit]]
"""Edits with the same op types, and their description. One side is empty if they only add or only remove."""


def find_edits(
    removed: list[Node], added: list[Node], pairs: Pairing, anchors: list[tuple[Node, Node]], ignored: set[Node]
) -> list[Edit]:
    """Puts each node that is not `ignored` in exactly one edit. `removed` and `added` are in topological order."""
    removed, added = ([node for node in nodes if node not in ignored] for nodes in (removed, added))
    parents = {node: node for node in removed + added}

    def root(node: Node) -> Node:
        while parents[node] is not node:
            parents[node] = parents[parents[node]]
            node = parents[node]
        return node

    ends: set[Node] = set()
    for old, new in same_values(removed, added, pairs, anchors, ignored):
        if old in parents and new in parents:
            ends.update((old, new))
            parents[root(new)] = root(old)
    for node in parents:
        # A node that serves several edits, such as the quantiser of a shared input, joins only the first.
        if node not in ends and (user := next((use.node for use in node.users if use.node in parents), None)):
            parents[root(node)] = root(user)
    edits: dict[Node, Edit] = {}
    for side, nodes in enumerate((removed, added)):
        for node in nodes:
            edits.setdefault(root(node), Edit([], []))[side].append(node)
    return list(edits.values())


def anchors_by_order(edits: list[Edit], anchors: list[tuple[Node, Node]]) -> list[tuple[Node, Node]]:
    """Pairs the nodes of an edit that spans several layers, if both sides apply matrices of the same sizes in turn."""

    def matrix_sizes(node: Node) -> list[int]:
        return [tensor.elements for tensor in node.constants.values() if is_matrix(tensor)]

    anchored, more = {node for pair in anchors for node in pair}, list[tuple[Node, Node]]()
    for edit in edits:
        olds, news = ([node for node in nodes if matrix_sizes(node) and node not in anchored] for nodes in edit)
        if len(olds) > 1 and list(map(matrix_sizes, olds)) == list(map(matrix_sizes, news)):
            more += [pair for pair in zip(olds, news, strict=True) if not any(map(is_generic, pair))]
    return more


def group_by_pattern(edits: list[Edit]) -> list[Pattern]:
    """Groups the edits that have the same op types. The rewrites come first, those of the most nodes foremost."""
    groups: dict[Hashable, list[Edit]] = {}
    for edit in edits:
        groups.setdefault(tuple(tuple(sorted(node.op for node in nodes)) for nodes in edit), []).append(edit)
    patterns = []
    for group in groups.values():
        old, new = (dict(Counter(node.op for node in nodes)) for nodes in group[0])
        main = main_node(group[0].new)
        patterns.append((Rewrite(old, new, main.op if main else None, len(group)), group))
    return sorted(
        patterns, key=lambda pattern: (not all(pattern[1][0]), -pattern[0].count * sum(map(len, pattern[1][0])))
    )


def count_replacements(edits: list[Edit], anchors: list[tuple[Node, Node]]) -> list[Replacement]:
    """Counts the old nodes that have one clear successor: by its weight, or as the main node of the same rewrite."""
    successors = dict(anchors)
    for edit in edits:
        old, new = map(main_node, edit)
        if old and new and (len(edit.old) == len(edit.new) == 1 or not (is_generic(old) or is_generic(new))):
            successors.setdefault(old, new)
    counts = Counter((old.op, new.op) for old, new in successors.items() if old.op != new.op)
    return [Replacement(*ops, count) for ops, count in sorted(counts.items(), key=lambda item: (-item[1], item[0]))]
