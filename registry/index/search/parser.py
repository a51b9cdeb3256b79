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


TRY = "\nTry this query: "
"""In an error's message, what comes before the corrected query."""


def query_error(query: str, start: int, end: int, message: str, corrected: str | None = None) -> BadInput:
    """An error that quotes the query and underlines the part from `start` to `end`."""
    pointer = " " * len(printable(query[:start])) + "^" * max(1, len(printable(query[start:end])))
    advice = TRY + printable(re.sub(r"[\t\r\n]", " ", corrected)) if corrected else ""
    return BadInput(f"{printable(message)}\n  {printable(query)}\n  {pointer}{advice}", "bad-query")


def parse(query: str) -> Node:
    return _parse(query)[0]


def _parse(query: str) -> tuple[Node, "_Parser"]:
    if len(query) > limits.QUERY_CHARS:
        raise TooLarge(f"A query may have {limits.QUERY_CHARS:,} characters, and this one has {len(query):,}.")
    if invalid := re.search("[\0\ud800-\udfff]", query):
        raise query_error(query, *invalid.span(), "This character is not valid in a query.")
    parser = _Parser(query)
    tree = parser.parse_or(0) if parser.tokens else And(())
    if parser.tokens:
        raise parser.query_error("This parenthesis closes nothing.")
    if len(terms(tree)) > limits.QUERY_TERMS:
        raise TooLarge(f"A query may have at most {limits.QUERY_TERMS} terms.")
    return tree, parser


def conditions(query: str) -> list[tuple[Node, str]]:
    """The parts of a query that must all hold, each with its text. `a OR b` is one part, in parentheses."""
    tree, parser = _parse(query)
    return [(tree, f"({query.strip()})")] if parser.has_outer_or else parser.outer_parts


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
    """The value as it must be typed in a query: in quotes if it has spaces, parentheses or quotes."""
    return '"' + re.sub(r'(["\\])', r"\\\1", value) + '"' if re.search(r'[\s()"]', value) else value


class _Parser:
    def __init__(self, query: str) -> None:
        self.query = query
        self.tokens = [_Token(match[0], *match.span()) for match in _TOKEN.finditer(query)][::-1]
        self.outer_parts: list[tuple[Node, str]] = []
        self.has_outer_or = False

    def parse_or(self, depth: int) -> Node:
        parts = [self._parse_and(depth)]
        while self._take("OR"):
            self.has_outer_or |= not depth
            parts.append(self._parse_and(depth))
        return parts[0] if len(parts) == 1 else Or(tuple(parts))

    def query_error(self, message: str, corrected: str | None = None) -> BadInput:
        _, start, end = self.tokens[-1] if self.tokens else ("", len(self.query), len(self.query))
        return query_error(self.query, start, end, message, corrected)

    def _parse_and(self, depth: int) -> Node:
        parts = [self._parse_part(depth)]
        while self.tokens and self.tokens[-1].text.upper() not in (")", "OR"):
            self._take("AND")
            parts.append(self._parse_part(depth))
        return parts[0] if len(parts) == 1 else And(tuple(parts))

    def _parse_part(self, depth: int) -> Node:
        start = self._position()
        part = self._parse_operand(depth)
        if not depth:
            self.outer_parts.append((part, self.query[start : self._position()].strip()))
        return part

    def _position(self) -> int:
        return self.tokens[-1].start if self.tokens else len(self.query)

    def _parse_operand(self, depth: int) -> Node:
        if depth > limits.QUERY_DEPTH:
            raise TooLarge(f"A query may be nested at most {limits.QUERY_DEPTH} deep.")
        if not self.tokens or self.tokens[-1].text.upper() in (")", "OR", "AND"):
            raise self.query_error("A term is missing here.")
        if self.tokens[-1].text == '"':
            raise self.query_error("This quote is never closed.", f'{self.query}"')
        if self._take("-") or self._take("NOT"):
            return Not(self._parse_operand(depth + 1))
        text, start, end = self.tokens.pop()
        if text == "(":
            inner = self.parse_or(depth + 1)
            if not self._take(")"):
                raise query_error(self.query, start, end, "This parenthesis is never closed.", f"{self.query})")
            return inner
        keyed = _KEY.fullmatch(text)
        value = _QUOTED.sub(lambda match: re.sub(r'\\(["\\])', r"\1", match[1]), keyed[2] if keyed else text)
        return Term(keyed[1].lower() if keyed else None, value, start, end)

    def _take(self, text: str) -> bool:
        return bool(self.tokens and self.tokens[-1].text.upper() == text and self.tokens.pop())
