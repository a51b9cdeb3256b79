"""Groups the changed nodes into regions, each with its neighbours, small enough to draw."""

from collections.abc import Callable, Iterator, Mapping

from registry.diff.graph.changes import shape_arithmetic
from registry.diff.graph.node_pairs import Pairing
from registry.model.dataflow import Flow, Node
from registry.records.node_changes import NodeState, Region, RegionNode

_MAX_REGIONS, _MAX_CHANGED, _MAX_NEIGHBOURS = 24, 16, 8


def changed_regions(old: Flow, new: Flow, pairs: Pairing) -> list[Region]:
    """Returns each distinct region once, with a count. Shape arithmetic is left out, unless nothing else changed."""
    # Overlay the two graphs: a pair is represented by its new node.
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
            source: "same" if source in olds and source in news else "added" if source in news else "removed"
            for source in (olds + news)[:64]
        }

    def neighbours(node: Node) -> Iterator[Node]:
        yield from (source for source in sources(node) if source not in shapes)
        for own in filter(None, (node, pairs.old_of.get(node))):
            yield from (pairs.new_of.get(use.node, use.node) for use in own.users[:64] if use.node not in shapes)

    regions: dict[object, Region] = {}
    seen: set[Node] = set()
    for start in (node for node in states if node not in seen):
        members = _grow_region(start, seen, states, neighbours)
        context = [neighbour for node in members for neighbour in neighbours(node) if neighbour not in members]
        drawn = members + list(dict.fromkeys(context))[:_MAX_NEIGHBOURS]
        edges = [
            (drawn.index(source), target, state)
            for target, node in enumerate(drawn)
            for source, state in sources(node).items()
            if source in drawn and (source in members or node in members)
        ]
        nodes = [RegionNode(node.op, node.name, states.get(node, "same")) for node in drawn]
        signature = tuple(sorted((node.op, states[node]) for node in members))
        regions.setdefault(signature, Region(nodes, edges, 0)).count += 1
    return sorted(regions.values(), key=lambda region: -region.count)[:_MAX_REGIONS]


def _grow_region(
    start: Node, seen: set[Node], states: Mapping[Node, NodeState], neighbours: Callable[[Node], Iterator[Node]]
) -> list[Node]:
    """Returns `start`, the changed nodes connected to it, and those that replaced them between the same neighbours."""
    members = [start]
    seen.add(start)
    for node in members:  # the loop appends to it
        candidates = list(neighbours(node))
        if states[node] != "changed":
            candidates += [
                sibling
                for neighbour in candidates[:4]
                if neighbour not in states and len(neighbour.users) < 3
                for sibling in neighbours(neighbour)
                if states.get(sibling) not in (states[node], "changed")
            ]
        for candidate in candidates:
            if candidate in states and candidate not in seen and len(members) < _MAX_CHANGED:
                seen.add(candidate)
                members.append(candidate)
    return members
