"""Targets, and checking versions against them."""

import re

import msgspec

from registry.compat import check as compat_check
from registry.compat.targets import builtin
from registry.index import targets
from registry.protocol.requests import AddTarget, CheckVersion, GetTarget, ListTargets, RemoveTarget, Show
from registry.records.errors import BadInput, Forbidden
from registry.records.graph import DEFAULT_DOMAIN
from registry.records.targets import Check, Target, TargetInfo, Targets
from registry.records.text import fold, storable
from registry.service.context import Context
from registry.service.versions import indexed_version


def check(context: Context, request: CheckVersion) -> Check:
    version = indexed_version(context, Show(request.ref))
    with context.database.read() as connection:
        requested = [targets.get(connection, name) for name in request.target]
    return compat_check.check(f"{version.name}:{version.version}", version.graphs, requested)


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
