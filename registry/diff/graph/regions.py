"""Groups the changed nodes into regions, each with its neighbours, small enough to draw."""

from collections.abc import Callable, Iterator, Mapping

from registry.diff.graph.changes import shape_arithmetic
from registry.diff.graph.node_pairs import Pairing
from registry.model.dataflow import Flow, Node
from registry.records.diff import NodeState, Region, RegionNode

_MOST_REGIONS, _MOST_CHANGED, _MOST_NEIGHBOURS = 24, 16, 8


def changed_regions(old: Flow, new: Flow, pairs: Pairing) -> list[Region]:
    """Alike ones are folded. Shape arithmetic is left out, unless nothing else changed."""
    # The two graphs laid over each other: a paired node is known by its new self.
    states: dict[Node, NodeState] = {node: "removed" for node in old.nodes if pairs.is_free(node) and node.proto}
    for node in new.nodes:
        if (before := pairs.old_of.get(node)) and before in pairs.changed():
            states[node] = "changed"
        elif not before and node.proto:
            states[node] = "added"
    shapes = shape_arithmetic(old) | shape_arithmetic(new) if states else set()
    if computing := {node: state for node, state in states.items() if node not in shapes}:
        states = computing
    else:
        shapes = set()

    def sources(node: Node) -> dict[Node, NodeState]:
        before = node if states.get(node) == "removed" else pairs.old_of.get(node)
        olds = [pairs.new_of.get(link.node, link.node) for link in before.links.values()] if before else []
        news = [] if before is node else [link.node for link in node.links.values()]
        return {
            one: "same" if one in olds and one in news else "added" if one in news else "removed"
            for one in (olds + news)[:64]
        }

    def around(node: Node) -> Iterator[Node]:
        yield from (one for one in sources(node) if one not in shapes)
        for own in filter(None, (node, pairs.old_of.get(node))):
            yield from (pairs.new_of.get(use.node, use.node) for use in own.users[:64] if use.node not in shapes)

    regions: dict[object, Region] = {}
    seen: set[Node] = set()
    for start in (node for node in states if node not in seen):
        members = _grown(start, seen, states, around)
        context = [one for node in members for one in around(node) if one not in members]
        drawn = members + list(dict.fromkeys(context))[:_MOST_NEIGHBOURS]
        edges = [
            (drawn.index(source), target, state)
            for target, node in enumerate(drawn)
            for source, state in sources(node).items()
            if source in drawn and (source in members or node in members)
        ]
        nodes = [RegionNode(node.op, node.name, states.get(node, "same")) for node in drawn]
        alike = tuple(sorted((node.op, states[node]) for node in members))
        regions.setdefault(alike, Region(nodes, edges, 0)).count += 1
    return sorted(regions.values(), key=lambda region: -region.count)[:_MOST_REGIONS]


def _grown(
    start: Node, seen: set[Node], states: Mapping[Node, NodeState], around: Callable[[Node], Iterator[Node]]
) -> list[Node]:
    """The changed nodes that touch it, and those that took its place between the same neighbours."""
    members = [start]
    seen.add(start)
    for node in members:  # grows
        near = list(around(node))
        beside = [
            two
            for one in near[:4]
            if one not in states and len(one.users) < 3
            for two in around(one)
            if states.get(two) not in (states[node], "changed")
        ]
        for one in near + beside * (states[node] != "changed"):
            if one in states and one not in seen and len(members) < _MOST_CHANGED:
                seen.add(one)
                members.append(one)
    return members
