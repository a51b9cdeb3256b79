"""Opset imports, and the op histogram with each op resolved to its definition."""

from collections import Counter
from collections.abc import Iterable
from functools import cache, lru_cache

from onnx import IR_VERSION, ModelProto, OperatorSetIdProto, defs

from registry.model.node_table import domain_name
from registry.model.traversal import Body
from registry.records.graph import DEFAULT_DOMAIN, Notice, Op, op_label, op_order
from registry.records.text import first_few, storable


def imported(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    """Returns the opset of each domain. If a domain is imported twice the last import wins, as in runtimes."""
    return {domain_name(entry.domain): entry.version for entry in imports}


def opsets(model: ModelProto) -> dict[str, int]:
    if not model.opset_import and model.ir_version < 3:
        return {DEFAULT_DOMAIN: 1}
    return imported(model.opset_import)


@cache
def newest_opsets() -> dict[str, int]:
    """Returns the newest opset that the installed onnx knows for each standard domain."""
    return {domain_name(domain): newest for domain, (_, newest) in defs.C.schema_version_map().items()}


@lru_cache(maxsize=4096)
def schema_of(domain: str, op_type: str, opset: int | None) -> defs.OpSchema | None:
    if opset is None or opset < 1 or domain not in newest_opsets():
        return None
    try:
        return defs.get_schema(op_type, min(opset, newest_opsets()[domain]), "" if domain == DEFAULT_DOMAIN else domain)
    except defs.SchemaError:
        return None


def since_version(domain: str, op_type: str, opset: int | None) -> int | None:
    schema = schema_of(domain, op_type, opset)
    return schema.since_version if schema else None


def histogram(model: ModelProto, bodies: list[Body]) -> list[Op]:
    """Counts the ops, most used first. A function's body counts once, however often it is called."""
    counts: Counter[tuple[str, str, int | None]] = Counter()
    model_opsets = opsets(model)
    for body in bodies:
        if body.training:
            continue
        versions = (model_opsets | imported(body.function.opset_import)) if body.function else model_opsets
        for kind, count in Counter(body.table.kinds).items():
            domain, op_type = kind.domain, storable(kind.op_type, 200)
            counts[domain, op_type, since_version(domain, op_type, versions.get(domain))] += count
    return sorted((Op(*key, count) for key, count in counts.items()), key=op_order)


def undefined_ops(model: ModelProto, ops: list[Op]) -> list[Op]:
    """Returns the ops that neither the standard nor the model's own functions define."""
    local = {(domain_name(function.domain), storable(function.name, 200)) for function in model.functions}
    # A standard op is not custom just because its domain's import is missing.
    unimported = {domain: newest for domain, newest in newest_opsets().items() if domain not in opsets(model)}
    return [
        op
        for op in ops
        if op.since_version is None
        and (op.domain, op.op_type) not in local
        and not schema_of(op.domain, op.op_type, unimported.get(op.domain))
    ]


def notices(model: ModelProto, ops: list[Op]) -> list[Notice]:
    warnings, versions = [], opsets(model)
    if not versions:
        warnings.append(Notice("no-opset", "It imports no opset, so the file may be cut short. Runtimes refuse it."))
    for domain, count in Counter(domain_name(entry.domain) for entry in model.opset_import).items():
        if count > 1:
            message = f"{domain} is imported {count} times. Runtimes take the last, {versions[domain]}."
            warnings.append(Notice("duplicate-opset", message))
    if model.ir_version > IR_VERSION:
        warnings.append(Notice("newer-ir", f"IR version {model.ir_version} is newer than the {IR_VERSION} known here."))
    for domain, version in versions.items():
        if version > (newest := newest_opsets().get(domain, version)):
            message = (
                f"Opset {version} of {domain} is newer than the {newest} known here; ops are resolved at {newest}."
            )
            warnings.append(Notice("newer-opset", message))
    undefined = undefined_ops(model, ops)
    if names := [op_label(op.domain, op.op_type) for op in undefined if op.domain in {*versions} & {*newest_opsets()}]:
        warnings.append(Notice("unknown-op", f"Not in the standard at the imported opset: {first_few(names, 5)}."))
    declared = {*versions}.union(*(imported(function.opset_import) for function in model.functions))
    if versions and (domains := sorted({op.domain for op in ops} - declared)):
        warnings.append(
            Notice("missing-opset", f"It uses ops of {first_few(domains)} without importing an opset for them.")
        )
    return warnings
