"""Reads a query into a tree. AND binds tighter than OR, and `-` or NOT tighter than both."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from registry.records import limits
from registry.records.errors import BadInput, TooLarge
from registry.records.text import printable


@dataclass(frozen=True)
class Term:
    key: str | None
    """None for a bare word."""
    value: str
    start: int
    end: int


@dataclass(frozen=True)
class Not:
    part: "Node"


@dataclass(frozen=True)
class And:
    parts: tuple["Node", ...]


@dataclass(frozen=True)
class Or:
    parts: tuple["Node", ...]


Node = Term | Not | And | Or


class _Token(NamedTuple):
    text: str
    start: int
    end: int


# A word may hold quoted text, and a shape in brackets, with spaces inside.
_TOKEN = re.compile(r'[()]|-(?=\S)|(?:"(?:[^"\\]|\\.)*"|\[[^][()"]*]|[^\s()"])+|"')
_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"')
_KEY = re.compile(r"([A-Za-z][\w-]*):(.*)", re.DOTALL)


def fault(query: str, start: int, end: int, message: str) -> BadInput:
    """An error that points into the query."""
    pointer = " " * len(printable(query[:start])) + "^" * max(1, len(printable(query[start:end])))
    return BadInput(f"{printable(message)}\n  {printable(query)}\n  {pointer}", "bad-query")


def parse(query: str) -> Node:
    if len(query) > limits.QUERY_CHARS:
        raise TooLarge(f"A query may have {limits.QUERY_CHARS:,} characters, and this one has {len(query):,}.")
    if odd := re.search("[\0\ud800-\udfff]", query):
        raise fault(query, *odd.span(), "This is not text.")
    parser = _Parser(query)
    tree = parser.either(0) if parser.tokens else And(())
    if parser.tokens:
        raise parser.fault("This parenthesis closes nothing.")
    if len(terms(tree)) > limits.QUERY_TERMS:
        raise TooLarge(f"A query may have at most {limits.QUERY_TERMS} terms.")
    return tree


def terms(node: Node) -> list[Term]:
    if isinstance(node, Term):
        return [node]
    return terms(node.part) if isinstance(node, Not) else [term for part in node.parts for term in terms(part)]


def comparisons(value: str) -> list[tuple[str, str]]:
    """The signs and operands of a value such as `17`, `>=17` or `13..15`. All of them must hold."""
    sign = next((sign for sign in (">=", "<=", ">", "<", "=") if value.startswith(sign)), "")
    operand = value.removeprefix(sign)
    low, dots, high = operand.partition("..")
    if not dots or sign not in ("", "="):
        return [(sign or "=", operand)]
    return [(sign, end) for sign, end in ((">=", low), ("<=", high)) if end not in ("", "*")]


def quoted(value: str) -> str:
    """A value as it must be typed."""
    return '"' + re.sub(r'(["\\])', r"\\\1", value) + '"' if re.search(r'[\s()"]', value) else value


class _Parser:
    def __init__(self, query: str) -> None:
        self.query = query
        self.tokens = [_Token(found[0], *found.span()) for found in _TOKEN.finditer(query)][::-1]

    def either(self, depth: int) -> Node:
        parts = [self._all(depth)]
        while self._take("OR"):
            parts.append(self._all(depth))
        return parts[0] if len(parts) == 1 else Or(tuple(parts))

    def fault(self, message: str) -> BadInput:
        _, start, end = self.tokens[-1] if self.tokens else ("", len(self.query), len(self.query))
        return fault(self.query, start, end, message)

    def _all(self, depth: int) -> Node:
        parts = [self._one(depth)]
        while self.tokens and self.tokens[-1].text.upper() not in (")", "OR"):
            self._take("AND")
            parts.append(self._one(depth))
        return parts[0] if len(parts) == 1 else And(tuple(parts))

    def _one(self, depth: int) -> Node:
        if depth > limits.QUERY_DEPTH:
            raise TooLarge(f"A query may be nested at most {limits.QUERY_DEPTH} deep.")
        if not self.tokens or self.tokens[-1].text.upper() in (")", "OR", "AND"):
            raise self.fault("A term is missing here.")
        if self.tokens[-1].text == '"':
            raise self.fault("This quote is never closed.")
        if self._take("-") or self._take("NOT"):
            return Not(self._one(depth + 1))
        text, start, end = self.tokens.pop()
        if text == "(":
            inner = self.either(depth + 1)
            if not self._take(")"):
                raise fault(self.query, start, end, "This parenthesis is never closed.")
            return inner
        keyed = _KEY.fullmatch(text)
        value = _QUOTED.sub(lambda found: re.sub(r'\\(["\\])', r"\1", found[1]), keyed[2] if keyed else text)
        return Term(keyed[1].lower() if keyed else None, value, start, end)

    def _take(self, text: str) -> bool:
        return bool(self.tokens and self.tokens[-1].text.upper() == text and self.tokens.pop())
