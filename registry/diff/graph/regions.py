"""Gives one example of each pattern of change, whole and with its neighbours, for drawing."""

from collections.abc import Hashable

from registry.diff.graph.node_pairs import Pairing
from registry.diff.graph.rewrites import Pattern
from registry.model.dataflow import Node
from registry.records.node_changes import NodeChange, NodeState, Region, RegionNode

_MAX_NEIGHBOURS = 12


def changed_regions(
    pairs: Pairing, patterns: list[Pattern], changed: dict[Node, NodeChange], ignored: set[Node]
) -> list[Region]:
    """`patterns` starts with the rewrites. `changed` is keyed by the new node. No `ignored` node is a neighbour."""
    regions = []
    for position, (rewrite, edits) in enumerate(patterns):
        example = min(edits, key=lambda edit: sum(len(node.users) for node in edit.old + edit.new))  # the plainest
        regions.append(_region(example.old, example.new, len(edits), pairs, ignored))
        regions[-1].rewrite = position if rewrite.old and rewrite.new else None
    alike: dict[Hashable, Region] = {}
    for node, change in changed.items():
        names = [attribute.name for attribute in change.attributes] + ["inputs"] * bool(change.inputs)
        if (key := (node.op, *names)) not in alike:
            alike[key] = _region([pairs.old_of[node]], [node], 0, pairs, ignored)
            alike[key].changes = names
        alike[key].count += 1
    return regions + sorted(alike.values(), key=lambda region: -region.count)


def _region(olds: list[Node], news: list[Node], count: int, pairs: Pairing, ignored: set[Node]) -> Region:
    """Overlays the two graphs. A pair of nodes is represented by its new node."""

    def overlaid(node: Node) -> Node:
        return pairs.new_of.get(node, node)

    members = dict.fromkeys(map(overlaid, olds + news))
    unpaired: dict[Node, NodeState] = {}
    neighbours: dict[Node, None] = {}
    sides: list[tuple[list[Node], NodeState]] = [(olds, "removed"), (news, "added")]
    for nodes, state in sides:
        sources = [link.node for node in nodes for link in node.links.values()]
        around = sources + [use.node for node in nodes for use in node.users]
        unpaired |= {node: state for node in nodes + around if pairs.is_free(node)}
        neighbours |= {overlaid(node): None for node in around if node not in ignored and overlaid(node) not in members}
    positions = {node: at for at, node in enumerate([*members, *list(neighbours)[:_MAX_NEIGHBOURS]])}

    region = Region([], [], count, more_neighbours=len(members) + len(neighbours) - len(positions))
    for node, target in positions.items():
        before = node if unpaired.get(node) == "removed" else pairs.old_of.get(node)
        state = unpaired.get(node) or ("changed" if before in pairs.changed() else "same")
        old_name = before.name if before and before is not node else None
        region.nodes.append(RegionNode(node.op, node.name, state, node not in members, old_name))
        old_sources = dict.fromkeys(overlaid(link.node) for link in before.links.values()) if before else {}
        new_sources = dict.fromkeys(link.node for link in node.links.values()) if before is not node else {}
        for source in old_sources | new_sources:
            state = "added" if source not in old_sources else "same" if source in new_sources else "removed"
            # An edge between neighbours matters if it is the one that the region's nodes interrupt.
            if source in positions and (
                node in members or source in members or (state != "same" and not (olds and news))
            ):
                region.edges.append((positions[source], target, state))
    return region
