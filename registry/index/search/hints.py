"""Points out the suspect terms of a valid query, and corrects them. The query itself keeps its meaning."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC
from typing import NamedTuple

from sqlalchemy import Connection, select

from registry.compat.targets import builtin
from registry.index.schema import facet_values, operators
from registry.index.search import results
from registry.index.search.compiler import Compiled, compile_query, matches_any, reference_advice
from registry.index.search.dates import is_empty_range
from registry.index.search.filters import FILTERS, KEY_SYNONYMS, is_dtype, op_named
from registry.index.search.known_values import OPERATOR_IS_USED
from registry.index.search.parser import And, Node, Term, parse, quoted, terms
from registry.index.search.values import closest, split_comparison
from registry.index.versions import find_model
from registry.records.errors import BadInput, NotFound, TooLarge
from registry.records.text import fold, printable
from registry.records.units import parse_quantity
from registry.records.versions import Suggestion

_CANDIDATES = 5000
_COMPARISON = re.compile(r"""([\w./`-]+)\s*(!=|[<>=]=?)\s*('[^']*'|"[^"]*"|[^\s()"]+)""")
_OPEN_SHAPE = re.compile(r"[^\s\[]*\[(?:[\w?*.]+(?:,\s*[\w?*.]+(?![^\s,)]))*(?:,[\w?*.]+)*)?,?")
_RANGE = re.compile(r"(.*[=@]|)([^=@]+?)\.\.([^=@]+)")
_WORD_KINDS = {"producer": "a producer", "dtype": "a weight type", "format": "a format", "has": "a trait"}


class _Hint(NamedTuple):
    text: str
    replacement: str | None = None
    end: int | None = None
    """Where the replaced text ends, if that is past the end of the term."""


def advise(connection: Connection, query: str, compiled: Compiled, total: int) -> tuple[list[str], Suggestion | None]:
    """The hints for a query that found `total` versions, and the query with all their corrections."""
    tree = parse(query)
    # Every result matches the required terms, so the usual query needs no look-up at all.
    proven = set(_required(tree)) if total else set()
    hints, corrected, copied = [], "", 0
    for term in terms(tree):
        if term.start < copied or (term.key and term in proven):
            continue
        if hint := (_keyed_hint if term.key else _word_hint)(connection, query, term):
            hints.append(printable(hint.text))
            if hint.replacement:
                corrected, copied = corrected + query[copied : term.start] + hint.replacement, hint.end or term.end
    suggestion = None
    if corrected:
        corrected += query[copied:]
        with suppress(BadInput, NotFound, TooLarge):  # a correction that fails is not offered
            meant = compile_query(connection, corrected, all_versions=compiled.all_versions)
            suggestion = Suggestion(corrected, results.count_matches(connection, meant))
    return list(dict.fromkeys(hints)), suggestion


def _required(node: Node) -> Iterator[Term]:
    if isinstance(node, Term):
        yield node
    elif isinstance(node, And):
        for part in node.parts:
            yield from _required(part)


def _word_hint(connection: Connection, query: str, term: Term) -> _Hint | None:
    name, colon, version = term.value.partition(":")  # `nlp/bert:3`, since a key has no slash
    if colon and version and find_model(connection, name):
        return _Hint(reference_advice(name, version))
    if query[term.start] == '"':  # quotes ask for text
        return None
    if comparison := _COMPARISON.match(query, term.start):
        meant = _comparison_as_term(connection, *comparison.groups())
        return (
            _Hint(f"{comparison[0]} is read as text. Did you mean {meant}?", meant, comparison.end()) if meant else None
        )
    word = fold(term.value)
    if "*" in word or not word:
        return None
    if op := connection.scalar(select(operators.c.op_type).where(op_named(word), OPERATOR_IS_USED).limit(1)):
        key, kind, value = "op", "an operator", op if fold(op) == word else term.value
    else:
        stored = facet_values.c.term.in_([f"{key}:{word}" for key in _WORD_KINDS])
        key = (connection.scalar(select(facet_values.c.term).where(stored).limit(1)) or "").partition(":")[0]
        if not key or not matches_any(connection, key, word):
            return None
        kind, value = _WORD_KINDS[key], word
    meant = f"{key}:{quoted(value)}"
    return _Hint(f"{term.value} is {kind}, but a bare word matches only names and text. Did you mean {meant}?", meant)


def _comparison_as_term(connection: Connection, name: str, sign: str, operand: str) -> str | None:
    """`opset>=17`, `op=Conv`, `accuracy > 0.9` or MLflow's `tags.team = 'nlp'`, as a term."""
    name, operand = name.replace("`", ""), operand.strip("'\"")
    negation, sign = "-" if sign == "!=" else "", "=" if sign in ("==", "!=") else sign
    key = KEY_SYNONYMS.get(fold(name), fold(name))
    if key in FILTERS:
        return f"{negation}{key}:{'' if sign == '=' else sign}{quoted(operand)}"
    if mlflow := re.fullmatch(r"(metric|tag)s?\.(.+)", name, re.IGNORECASE):
        key, name = mlflow[1].lower(), mlflow[2]
    else:
        keys = ("metric", "tag", "meta", "op") if sign == "=" else ("metric", "op")
        key = next((key for key in keys if matches_any(connection, key, name)), "")
    return f"{negation}{key}:{name}{sign}{quoted(operand)}" if key else None


def _keyed_hint(connection: Connection, query: str, term: Term) -> _Hint | None:
    key, value = term.key or "", term.value
    if key in ("input", "output") and value.count("[") > value.count("]") and not matches_any(connection, key, value):
        shape = _OPEN_SHAPE.match(query, term.start)
        if shape and shape.end() >= term.end:
            return _Hint(f"The bracket in {shape[0]} is never closed.", f"{shape[0].rstrip(',')}]", shape.end())
    if (ends := _RANGE.fullmatch(value)) and _is_backwards(key, ends[2], ends[3]):
        meant = f"{key}:{quoted(f'{ends[1]}{ends[3]}..{ends[2]}')}"
        return _Hint(f"The range {ends[2]}..{ends[3]} is empty, since it runs backwards. Did you mean {meant}?", meant)
    return _unknown_value_hint(connection, key, value) if FILTERS[key].absent else None


def _is_backwards(key: str, low: str, high: str) -> bool:
    with suppress(ValueError):
        if key == "pushed":
            return is_empty_range(f"{low}..{high}", UTC)
        if key in ("op", "opset", "ir", "params", "size", "metric"):
            bare_b = 10**9 if key == "params" else 1
            return parse_quantity(low, bare_b) > parse_quantity(high, bare_b)
    return False


def _unknown_value_hint(connection: Connection, key: str, value: str) -> _Hint | None:
    """A bound that nothing meets is an answer. A name that no version has may be a mistake."""
    name = split_comparison(value)[0].rstrip(":") if key in ("op", "metric") else value
    if key == "op" and "@" in name:
        name = name.partition("@")[0]
        used = select(operators.c.since_version).where(op_named(name), OPERATOR_IS_USED)
        if known := sorted(set(connection.scalars(used)) - {0}):
            if matches_any(connection, key, value):
                return None
            return _Hint(f"No model uses {value}. {name} is used at {', '.join(f'@{since}' for since in known)}.")
    if not name or matches_any(connection, key, name):
        return None
    text = FILTERS[key].absent.format(name)
    if key == "dtype" and "*" not in name and not is_dtype(name):
        text = f"{name} is not a data type. They have NumPy's names: float32, bfloat16, int8."
    if not (meant := _meant_value(connection, key, name)):
        return _Hint(text)
    return _Hint(f"{text} Did you mean {meant}?", f"{key}:{quoted(meant + value[len(name) :])}")


def _meant_value(connection: Connection, key: str, name: str) -> str | None:
    source = FILTERS[key].values
    # A real op or type that no model has is no typing mistake: -op:Loop does not mean -op:Log.
    if not source or "*" in name or "[" in name or (key in ("dtype", "input", "output") and is_dtype(name)):
        return None
    if key == "op" and fold(name) in map(fold, builtin.target(builtin.names()[-1]).ops):
        return None
    # A large registry has more values than are compared, so those that start alike are fetched too.
    known = [*source(connection, "", _CANDIDATES), *source(connection, name[:3], _CANDIDATES)]
    if key == "op":
        known += [label.rpartition(".")[2] for label in known]
    if key in ("tag", "meta"):
        known = [value for value in known if ("=" in value) == ("=" in name)]
        label, equals, text = fold(name).partition("=")
        # Values of one key all start alike, which says nothing of how close they are.
        if siblings := [value.partition("=")[2] for value in known if equals and value.startswith(f"{label}=")]:
            return (meant := closest(text, siblings)) and f"{label}={meant}"
    return closest(name, known)
