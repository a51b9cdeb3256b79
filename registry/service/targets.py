"""Targets, and checking versions against them."""

import re
from functools import partial

import msgspec
from sqlalchemy import Connection, select

from registry.compat import check as compat_check
from registry.compat.targets import builtin
from registry.compat.targets.platforms import table_of
from registry.index import graph_read, schema, targets, versions
from registry.protocol.requests import AddTarget, CheckVersion, GetTarget, ListTargets, RemoveTarget
from registry.records.errors import BadInput, Forbidden
from registry.records.graph import DEFAULT_DOMAIN, INDEXER
from registry.records.refs import parse_ref, pick_graph
from registry.records.targets import TABLE, Check, Target, TargetInfo, Targets
from registry.records.text import fold, storable
from registry.records.versions import Manifest
from registry.service.context import Context


def check(context: Context, request: CheckVersion) -> Check:
    """Answers from the index, or from the stored graphs for a provider and if an older release indexed the version."""
    ref = parse_ref(request.ref)
    with context.database.read() as connection:
        version = versions.resolve(connection, ref)
        requested = [targets.get(connection, name) for name in request.target]
        manifest = versions.manifest(connection, version) if _reads_graphs(connection, version, requested) else None
        (indexed,) = graph_read.contents(connection, [version], needs=True)
    path = pick_graph(ref, indexed.files) if ref.graph else None
    if manifest:
        return _check_stored(context, str(version), manifest, path, requested)
    return compat_check.check(
        str(version), [graph for graph in indexed.graphs if path in (None, graph.path)], requested
    )


def check_reads_model(context: Context, request: CheckVersion) -> bool:
    """True if `check` will parse stored files, which a server does only in a reader process."""
    with context.database.read() as connection:
        version = versions.resolve(connection, request.ref)
        return _reads_graphs(connection, version, [targets.get(connection, name) for name in request.target])


def _reads_graphs(connection: Connection, version: versions.VersionRow, requested: list[Target]) -> bool:
    indexer = select(schema.versions.c.indexer).where(schema.versions.c.id == version.id)
    return compat_check.needs_graph(requested) or bool(connection.execute(indexer).scalar_one() < INDEXER)


def _check_stored(
    context: Context, subject: str, manifest: Manifest, path: str | None, requested: list[Target]
) -> Check:
    """Reads the graphs without their weights. The index is left as it is, since the caller may only read."""
    from registry.reader.analyse import open_stored
    from registry.reader.check import check_models
    from registry.service.read_chunks import read_chunks

    return check_models(subject, open_stored(manifest.files, partial(read_chunks, context), path), requested)


def get(context: Context, request: GetTarget) -> Target:
    with context.database.read() as connection:
        return builtin.unpacked(targets.get(connection, request.name))


def list_targets(context: Context, _: ListTargets) -> Targets:
    with context.database.read() as connection:
        built_in = [_info(builtin.target(name), built_in=True) for name in builtin.all_names()]
        return Targets([*built_in, *map(_info, targets.added(connection))])


def add(context: Context, request: AddTarget) -> TargetInfo:
    _refuse_built_in(name := _checked_name(context, request.target.name))
    target = msgspec.structs.replace(request.target, name=name, about=storable(request.target.about))
    kernels = (kernel for definitions in target.ops.values() for op in definitions for kernel in op.kernels)
    for places, _ in (constraint for kernel in kernels for constraint in kernel.constraints):
        if not re.fullmatch(r"([io]\d{1,4}\+? ?)+", places) or re.search(r"[\d+][io]", places):
            raise BadInput(f"'{storable(places, 40)}' does not name a kernel's inputs and outputs.", "bad-target")
    with context.transaction() as transaction:
        transaction.record("target-add", target_name=name, target=target)
    return _info(target)


def remove(context: Context, request: RemoveTarget) -> TargetInfo:
    name = _checked_name(context, request.name)
    with context.transaction() as transaction:
        # An earlier release let a team add a target under a name that is now built in.
        if not (target := next((added for added in targets.added(transaction.connection) if added.name == name), None)):
            _refuse_built_in(name)
            target = targets.get(transaction.connection, name)
        transaction.record("target-remove", target_name=name)
    return _info(target)


def _checked_name(context: Context, text: str) -> str:
    if context.caller.patterns:
        raise Forbidden(f"Targets apply to all models, and the token {context.caller.name} is limited to some models.")
    if not re.fullmatch(r"\w[\w.@+-]{0,127}", name := fold(text)):
        raise BadInput(f"'{storable(text, 80)}' cannot name a target. Use letters, digits and ._-@.", "bad-name")
    return name


def _refuse_built_in(name: str) -> None:
    if builtin.full_name(name):
        raise BadInput(f"{name} comes with onnx-registry, and cannot be changed. Choose another name.", "bad-name")


def _info(target: Target, *, built_in: bool = False) -> TargetInfo:
    if built_in:
        count = builtin.op_count(target.name)
    elif target.basis == "kernels":
        count = sum(any(op.kernels for op in definitions) for definitions in target.ops.values())
    else:
        count = len(target.ops)
    newest = target.opsets[DEFAULT_DOMAIN][1] if DEFAULT_DOMAIN in target.opsets else None
    about = target.about
    if not built_in and builtin.full_name(target.name):
        about += "; not used, since a built-in target has its name"
    return TargetInfo(
        target.name, TABLE if table_of(target) else target.basis, about, target.ir, newest, count, built_in
    )
