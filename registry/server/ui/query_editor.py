"""Edits a query as a click on a facet does, and leaves the rest as it was typed."""

import re
from itertools import accumulate

from registry.index.search.parser import And, Or, Term, parse, quoted, terms
from registry.records.text import fold


class QueryEditor:
    def __init__(self, query: str) -> None:
        self._query, self._tree = query, parse(query)
        steps = [{"(": 1, ")": -1}.get(char, 0) for char in query]
        for term in terms(self._tree):  # a parenthesis in quotes is text
            steps[term.start : term.end] = [0] * (term.end - term.start)
        depths = list(accumulate(steps))
        parts = self._tree.parts if isinstance(self._tree, And) else (self._tree,)
        # Only terms outside all parentheses can be taken out without a change of meaning to the others.
        self._terms = {
            (part.key, fold(part.value)): part for part in parts if isinstance(part, Term) and not depths[part.start]
        }

    def has(self, key: str, value: str) -> bool:
        return (key, fold(value)) in self._terms

    def toggled(self, key: str, value: str) -> str:
        if term := self._terms.get((key, fold(value))):
            before, joined = re.subn(r"(?i)(?<=[\s)])AND$", "", self._query[: term.start].strip())
            after = self._query[term.end :].strip()
            after = after if joined else re.sub(r"(?i)^AND(?=[\s(])", "", after)
            rest = QueryEditor(f"{before.strip()} {after.strip()}".strip())
            return rest.toggled(key, value) if rest.has(key, value) else rest._query  # it may have been typed twice
        kept = f"({self._query.strip()})" if isinstance(self._tree, Or) else self._query.strip()
        return f"{kept} {key}:{quoted(value)}".strip()
