"""What each key of the query language means."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, Connection, cast, exists, false, func, or_, select

from registry.index import graph_read, schema, targets, yanks
from registry.index.schema import aliases, metadata, metrics, models, operators, ops, opsets, tags, versions
from registry.index.search import known_values, obstacles, shared_weights
from registry.index.search.conditions import Among, Condition, all_of, any_of, negated, one_of
from registry.index.search.graph_summaries import of_this_graph
from registry.index.search.values import Clause, closest, compares, during, matches, split_comparison
from registry.index.versions import LIVE, latest_id, resolve
from registry.records.graph import DEFAULT_DOMAIN, FORMAT_NAMES, ONNX
from registry.records.refs import parse_ref, pick_graph
from registry.records.text import fold

TRAITS = (
    "dynamic-shapes",
    "external-data",
    "functions",
    "subgraphs",
    "custom-ops",
    "quantization",
    "invalid-graph",
    "nan",
    "warnings",
    "yanked",
)
_FEW = 1000  # the most ids that a scan for text writes into a statement
IS_ONNX = schema.graphs.c.format == ONNX
_DTYPE_SYNONYMS = {"float": "float32", "fp32": "float32", "fp16": "float16", "bf16": "bfloat16", "double": "float64"}
_DTYPES = re.compile(r"u?int(2|3|4|8|16|32|64)|nf4|fp[48]|b?float\d+\w*|bool|string|complex(64|128)")


@dataclass
class QueryContext:
    connection: Connection
    scope: Clause = LIVE
    """The versions that are searched."""
    sharing: shared_weights.Reference | None = None
    metrics: list[str] = field(default_factory=list)


class Filter(NamedTuple):
    build: Callable[[QueryContext, str], Condition]
    example: str
    meaning: str
    every_version: bool = False
    values: known_values.Source | None = None
    """What completion offers. Without it, that is the example."""
    absent: str = ""
    """The hint for a value that no version has. Empty if such a value is no sign of a mistake."""


class UnknownChoice(ValueError):
    def __init__(self, choice: str, kind: str, choices: Collection[str]) -> None:
        self.choice, self.meant = choice, closest(choice, choices) or ""
        advice = f"Did you mean {self.meant}?" if self.meant else f"There are: {', '.join(choices)}."
        super().__init__(f"'{choice}' is not a {kind}. {advice}")


def _architectures(table: Any, *conditions: Clause) -> Condition:
    """The rows are those of all a version's graphs, so it matches if any of its graphs does."""
    return Among(versions.c.architecture_id, select(table.c.architecture_id).where(*conditions))


def _versions(table: Any, *conditions: Clause) -> Among:
    return Among(versions.c.id, select(table.c.version_id).where(*conditions))


def _operator_in(context: QueryContext, *conditions: Clause) -> Clause:
    """Given the ids, and not a subquery, a planner can tell a common op from a rare one."""
    return one_of(ops.c.operator_id, context.connection.scalars(select(operators.c.id).where(*conditions)))


def op_named(name: str) -> Clause:
    named = matches(operators.c.op_type_folded, name)
    if "." in name:
        named |= matches(operators.c.domain_folded + "." + operators.c.op_type_folded, name)
    return named


def _op(context: QueryContext, value: str) -> Condition:
    if value.startswith("=") and "::" in value:  # the one spelling that tells any two ops apart
        return _architectures(ops, _operator_in(context, operators.c.domain + "::" + operators.c.op_type == value[1:]))
    name, count = split_comparison(value)
    name, at, since = name.partition("@")
    if at and not since:  # op:Resize@>=11
        since, count = count, ""
    conditions = [op_named(name)]
    if at:
        conditions += [operators.c.since_version > 0, compares(operators.c.since_version, since)]
    is_op = _operator_in(context, *conditions)
    if not count:
        return _architectures(ops, is_op)
    # Count over every architecture, so that `op:Conv<5` also finds those with none.
    total = select(func.coalesce(func.sum(ops.c["count"]), 0)).where(
        ops.c.architecture_id == schema.architectures.c.id, is_op
    )
    enough = compares(cast(total.scalar_subquery(), BigInteger), count)
    return Among(versions.c.architecture_id, select(schema.architectures.c.id).where(enough).correlate(None))


