"""Edits a query as a click on a facet does, and leaves the rest as it was typed."""

from registry.index.query.parser import And, Or, Term, parse, quoted
from registry.records.text import fold


class QueryEditor:
    def __init__(self, query: str) -> None:
        self._query, self._tree = query, parse(query)
        parts = self._tree.parts if isinstance(self._tree, And) else (self._tree,)
        # Only terms outside all parentheses can be taken out without a change of meaning to the others.
        outer = (
            one
            for one in parts
            if isinstance(one, Term) and query.count("(", 0, one.start) == query.count(")", 0, one.start)
        )
        self._terms = {(term.key, fold(term.value)): term for term in outer}

    def has(self, key: str, value: str) -> bool:
        return (key, fold(value)) in self._terms

    def toggled(self, key: str, value: str) -> str:
        if term := self._terms.get((key, fold(value))):
            before, after = self._query[: term.start].strip(), self._query[term.end :].strip()
            if before.upper().split()[-1:] == ["AND"]:
                before = before[:-3]
            elif after.upper().split()[:1] == ["AND"]:
                after = after[3:]
            return f"{before.strip()} {after.strip()}".strip()
        rest = f"({self._query.strip()})" if isinstance(self._tree, Or) else self._query.strip()
        return f"{rest} {key}:{quoted(value)}".strip()
