"""Finds which node of one graph is which of another, by structure, since exporters renumber every name.

Nodes that are unmistakable are paired first. Pairs then spread to their neighbours, the best supported first, and
step over nodes that were added or removed. So twelve look-alike layers are told apart by the way to them. Each pair
does a bounded amount of work for each of its edges, which keeps the whole linear but for the queue.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import count, islice, product
from operator import attrgetter

import numpy as np

from registry.diff.graph.node_hashes import NodeHashes, kind_of
from registry.diff.graph.node_pairs import Pairing
from registry.diff.group_by_key import groups
from registry.model.dataflow import Flow, Node, Use

_Key = Callable[[NodeHashes, Node], Hashable]
_Group = tuple[list[Node], list[Node]]

_FEW = 6  # look-alikes that are all tried against each other
_EDGES = 16  # of a node, that count towards a score
_REACH = 3  # nodes that can be stepped over
_DISTINCTIVE = 16  # elements; smaller constants repeat all over a graph
_AMBIGUOUS = 100  # a penalty that puts a guess behind every pair that has a reason
_REASONED = -50
_DETOUR = 20
_ANY = -1000

# From the most telling to the least.
_KEYS: list[_Key] = [
    lambda traits, node: (traits.below[node.index], traits.weights[node.index]),
    lambda traits, node: traits.below[node.index],
    lambda traits, node: (traits.near[node.index], traits.weights[node.index]),
    lambda traits, node: traits.weights[node.index] or None,
    lambda traits, node: traits.near[node.index],
    lambda traits, node: traits.own[node.index],
]


def match(old: Flow, new: Flow) -> Pairing:
    return _Matcher(old, new).run()


class _Matcher:
    def __init__(self, old: Flow, new: Flow) -> None:
        self.old, self.new, self.pairs = old, new, Pairing()
        for olds, news in ((old.inputs, new.inputs), (old.outputs, new.outputs)):
            for key in (attrgetter("name"), attrgetter("port")):
                for before, after in groups(self._free(olds), self._free(news), key):
                    self.pairs.join(before[0], after[0])
        self.ports = {node: number for number, pair in enumerate(self.pairs.new_of.items()) for node in pair}
        self.before, self.after = NodeHashes(old, self.ports), NodeHashes(new, self.ports)
        self.queue: list[tuple[float, int, int, Node, Node]] = []
        self.crowds: list[_Group] = []
        self.ticket = count()
        self.upward = self.downward = self.stepping = 0
        """Penalties for spreading in each direction, and for stepping over a node."""

    def run(self) -> Pairing:
        for old, new in self._unique(_place):
            self.pairs.join(old, new)
        if len(self.pairs.new_of) == len(self.old.nodes) == len(self.new.nodes):
            return self.pairs
        for old, new in self._unique(_distinctive_weights):
            self.pairs.join(old, new)
        anchors, best, least = self.pairs, None, self._least_cost()
        # One wrong step can slip a whole layer. So where the result looks costly, come at it from one end as well.
        # In a uniform chain a changed node is easily stepped over, so last of all go straight wherever that fits.
        attempts = (0, 0, 0), (_DETOUR, 0, 0), (0, _DETOUR, 0), (0, 0, _DETOUR)
        for self.upward, self.downward, self.stepping in attempts:
            self.pairs = anchors.copy()
            self._settle()
            best = min(best or self.pairs, self.pairs, key=self._cost)
            if self._cost(best) <= least:
                break
        assert best
        return best

    def _settle(self) -> None:
        self._spread()
        # An early choice was made with half its neighbours unknown. Ask again about those that look like changes.
        for _ in range(2):
            if not self.pairs.changed():
                break
            kept = self.pairs.copy()
            for old in self._doubtful():
                self.pairs.part(old)
            self._spread()
            if self._cost(self.pairs) >= self._cost(kept):
                self.pairs = kept
                break
        for old in self._doubtful():
            if old.proto is not None and self._is_stray(old, self.pairs.new_of[old]):
                self.pairs.part(old)

    def _spread(self) -> None:
        free = self._free(self.old.nodes)
        border = {end.node for node in free for end in node.users}
        border |= {end.node for node in free for end in node.links.values()}
        for old, new in self.pairs.new_of.items():
            if old in border:
                self._offer_neighbours(old, new)
        self._drain(_REASONED)
        seeds: list[_Key] = [lambda traits, node: traits.above[node.index], *_KEYS[1:5]]
        for keys in (seeds, [lambda _, node: (kind_of(node), node.name)]):
            olds, news = self._free(free), self._free(self.new.nodes)
            for old, new in [pair for key in keys for pair in self._unique(key, olds, news)]:
                self._offer(old, new, _AMBIGUOUS - 5)
            self._drain(_ANY)
            while self.crowds:
                self._pair_off(*self.crowds.pop())
                self._drain(_ANY)
        # Look-alikes that no edge leads to, such as unused nodes.
        for group in self._grouped(_place, self._free(olds), self._free(news)):
            self._pair_off(*group)

    def _drain(self, least: int) -> None:
        while self.queue and -self.queue[0][0] >= least:
            promised, _, penalty, old, new = heapq.heappop(self.queue)
            if not (self.pairs.is_free(old) and self.pairs.is_free(new)):
                continue
            if self._score(old, new) - penalty < -promised:  # a neighbour has been paired elsewhere since
                self._offer(old, new, penalty)
            else:
                self.pairs.join(old, new)
                self._offer_neighbours(old, new)

    def _offer(self, old: Node, new: Node, penalty: int) -> None:
        if kind_of(old) == kind_of(new):
            heapq.heappush(self.queue, (penalty - self._score(old, new), next(self.ticket), penalty, old, new))

    def _score(self, old: Node, new: Node) -> float:
        before, after, i, j = self.before, self.after, old.index, new.index
        score: float = 4 * (before.own[i] == after.own[j]) + 0.5 * (old.name == new.name)
        score += (before.above[i] == after.above[j]) + (before.below[i] == after.below[j])
        alike = before.near[i] == after.near[j]
        score += before.rings.shape[1] if alike else int(np.count_nonzero(before.rings[i] == after.rings[j]))
        if before.weights[i] or after.weights[j]:
            score += 4 * (before.weights[i] == after.weights[j]) - 2 * (before.shapes[i] != after.shapes[j])
        agreeing, crossing = self._edges(old, new)
        return score + 3 * (min(agreeing, 3) - crossing)

    def _edges(self, old: Node, new: Node) -> tuple[int, int]:
        """How many edges to paired neighbours the two have alike, and how many lead to different places."""
        new_of, old_of, agreeing, crossing = self.pairs.new_of, self.pairs.old_of, 0, 0
        ends = [(link, new.links.get(slot)) for slot, link in islice(old.links.items(), _EDGES)]
        ends += [
            (use.node.links[use.slot], new_of[use.node].links.get(use.slot))
            for use in old.users[:_EDGES]
            if use.node in new_of
        ]
        for link, other in ends:
            if other and (link.node is old or link.node in new_of):
                if other.node is (new if link.node is old else new_of[link.node]):
                    agreeing += 1
                elif other.node is new or other.node in old_of:
                    crossing += 1
        return agreeing, crossing

    def _offer_neighbours(self, old: Node, new: Node) -> None:
        free = self.pairs.is_free
        for slot, link in old.links.items():
            if (other := new.links.get(slot)) and free(link.node) and free(other.node):
                self._offer(link.node, other.node, self.upward)
                if not self._alike(link.node, other.node):
                    self._offer_beyond(
                        [link.node], [other.node], lambda node: (one.node for one in node.links.values()), self.upward
                    )
        if len(old.links) != len(new.links):  # its inputs have shifted
            self._offer_among(*(self._free(link.node for link in node.links.values()) for node in (old, new)))
        users = [[use for use in node.users if free(use.node)] for node in (old, new)]
        if not all(users):
            return
        one, two = users[0][0], users[1][0]
        if len(users[0]) == len(users[1]) == 1 and _way(one) == _way(two) and self._alike(one.node, two.node):
            self._offer(one.node, two.node, self.downward)  # what the rest comes to, in by far the commonest case
            return
        settled = set()
        for before, after in groups(users[0], users[1], _way):
            settled |= self._offer_among([use.node for use in before], [use.node for use in after])
        olds, news = ([use.node for use in uses if use.node not in settled] for uses in users)
        self._offer_beyond(olds, news, lambda node: (use.node for use in node.users), self.downward)

    def _offer_among(self, olds: list[Node], news: list[Node]) -> set[Node]:
        """Of nodes that are equally well placed. Gives those that need no look further afield."""
        if len(olds) == len(news) == 1:
            pairs = {(olds[0], news[0]): None}
        else:
            pairs = dict.fromkeys(pair for key in _KEYS for pair in self._unique(key, olds, news))
        for old, new in pairs:
            self._offer(old, new, self.downward)
        settled = {node for pair in pairs if self._alike(*pair) for node in pair}
        olds, news = ([node for node in nodes if node not in settled] for nodes in (olds, news))
        if len(olds) * len(news) > _FEW**2:
            self.crowds.append((olds, news))
            return settled | {*olds, *news}
        for old, new in product(olds, news):
            self._offer(old, new, _AMBIGUOUS)
        return settled

    def _offer_beyond(
        self, olds: list[Node], news: list[Node], step: Callable[[Node], Iterable[Node]], penalty: int
    ) -> None:
        if not (olds and news):
            return
        reached, penalty = [], penalty + self.stepping
        for nodes in (olds, news):
            distance = dict.fromkeys(nodes[: 2 * _FEW], 0)
            for far in range(1, _REACH + 1):
                edge = [node for node, steps in distance.items() if steps == far - 1]
                beyond = self._free(other for node in edge for other in islice(step(node), _FEW))
                distance = dict.fromkeys(beyond[:_FEW], far) | distance
            reached.append(distance)
        for before, after in groups(list(reached[0]), list(reached[1]), kind_of):
            # Of look-alikes at one distance, the way here does not say which is which.
            steps = [Counter(reached[0][node] for node in before), Counter(reached[1][node] for node in after)]
            for old, new in product(before, after):
                one, other = reached[0][old], reached[1][new]
                self._offer(old, new, penalty + 2 + one + other + _AMBIGUOUS * (steps[0][one] + steps[1][other] > 2))

    def _pair_off(self, olds: list[Node], news: list[Node]) -> None:
        """Many that nothing tells apart, such as identical branches: one way to pair them is as good as another."""
        for key in _KEYS:
            for before, after in self._grouped(key, self._free(olds), self._free(news)):
                for old, new in zip(before, after, strict=False):
                    if self.pairs.is_free(old) and self.pairs.is_free(new):
                        self.pairs.join(old, new)
                        self._offer_neighbours(old, new)
                        self._drain(_REASONED)

    def _alike(self, old: Node, new: Node) -> bool:
        return self.before.near[old.index] == self.after.near[new.index]

    def _doubtful(self) -> list[Node]:
        """The paired nodes that look changed, and those that feed them in another way than before."""
        changed = self.pairs.changed()
        doubtful = list(changed)
        for old, new in changed.items():
            for slot in self.pairs.rewired(old, new):
                doubtful += [old.links[slot].node] if slot in old.links else []
                if (link := new.links.get(slot)) and link.node in self.pairs.old_of:
                    doubtful.append(self.pairs.old_of[link.node])
        return [old for old in dict.fromkeys(doubtful) if old in self.pairs.new_of and old not in self.ports]

    def _is_stray(self, old: Node, new: Node) -> bool:
        """Better told as one node removed and another added than as one that moved away from all its neighbours."""
        agreeing, crossing = self._edges(old, new)
        weights = _distinctive_weights(self.before, old)
        return not agreeing and crossing > 0 and not (weights and weights == _distinctive_weights(self.after, new))

    def _cost(self, pairs: Pairing) -> int:
        unpaired = len(self.old.nodes) + len(self.new.nodes) - 2 * len(pairs.new_of)
        return unpaired + len(pairs.changed())

    def _least_cost(self) -> int:
        """Each node that has no equal in the other graph, wherever it is, is an edit in any pairing."""
        before, after = Counter(self.before.own), Counter(self.after.own)
        return max((before - after).total(), (after - before).total())

    def _free(self, nodes: Iterable[Node]) -> list[Node]:
        new_of, old_of = self.pairs.new_of, self.pairs.old_of
        return list({node: None for node in nodes if node not in new_of and node not in old_of})

    def _grouped(self, key: _Key, olds: list[Node], news: list[Node]) -> Iterator[_Group]:
        return groups(olds, news, lambda node: key(self.before, node), lambda node: key(self.after, node))

    def _unique(self, key: _Key, *among: list[Node]) -> list[tuple[Node, Node]]:
        """The pairs that alone have their key, among the given nodes or all that are free."""
        olds, news = among or (self._free(self.old.nodes), self._free(self.new.nodes))
        return [
            (before[0], after[0]) for before, after in self._grouped(key, olds, news) if len(before) == len(after) == 1
        ]


def _distinctive_weights(traits: NodeHashes, node: Node) -> int | None:
    return traits.weights[node.index] if any(one.elements >= _DISTINCTIVE for one in node.constants.values()) else None


def _place(traits: NodeHashes, node: Node) -> Hashable:
    return traits.above[node.index], traits.below[node.index]


def _way(use: Use) -> Hashable:
    return use.output, use.slot, kind_of(use.node)