def _opset(_: QueryContext, value: str) -> Condition:
    domain, version = split_comparison(value) if value[0].isalpha() else (DEFAULT_DOMAIN, value)
    conditions = [compares(opsets.c.version, version)] if version else []
    if domain != DEFAULT_DOMAIN:  # a graph of another format names a domain too, but has no opsets
        conditions.append(exists().where(of_this_graph(opsets), IS_ONNX))
    return _architectures(opsets, matches(opsets.c.domain_folded, domain), *conditions)


def _format(_: QueryContext, value: str) -> Condition:
    formats = set(fold(value).split("|"))
    if unknown := sorted(name for name in formats if "*" not in name and name not in FORMAT_NAMES):
        raise UnknownChoice(unknown[0], "format", FORMAT_NAMES)
    return _architectures(schema.graphs, or_(*(matches(schema.graphs.c.format, name) for name in formats)))


def _domain(context: QueryContext, value: str) -> Condition:
    return _architectures(ops, _operator_in(context, matches(operators.c.domain_folded, value)))


def _signature_filter(direction: str) -> Callable[[QueryContext, str], Condition]:
    table = schema.signatures

    def build(_: QueryContext, value: str) -> Condition:
        condition = matches(table.c.name_folded, value)
        if typed := re.fullmatch(r"([\w*]*)\[([^][]*)]", value):
            dims = [dim.strip() for dim in typed[2].split(",")] if typed[2].strip() else []
            dims = [dim if dim.isdigit() or dim in ("*", "...") else "?" for dim in dims]
            shaped = matches(table.c.pattern, f"{_dtype_name(typed[1]) or '*'}[{','.join(dims)}]")
            condition |= shaped if dims == ["..."] else shaped & (table.c.rank == len(dims))
        elif is_dtype(value):
            condition |= table.c.dtype == _dtype_name(value)
        else:
            condition |= matches(table.c.pattern, value) & table.c.dtype.is_(None)  # sequences, maps and optionals
        return _architectures(table, table.c.direction == direction, condition)

    return build


def _dtype_name(value: str) -> str:
    return _DTYPE_SYNONYMS.get(fold(value), fold(value))


def is_dtype(value: str) -> bool:
    return bool(_DTYPES.fullmatch(_dtype_name(value)))


def _dtype(_: QueryContext, value: str) -> Condition:
    return _architectures(schema.weights, matches(schema.weights.c.dtype, _dtype_name(value)))


def _has(_: QueryContext, value: str) -> Condition:
    traits = set(fold(value).split("|"))
    if unknown := traits - {*TRAITS}:
        raise UnknownChoice(min(unknown), "trait", TRAITS)
    with_trait = _architectures(schema.traits, schema.traits.c.trait.in_(traits))
    of_version: dict[str, Condition] = {
        "nan": _versions(schema.warnings, schema.warnings.c.code == "nan"),
        "warnings": _versions(schema.warnings),
        "yanked": versions.c.id.in_(yanks.VERSION_IDS),
    }
    conditions = [condition for trait, condition in of_version.items() if trait in traits]
    if traits - of_version.keys():
        conditions.append(with_trait)
    return any_of(*conditions)


def _key_value_filter(table: Any) -> Callable[[QueryContext, str], Condition]:
    def build(_: QueryContext, value: str) -> Condition:
        key, equals, text = value.partition("=")
        conditions = [matches(table.c.key_folded, key)]
        if equals:
            conditions.append(matches(table.c.value_folded, text))
        return _versions(table, *conditions)

    return build


def _metric(context: QueryContext, value: str) -> Condition:
    key, bound = split_comparison(re.sub(":(?=[<>])", "", value))  # metric:f1:>0.5, by analogy with opset:>=17
    context.metrics.append(fold(key))
    conditions = [compares(metrics.c.value, bound, whole=False)] if bound else []
    return _versions(metrics, matches(metrics.c.key_folded, key), *conditions)


def _name(context: QueryContext, value: str) -> Condition:
    return _scanned(
        context, Among(versions.c.model_id, select(models.c.id).where(matches(models.c.name_folded, value)))
    )


def _alias(_: QueryContext, value: str) -> Condition:
    if fold(value) != "latest":
        return _versions(aliases, matches(aliases.c.name, value))
    return versions.c.in_use & (versions.c.id == func.coalesce(latest_id(versions.c.model_id), 0))


