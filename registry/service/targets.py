"""Targets, and checking versions against them."""

import re
from functools import partial

import msgspec
from sqlalchemy import Connection, select

from registry.compat import check as compat_check
from registry.compat.targets import builtin
from registry.index import graph_read, schema, targets, versions
from registry.protocol.requests import AddTarget, CheckVersion, GetTarget, ListTargets, RemoveTarget
from registry.records.errors import BadInput, Forbidden
from registry.records.graph import DEFAULT_DOMAIN, INDEXER
from registry.records.refs import parse_ref, pick_graph
from registry.records.targets import Check, Target, TargetInfo, Targets
from registry.records.text import fold, storable
from registry.records.versions import Manifest
from registry.service.context import Context


def check(context: Context, request: CheckVersion) -> Check:
    """Answers from the index, or from the stored graphs if an older release indexed the version."""
    ref = parse_ref(request.ref)
    with context.database.read() as connection:
        version = versions.resolve(connection, ref)
        requested = [targets.get(connection, name) for name in request.target]
        manifest = versions.manifest(connection, version) if _is_outdated(connection, version) else None
        (indexed,) = graph_read.contents(connection, [version], needs=True)
    path = pick_graph(ref, indexed.files) if ref.graph else None
    if manifest:
        return compat_check.check(str(version), _read_again(context, manifest, path), requested)
    return compat_check.check(
        str(version), [graph for graph in indexed.graphs if path in (None, graph.path)], requested
    )


def check_reads_model(context: Context, request: CheckVersion) -> bool:
    """True if `check` will parse stored files, which a server does only in a reader process."""
    with context.database.read() as connection:
        return _is_outdated(connection, versions.resolve(connection, request.ref))


def _is_outdated(connection: Connection, version: versions.VersionRow) -> bool:
    indexer = select(schema.versions.c.indexer).where(schema.versions.c.id == version.id)
    return bool(connection.execute(indexer).scalar_one() < INDEXER)


def _read_again(context: Context, manifest: Manifest, path: str | None) -> list[compat_check.GraphRequirements]:
    """Reads the graphs without their weights. The index is left as it is, since the caller may only read."""
    from registry.compat.requirements import requirements_of_file
    from registry.reader.analyse import open_stored
    from registry.service.read_chunks import read_chunks

    models = open_stored(manifest.files, partial(read_chunks, context), path)
    return [compat_check.GraphRequirements(model.path, requirements_of_file(model)) for model in models]


def get(context: Context, request: GetTarget) -> Target:
    with context.database.read() as connection:
        return builtin.unpacked(targets.get(connection, request.name))


def list_targets(context: Context, _: ListTargets) -> Targets:
    with context.database.read() as connection:
        return Targets(
            [_info(target) for target in (*map(builtin.target, builtin.names()), *targets.added(connection))]
        )


def add(context: Context, request: AddTarget) -> TargetInfo:
    name = _editable_name(context, request.target.name)
    target = msgspec.structs.replace(request.target, name=name, about=storable(request.target.about))
    kernels = (kernel for definitions in target.ops.values() for op in definitions for kernel in op.kernels)
    for places, _ in (constraint for kernel in kernels for constraint in kernel.constraints):
        if not re.fullmatch(r"([io]\d{1,4}\+? ?)+", places) or re.search(r"[\d+][io]", places):
            raise BadInput(f"'{storable(places, 40)}' does not name a kernel's inputs and outputs.", "bad-target")
    with context.transaction() as transaction:
        transaction.record("target-add", target_name=name, target=target)
    return _info(target)


def remove(context: Context, request: RemoveTarget) -> TargetInfo:
    name = _editable_name(context, request.name)
    with context.transaction() as transaction:
        target = targets.get(transaction.connection, name)
        transaction.record("target-remove", target_name=name)
    return _info(target)


def _editable_name(context: Context, text: str) -> str:
    if context.caller.patterns:
        raise Forbidden(f"Targets apply to all models, and the token {context.caller.name} is limited to some models.")
    if not re.fullmatch(r"\w[\w.@+-]{0,127}", name := fold(text)):
        raise BadInput(f"'{storable(text, 80)}' cannot name a target. Use letters, digits and ._-@.", "bad-name")
    if builtin.full_name(name):
        raise BadInput(f"{name} comes with onnx-registry, and cannot be changed. Choose another name.", "bad-name")
    return name


def _info(target: Target) -> TargetInfo:
    built_in = target.name in builtin.names()
    if built_in:
        count = builtin.op_count(target.name)
    elif target.basis == "kernels":
        count = sum(any(op.kernels for op in definitions) for definitions in target.ops.values())
    else:
        count = len(target.ops)
    newest = target.opsets[DEFAULT_DOMAIN][1] if DEFAULT_DOMAIN in target.opsets else None
    return TargetInfo(target.name, target.basis, target.about, target.ir, newest, count, built_in)
