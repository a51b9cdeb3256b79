"""Edits a query as a click on a facet does, and leaves its other conditions as they were typed."""

from collections.abc import Callable

from registry.index.search.parser import Node, Not, Term, comparisons, conditions, quoted
from registry.records.text import fold


def _is_term(node: Node, key: str, value: str) -> bool:
    return isinstance(node, Term) and node.key == key and fold(node.value) == fold(value)


def _is_opset_bound(node: Node) -> bool:
    """`opset:13..15`, but not `opset:ai.onnx.ml=3`."""
    return isinstance(node, Term) and node.key == "opset" and not node.value[:1].isalpha()


class QueryEditor:
    def __init__(self, query: str) -> None:
        self._conditions = conditions(query)

    def has(self, key: str, value: str) -> bool:
        return any(_is_term(node, key, value) for node, _ in self._conditions)

    def toggled(self, key: str, value: str) -> str:
        added = "" if self.has(key, value) else f"{key}:{quoted(value)}"
        return self._edited(lambda node: _is_term(node, key, value), added)

    def excluding(self, key: str, value: str) -> str:
        return self._edited(
            lambda node: _is_term(node.part if isinstance(node, Not) else node, key, value), f"-{key}:{quoted(value)}"
        )

    def removals(self) -> list[tuple[str, str]]:
        """The text of each condition, and the query without it."""
        texts = dict.fromkeys(text for _, text in self._conditions)
        return [(text, " ".join(other for other in texts if other != text)) for text in texts]

    def opset_range(self) -> tuple[str, str]:
        """The lowest and highest opset that the query takes. An open end is empty."""
        low = high = ""
        for node, _ in self._conditions:
            if isinstance(node, Term) and _is_opset_bound(node):
                for sign, operand in comparisons(node.value):
                    if operand.isdecimal():
                        bound = str(int(operand) + {">": 1, "<": -1}.get(sign, 0))
                        low, high = low if "<" in sign else bound, high if ">" in sign else bound
        return low, high

    def with_opset_range(self, low: str, high: str) -> str:
        value = low if low == high else f"{low}..{high}" if low and high else f">={low}" if low else f"<={high}"
        return self._edited(_is_opset_bound, value and f"opset:{quoted(value)}")

    def _edited(self, is_dropped: Callable[[Node], bool], added: str) -> str:
        return " ".join([*(text for node, text in self._conditions if not is_dropped(node)), added]).strip()