def _producer(_: QueryContext, value: str) -> Condition:
    column = schema.graphs.c.producer_folded  # the name, a space and the version
    return _architectures(schema.graphs, matches(column, value) | matches(column, f"{value} *"))


def _shares_weights(context: QueryContext, value: str) -> Clause:
    ref = parse_ref(value)
    version = resolve(context.connection, ref)
    context.sharing = shared_weights.Reference(version.id, graph_read.graph_position(context.connection, version, ref))
    return shared_weights.sharing(context.sharing)


def _same_graph(context: QueryContext, value: str) -> Clause:
    ref, graphs = parse_ref(value), schema.version_graphs
    (contents,) = graph_read.contents(context.connection, [resolve(context.connection, ref)])
    graph_path = ref.graph and pick_graph(ref, contents.files)
    structures = {graph.fingerprint.structure for graph in contents.graphs if graph_path in (None, graph.path)}
    having = select(graphs.c.version_id).where(graphs.c.structure.in_(structures)).group_by(graphs.c.version_id)
    return versions.c.id.in_(having.having(func.count(graphs.c.structure.distinct()) == len(structures)))


def requirement_in(ids: Iterable[int]) -> Clause:
    return one_of(schema.graph_needs.c.need_id, ids)


def _fails_on(context: QueryContext, value: str) -> Condition:
    unmet = targets.unmet(context.connection, value)
    return _architectures(
        schema.graph_needs,
        requirement_in(requirement_id for requirement_id, (_, obstacle) in unmet.items() if obstacle.certain),
    )


def _runs_on(context: QueryContext, value: str) -> Condition:
    with_unmet = _architectures(schema.graph_needs, requirement_in(targets.unmet(context.connection, value)))
    return all_of(_architectures(schema.graphs, IS_ONNX), negated(with_unmet))


def _unsupported(context: QueryContext, value: str) -> Condition:
    target, equals, subject = value.partition("=")
    lacking = obstacles.unsupported(context.connection, target)
    ids = (requirement_id for requirement_id, row in lacking.items() if not equals or row.group == fold(subject))
    return _architectures(schema.graph_needs, requirement_in(ids))


def _commit(_: QueryContext, value: str) -> Clause:
    log, start = schema.log, fold(value)
    if not re.fullmatch("[0-9a-f]{4,64}", start):
        raise ValueError("commit: takes the start of a commit's hash, at least 4 digits.")
    # Any push counts, not only the one that made the version. Compare a range, since LIKE would not use the index.
    pushed = versions.alias()
    joins = (
        models.c.name_folded == log.c.model_folded,
        pushed.c.model_id == models.c.id,
        pushed.c.number == log.c.version,
    )
    return versions.c.id.in_(
        select(pushed.c.id).where(log.c.git_commit >= start, log.c.git_commit < f"{start}g", *joins)
    )


def _described(condition: Clause) -> Among:
    return Among(versions.c.model_id, select(schema.descriptions.c.model_id).where(condition))


def _owner(_: QueryContext, value: str) -> Condition:
    owner = schema.descriptions.c.owner_folded
    return _described(matches(owner, value) & (owner != ""))


def word(context: QueryContext, value: str) -> Condition:
    anywhere = f"*{value}*"
    in_text = matches(versions.c.description_folded, anywhere)
    in_tag = matches(tags.c.key_folded, anywhere) | matches(tags.c.value_folded, anywhere)
    return any_of(
        _scanned(context, Among(versions.c.id, select(versions.c.id).where(context.scope, in_text)), in_text),
        _name(context, anywhere),
        _scanned(context, _described(matches(schema.descriptions.c.text_folded, anywhere))),
        _scanned(context, _versions(tags, in_tag)),
    )


def _scanned(context: QueryContext, place: Among, if_many: Clause | None = None) -> Condition:
    """Scan for text once and, if it is rare, keep the ids for both the count and the page.

    If it is common, the result is `if_many`, or else `place` itself.
    """
    ids = context.connection.scalars(place.ids.limit(_FEW + 1)).all()
    if len(ids) > _FEW:
        return place if if_many is None else if_many
    return one_of(place.column, ids) if ids else false()


