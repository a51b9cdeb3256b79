"""Pairs the nodes of two graphs by structure, since exporters renumber every name.

Nodes with a unique hash are paired first. Pairs then spread to their neighbours, highest score first, and skip nodes
that were added or removed. So twelve identical layers are distinguished by the path that leads to them. Each pair
does a bounded amount of work for each of its edges, so the time is linear apart from the priority queue.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import count, islice, product
from operator import attrgetter, eq

import numpy as np

from registry.diff.graph.chance_pairs import unpair_chance_pairs
from registry.diff.graph.in_place import pair_in_place
from registry.diff.graph.node_hashes import NodeHashes, kind_of
from registry.diff.graph.node_pairs import Pairing
from registry.diff.graph.unchanged_parts import pair_unchanged_parts
from registry.diff.graph.value_names import names_were_kept, output_names
from registry.diff.group_by_key import groups
from registry.model.dataflow import Flow, Node, Use
from registry.model.dtypes import Array
from registry.model.edges import int_array

_Key = Callable[[NodeHashes, Node], Hashable]
_Group = tuple[list[Node], list[Node]]

_MAX_CANDIDATES = 6  # up to this many similar nodes are all tried against each other
_MAX_EDGES = 16  # edges of a node that count towards a score
_MAX_SKIPPED = 3  # nodes in a row that can be skipped
_AMBIGUOUS = 100  # a penalty that ranks a guess behind every pair that has evidence
_EVIDENCE_SCORE = -50  # a minimum score that excludes guesses
_DETOUR = 20  # a penalty that discourages spreading in one direction, or skipping
_ANY_SCORE = -1000  # a minimum score that includes guesses
_NAMED_COST = 1.2  # how many times the best cost a pairing by names may have

# From the most specific to the least.
_KEYS: list[_Key] = [
    lambda hashes, node: (hashes.below[node.index], hashes.weights[node.index]),
    lambda hashes, node: hashes.below[node.index],
    lambda hashes, node: (hashes.near[node.index], hashes.weights[node.index]),
    lambda hashes, node: hashes.weights[node.index] or None,
    lambda hashes, node: hashes.near[node.index],
    lambda hashes, node: hashes.own[node.index],
]


def match(old: Flow, new: Flow) -> Pairing:
    return pair_in_place(old, new) or _Matcher(old, new).run()


class _Matcher:
    def __init__(self, old: Flow, new: Flow) -> None:
        self.old, self.new, self.pairs = old, new, Pairing(old, new)
        for olds, news in ((old.inputs, new.inputs), (old.outputs, new.outputs)):
            for key in (attrgetter("name"), attrgetter("port")):
                for before, after in groups(self._free(olds), self._free(news), key):
                    self.pairs.pair(before[0], after[0])
        self.ports = {node: number for number, pair in enumerate(self.pairs.new_of.items()) for node in pair}
        self.before, self.after = NodeHashes(old, self.ports), NodeHashes(new, self.ports)
        self.queue: list[tuple[float, int, int, Node, Node]] = []
        self.ambiguous_groups: list[_Group] = []
        self.tie_breaker = count()
        self.upward = self.downward = self.skipping = 0
        """Penalties for spreading in each direction, and for skipping a node."""

    def run(self) -> Pairing:
        self._anchor(self.before.position, self.after.position)
        if len(self.pairs.new_of) == len(self.old.nodes) == len(self.new.nodes):
            return self.pairs
        self._anchor(self.before.distinctive, self.after.distinctive)
        anchors, best, min_cost = self.pairs, None, self._min_cost()
        # It is enough to search around the edits, if that gives the least cost that any pairing could have.
        if unchanged := pair_unchanged_parts(self.before, self.after, anchors):
            self.pairs = unchanged
            self._spread_and_refine()
            if self._cost(self.pairs) <= min_cost:
                return self.pairs
        # One wrong pair can shift the match by a whole layer, so if the cost is high, retry favouring each direction.
        # In a uniform chain a changed node is easily skipped by mistake, so the last attempt penalises skipping.
        attempts = (0, 0, 0), (_DETOUR, 0, 0), (0, _DETOUR, 0), (0, 0, _DETOUR)
        for self.upward, self.downward, self.skipping in attempts:
            self.pairs = anchors.copy()
            self._spread_and_refine()
            best = min(best or self.pairs, self.pairs, key=self._cost)
            if self._cost(best) <= min_cost:
                return best
        assert best
        best = self._prefer_kept_names(anchors, best)
        unpair_chance_pairs(self.old, self.new, best)
        return best

    def _anchor(self, before: Sequence[int], after: Sequence[int]) -> None:
        """Pairs the unpaired nodes whose hash is unique among those of both graphs. The hash 0 stands for none."""
        old_keys, olds = _unique_hashes(before, self.pairs.new_of)
        new_keys, news = _unique_hashes(after, self.pairs.old_of)
        _, in_old, in_new = np.intersect1d(old_keys, new_keys, assume_unique=True, return_indices=True)
        order = np.argsort(olds[in_old])
        for old, new in zip(int_array(olds[in_old[order]]), int_array(news[in_new[order]]), strict=True):
            self.pairs.pair(self.old.nodes[old], self.new.nodes[new])

    def _prefer_kept_names(self, anchors: Pairing, best: Pairing) -> Pairing:
        """Retries from the nodes whose outputs kept their names.

        If rewrites separate layers that share their weights, structure alone cannot tell those layers apart.
        """
        self.pairs = anchors.copy()
        namesakes = self._unique_pairs(lambda _, node: (kind_of(node), output_names(node)) if node.proto else None)
        if all(best.new_of.get(old) is new for old, new in namesakes):
            return best
        for old, new in namesakes:
            self.pairs.pair(old, new)
        self.upward = self.downward = self.skipping = 0
        self._spread_and_refine()
        # Chance pairs lower the cost, so the true pairing may cost a little more. It never changes more nodes.
        fits = len(self.pairs.changed()) <= len(best.changed()) and self._cost(self.pairs) <= _NAMED_COST * self._cost(
            best
        )
        return self.pairs if fits and names_were_kept(self.old.nodes, self.new.nodes, self.pairs) else best

    def _spread_and_refine(self) -> None:
        self._spread()
        # Early pairs were chosen while half their neighbours were unpaired. Redo those that look like changes.
        for _ in range(2):
            if not self.pairs.changed():
                break
            kept = self.pairs.copy()
            for old in self._doubtful_nodes():
                self.pairs.unpair(old)
            self._spread()
            if self._cost(self.pairs) >= self._cost(kept):
                self.pairs = kept
                break
        for old in self._doubtful_nodes():
            if not old.is_port and self._is_stray(old, self.pairs.new_of[old]):
                self.pairs.unpair(old)

    def _spread(self) -> None:
        free = self._free(self.old.nodes)
        border = {end.node for node in free for end in node.users}
        border |= {end.node for node in free for end in node.links.values()}
        for old, new in self.pairs.new_of.items():
            if old in border:
                self._offer_neighbours(old, new)
        self._drain(_EVIDENCE_SCORE)
        seeds: list[_Key] = [lambda hashes, node: hashes.above[node.index], *_KEYS[1:5]]
        for keys in (seeds, [lambda _, node: (kind_of(node), node.name)]):
            olds, news = self._free(free), self._free(self.new.nodes)
            for old, new in [pair for key in keys for pair in self._unique_pairs(key, olds, news)]:
                self._offer(old, new, _AMBIGUOUS - 5)
            self._drain(_ANY_SCORE)
            while self.ambiguous_groups:
                self._pair_in_order(*self.ambiguous_groups.pop())
                self._drain(_ANY_SCORE)
        # Pair the identical nodes that no edge leads to, such as unused ones.
        olds, news = self._free(olds), self._free(news)
        for group in self._grouped(lambda hashes, node: hashes.position[node.index], olds, news):
            self._pair_in_order(*group)

    def _drain(self, min_score: int) -> None:
        """Pairs the queued candidates, best first, until none scores at least `min_score`."""
        while self.queue and -self.queue[0][0] >= min_score:
            priority, _, penalty, old, new = heapq.heappop(self.queue)
            if not (self.pairs.is_free(old) and self.pairs.is_free(new)):
                continue
            if self._score(old, new) - penalty < -priority:  # a neighbour has been paired elsewhere since
                self._offer(old, new, penalty)
            else:
                self.pairs.pair(old, new)
                self._offer_neighbours(old, new)

    def _offer(self, old: Node, new: Node, penalty: int) -> None:
        """Queues a candidate pair, if the two nodes are of the same kind."""
        if kind_of(old) == kind_of(new):
            heapq.heappush(self.queue, (penalty - self._score(old, new), next(self.tie_breaker), penalty, old, new))

    def _score(self, old: Node, new: Node) -> float:
        before, after, i, j = self.before, self.after, old.index, new.index
        score: float = 4 if before.own[i] == after.own[j] else 0
        if old.name == new.name:
            score += 0.5
        if before.above[i] == after.above[j]:
            score += 1
        if before.below[i] == after.below[j]:
            score += 1
        score += sum(map(eq, before.rings[i], after.rings[j]))
        if before.weights[i] or after.weights[j]:
            if before.weights[i] == after.weights[j]:
                score += 4
            if before.shapes[i] != after.shapes[j]:
                score -= 2
        agreeing, crossing = self._count_edges(old, new)
        return score + 3 * (min(agreeing, 3) - crossing)

    def _count_edges(self, old: Node, new: Node) -> tuple[int, int]:
        """Counts the edges to paired neighbours that the two nodes share, and those that lead to different nodes."""
        new_of, old_of, agreeing, crossing = self.pairs.new_of, self.pairs.old_of, 0, 0
        new_links = new.links
        for slot, link in islice(old.links.items(), _MAX_EDGES):
            if (other := new_links.get(slot)) and (source := new if link.node is old else new_of.get(link.node)):
                if other.node is source:
                    agreeing += 1
                elif other.node is new or other.node in old_of:
                    crossing += 1
        for use in old.users[:_MAX_EDGES]:
            if (user := new_of.get(use.node)) and (other := user.links.get(use.slot)):
                if other.node is new:
                    agreeing += 1
                elif other.node in old_of:
                    crossing += 1
        return agreeing, crossing

    def _offer_neighbours(self, old: Node, new: Node) -> None:
        free = self.pairs.is_free
        for slot, link in old.links.items():
            if (other := new.links.get(slot)) and free(link.node) and free(other.node):
                self._offer(link.node, other.node, self.upward)
                if not self._alike(link.node, other.node):
                    self._offer_beyond(
                        [link.node], [other.node], lambda node: (edge.node for edge in node.links.values()), self.upward
                    )
        if len(old.links) != len(new.links):  # its inputs have shifted
            self._offer_among(*(self._free(link.node for link in node.links.values()) for node in (old, new)))
        users = [[use for use in node.users if free(use.node)] for node in (old, new)]
        if not all(users):
            return
        old_use, new_use = users[0][0], users[1][0]
        if (
            len(users[0]) == len(users[1]) == 1
            and _edge_key(old_use) == _edge_key(new_use)
            and self._alike(old_use.node, new_use.node)
        ):
            self._offer(old_use.node, new_use.node, self.downward)  # a shortcut for by far the commonest case
            return
        settled = set()
        for before, after in groups(users[0], users[1], _edge_key):
            settled |= self._offer_among([use.node for use in before], [use.node for use in after])
        olds, news = ([use.node for use in uses if use.node not in settled] for uses in users)
        self._offer_beyond(olds, news, lambda node: (use.node for use in node.users), self.downward)

    def _offer_among(self, olds: list[Node], news: list[Node]) -> set[Node]:
        """Offers pairs among nodes in equivalent positions. Returns the nodes that need no wider search."""
        if len(olds) == len(news) == 1:
            pairs = {(olds[0], news[0]): None}
        else:
            pairs = dict.fromkeys(pair for key in _KEYS for pair in self._unique_pairs(key, olds, news))
        for old, new in pairs:
            self._offer(old, new, self.downward)
        settled = {node for pair in pairs if self._alike(*pair) for node in pair}
        olds, news = ([node for node in nodes if node not in settled] for nodes in (olds, news))
        if len(olds) * len(news) > _MAX_CANDIDATES**2:
            self.ambiguous_groups.append((olds, news))
            return settled | {*olds, *news}
        for old, new in product(olds, news):
            self._offer(old, new, _AMBIGUOUS)
        return settled

    def _offer_beyond(
        self, olds: list[Node], news: list[Node], step: Callable[[Node], Iterable[Node]], penalty: int
    ) -> None:
        """Offers pairs up to `_MAX_SKIPPED` steps away, in case the nodes between were added or removed."""
        if not (olds and news):
            return
        reached, penalty = [], penalty + self.skipping
        for nodes in (olds, news):
            distance = dict.fromkeys(nodes[: 2 * _MAX_CANDIDATES], 0)
            for depth in range(1, _MAX_SKIPPED + 1):
                if not (frontier := [node for node, steps in distance.items() if steps == depth - 1]):
                    break
                beyond = self._free(new_steps for node in frontier for new_steps in islice(step(node), _MAX_CANDIDATES))
                distance = dict.fromkeys(beyond[:_MAX_CANDIDATES], depth) | distance
            reached.append(distance)
        for before, after in groups(list(reached[0]), list(reached[1]), kind_of):
            # If several nodes of one kind are at the same distance, any pair of them is a guess.
            old_distances, new_distances = [*map(reached[0].__getitem__, before)], [*map(reached[1].__getitem__, after)]
            for old, new in product(before, after):
                old_steps, new_steps = reached[0][old], reached[1][new]
                ambiguity = _AMBIGUOUS if old_distances.count(old_steps) + new_distances.count(new_steps) > 2 else 0
                self._offer(old, new, penalty + 2 + old_steps + new_steps + ambiguity)

    def _pair_in_order(self, olds: list[Node], news: list[Node]) -> None:
        """Pairs indistinguishable nodes, such as identical branches, in order: any pairing is as good as another."""
        for key in _KEYS:
            for before, after in self._grouped(key, self._free(olds), self._free(news)):
                for old, new in zip(before, after, strict=False):
                    if self.pairs.is_free(old) and self.pairs.is_free(new):
                        self.pairs.pair(old, new)
                        self._offer_neighbours(old, new)
                        self._drain(_EVIDENCE_SCORE)

    def _alike(self, old: Node, new: Node) -> bool:
        return self.before.near[old.index] == self.after.near[new.index]

    def _doubtful_nodes(self) -> list[Node]:
        """Returns the paired old nodes that look changed, and the sources of their rewired inputs."""
        changed = self.pairs.changed()
        doubtful = list(changed)
        for old, new in changed.items():
            for slot in self.pairs.rewired(old, new):
                if slot in old.links:
                    doubtful.append(old.links[slot].node)
                if (link := new.links.get(slot)) and link.node in self.pairs.old_of:
                    doubtful.append(self.pairs.old_of[link.node])
        return [old for old in dict.fromkeys(doubtful) if old in self.pairs.new_of and old not in self.ports]

    def _is_stray(self, old: Node, new: Node) -> bool:
        """True if the pair shares no neighbour or distinctive weight, and is better reported as removed and added."""
        agreeing, crossing = self._count_edges(old, new)
        weights = self.before.distinctive[old.index]
        return not agreeing and crossing > 0 and not (weights and weights == self.after.distinctive[new.index])

    def _cost(self, pairs: Pairing) -> int:
        unpaired = len(self.old.nodes) + len(self.new.nodes) - 2 * len(pairs.new_of)
        return unpaired + len(pairs.changed())

    def _min_cost(self) -> int:
        """Returns a lower bound of the cost: a node with no equal in the other graph is an edit in any pairing."""
        before, after = Counter(self.before.own), Counter(self.after.own)
        return max((before - after).total(), (after - before).total())

    def _free(self, nodes: Iterable[Node]) -> list[Node]:
        new_of, old_of = self.pairs.new_of, self.pairs.old_of
        return list({node: None for node in nodes if node not in new_of and node not in old_of})

    def _grouped(self, key: _Key, olds: list[Node], news: list[Node]) -> Iterator[_Group]:
        return groups(olds, news, lambda node: key(self.before, node), lambda node: key(self.after, node))

    def _unique_pairs(self, key: _Key, *among: list[Node]) -> list[tuple[Node, Node]]:
        """Returns the pairs whose key is unique in both graphs, among the given nodes or else all unpaired ones."""
        olds, news = among or (self._free(self.old.nodes), self._free(self.new.nodes))
        before, after = _by_unique_key(key, self.before, olds), _by_unique_key(key, self.after, news)
        return [(old, new) for value, old in before.items() if old and (new := after.get(value))]


def _by_unique_key(key: _Key, hashes: NodeHashes, nodes: list[Node]) -> dict[Hashable, Node | None]:
    """Returns the node that has each key, or None for a key that several have."""
    by_key: dict[Hashable, Node | None] = {}
    for node in nodes:
        if (value := key(hashes, node)) is not None:
            by_key[value] = None if value in by_key else node
    return by_key


def _unique_hashes(hashes: Sequence[int], paired: Iterable[Node]) -> tuple[Array, Array]:
    """Returns the hashes that only one unpaired node has, and the indexes of those nodes."""
    keys = np.array(hashes)
    keys[[node.index for node in paired]] = 0
    keys, nodes, counts = np.unique(keys, return_index=True, return_counts=True)
    is_unique = (counts == 1) & (keys != 0)
    return keys[is_unique], nodes[is_unique]


def _edge_key(use: Use) -> Hashable:
    return use.output, use.slot, kind_of(use.node)