FILTERS = {
    "format": Filter(_format, "format:tflite", "has a graph in a format", values=known_values.fixed(FORMAT_NAMES)),
    "op": Filter(_op, "op:Conv", "uses an operator", values=known_values.OPS, absent="No model uses an op named {}."),
    "opset": Filter(_opset, "opset:>=17", "imports an opset", values=known_values.OPSETS),
    "ir": Filter(
        lambda _, value: _architectures(schema.graphs, IS_ONNX, compares(schema.graphs.c.ir_version, value)),
        "ir:<=8",
        "IR version",
    ),
    "domain": Filter(
        _domain,
        "domain:com.microsoft",
        "uses an operator of a domain",
        values=known_values.DOMAINS,
        absent="No model uses a domain named {}.",
    ),
    "producer": Filter(
        _producer,
        "producer:pytorch",
        "what exported it",
        values=known_values.PRODUCERS,
        absent="No model has the producer {}.",
    ),
    "input": Filter(
        _signature_filter("input"),
        "input:pixel_values",
        "an input's name or type",
        values=known_values.signature("input"),
        absent="No model has an input {}.",
    ),
    "output": Filter(
        _signature_filter("output"),
        "output:logits",
        "an output's name or type",
        values=known_values.signature("output"),
        absent="No model has an output {}.",
    ),
    "dtype": Filter(
        _dtype, "dtype:int8", "has weights of a type", values=known_values.DTYPES, absent="No model has {} weights."
    ),
    "params": Filter(
        lambda _, value: compares(versions.c.max_parameters, value, bare_b=10**9),
        "params:<100M",
        "parameters of its largest graph",
    ),
    "size": Filter(lambda _, value: compares(versions.c.size, value), "size:>2GB", "bytes in all its files"),
    "has": Filter(_has, "has:dynamic-shapes", "has a trait", values=known_values.fixed(TRAITS)),
    "name": Filter(_name, "name:nlp/*", "the model's name", values=known_values.NAMES, absent="No model is named {}."),
    "owner": Filter(
        _owner, "owner:nlp-team", "the model's owner", values=known_values.OWNERS, absent="No model is owned by {}."
    ),
    "alias": Filter(
        _alias, "alias:production", "has an alias", values=known_values.ALIASES, absent="No version has the alias {}."
    ),
    "tag": Filter(
        _key_value_filter(tags),
        "tag:team=vision",
        "has a tag",
        values=known_values.keys_and_values(tags),
        absent="No version has the tag {}.",
    ),
    "metric": Filter(
        _metric,
        "metric:accuracy>0.9",
        "has a metric",
        values=known_values.METRICS,
        absent="No version has a metric named {}.",
    ),
    "meta": Filter(
        _key_value_filter(metadata),
        "meta:author=*",
        "has a metadata entry",
        values=known_values.keys_and_values(metadata),
        absent="No version has the metadata {}.",
    ),
    "pushed": Filter(lambda _, value: during(versions.c.pushed_at, value), "pushed:>2026-12-01", "when it was pushed"),
    "commit": Filter(_commit, "commit:1f3a9c", "was pushed from a commit", True),
    "runs-on": Filter(
        _runs_on, "runs-on:onnxruntime@1.20", "nothing is in its way on a target", values=known_values.target_names
    ),
    "fails-on": Filter(
        _fails_on, "fails-on:onnxruntime@1.20", "a target does not load it", values=known_values.target_names
    ),
    "unsupported": Filter(
        _unsupported,
        "unsupported:cuda=Tan",
        "needs something that a target lacks",
        values=known_values.target_names,
    ),
    "same-graph": Filter(
        _same_graph, "same-graph:bert:3", "has the same graph, whatever its weights", True, known_values.NAMES
    ),
    "shares-weights": Filter(
        _shares_weights, "shares-weights:bert:3", "has a large tensor in common", True, known_values.NAMES
    ),
}
KEY_SYNONYMS = {
    **dict.fromkeys(("operator", "operators", "ops", "op_type", "optype", "node", "layer"), "op"),
    **dict.fromkeys(("framework", "exporter"), "producer"),
    **dict.fromkeys(("target", "runtime"), "runs-on"),
    **dict.fromkeys(("date", "created"), "pushed"),
    "opset_version": "opset",
    "ir_version": "ir",
    "parameters": "params",
    "model": "name",
    "metadata": "meta",
    "stage": "alias",
    "is": "has",
}
"""Words that people try as keys. They are corrected rather than accepted, so that each key has one spelling."""
