"""Builds a target from the installed onnxruntime.

Its published table of IR and opset limits is not always right, so the limits are measured by loading trial models.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, defs, helper

from registry.compat.refused_attributes import SETTINGS, Setting
from registry.compat.type_inference import formals, normalised
from registry.model.node_table import domain_name
from registry.records.errors import BadInput
from registry.records.graph import DEFAULT_DOMAIN, op_label
from registry.records.targets import Definition, Kernel, Target

_UNBOUNDED = 2**31 - 1
_VERSION_SEARCH_LIMIT = 64
_INTERNAL = ("com.ms.internal.nhwc",)
_NOT_FOR_MODELS = ("AzureExecutionProvider",)


def _runtime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime
    except ImportError:
        raise BadInput("onnxruntime is not installed here. Install it, or give a file of ops.", "no-runtime") from None
    onnxruntime.set_default_logger_severity(4)
    return onnxruntime


def capture(name: str) -> Target:
    runtime = _runtime()
    state = runtime.capi._pybind_state
    providers = [provider for provider in runtime.get_available_providers() if provider not in _NOT_FOR_MODELS]
    kernels = defaultdict(list)
    for kernel in state.get_all_opkernel_def():
        if kernel.provider in providers:
            kernels[kernel.domain, kernel.op_name].append(kernel)
    ir = max(version for version in range(3, _VERSION_SEARCH_LIMIT) if not load_error(trial_model(ir=version)))
    opsets = {
        domain: (
            1,
            max(
                version for version in range(1, _VERSION_SEARCH_LIMIT) if not load_error(trial_model({domain: version}))
            ),
        )
        for domain in (DEFAULT_DOMAIN, "ai.onnx.ml", "com.microsoft")
    }
    ops = defaultdict(list)
    for schema in sorted(state.get_all_operator_schema(), key=attrgetter("domain", "name", "since_version")):
        op, since = op_label(domain_name(schema.domain), schema.name), schema.since_version
        if schema.domain not in _INTERNAL:
            op_kernels = [
                kernel_of(schema, kernel.type_constraints)
                for kernel in kernels[schema.domain, schema.name]
                if _implements(kernel, since)
            ]
            refuses = tuple(setting.label for setting in SETTINGS if setting.op == op and _refuses(schema, setting))
            attributes = tuple(sorted(schema.attributes)) if _checks_attributes(schema) else None
            most_inputs = schema.max_input if schema.max_input < _UNBOUNDED else None
            ops[op].append(
                Definition(since, None, _merged(op_kernels), schema.deprecated, refuses, attributes, most_inputs)
            )
    opset = {DEFAULT_DOMAIN: opsets[DEFAULT_DOMAIN][1]}
    types = [
        name.lower()
        for name, code in TensorProto.DataType.items()
        if code and not load_error(trial_model(opset, ir=ir, element=code))
    ]
    compiles = bool({*providers} - {kernel.provider for group in kernels.values() for kernel in group})
    provider_names = ", ".join(provider.removesuffix("ExecutionProvider") for provider in providers)
    about = f"onnxruntime {runtime.__version__}, {provider_names}"
    return Target(name, "kernels", about, ir, opsets, dict(ops), types, compiles)


def contrib_signatures() -> dict[str, tuple[list[str], list[str]]]:
    """Returns the signatures of the ops that onnx has no schema for, so that types can be inferred through them."""
    signatures = {}
    schemas = _runtime().capi._pybind_state.get_all_operator_schema()
    for schema in sorted(schemas, key=lambda schema: -schema.since_version):
        if schema.domain not in _INTERNAL and not defs.has(schema.name, schema.since_version, schema.domain):
            signatures[op_label(domain_name(schema.domain), schema.name)] = formals(schema, "typeStr")
    return dict(sorted(signatures.items()))


def _implements(kernel: Any, since: int) -> bool:
    """True if the kernel implements the op version `since`. An open-ended kernel implements only its first."""
    first, last = kernel.version_range
    return bool(first == since or first < since <= last < _UNBOUNDED)


def kernel_of(schema: Any, type_constraints: dict[str, list[str]]) -> Kernel:
    parameters = []
    for prefix, declared in (("i", schema.inputs), ("o", schema.outputs)):
        for index, parameter in enumerate(declared):
            suffix = "+" if str(parameter.option).endswith("Variadic") else ""
            parameters.append((f"{prefix}{index}{suffix}", {parameter.typeStr, parameter.name}))
    constraints = (
        (
            " ".join(position for position, names in parameters if name in names),
            " ".join(sorted(map(normalised, types))),
        )
        for name, types in type_constraints.items()
    )
    return Kernel(tuple(sorted(constraint for constraint in constraints if constraint[0])))


def _merged(kernels: Iterable[Kernel]) -> tuple[Kernel, ...]:
    """Merges kernels that differ only in the types of their first constraint."""
    groups: dict[object, tuple[Kernel, set[str]]] = {}
    for kernel in kernels:
        positions, allowed = kernel.constraints[0] if kernel.constraints else ("", "")
        _, group_types = groups.setdefault((positions, kernel.constraints[1:]), (kernel, set()))
        group_types.update(allowed.split())
    merged = (
        Kernel(((kernel.constraints[0][0], " ".join(sorted(types))), *kernel.constraints[1:])) if types else kernel
        for kernel, types in groups.values()
    )
    return tuple(sorted(merged, key=lambda kernel: kernel.constraints))


def trial_model(
    opsets: dict[str, int] | None = None,
    *,
    ir: int = 7,
    element: int = TensorProto.FLOAT,
    node: NodeProto | None = None,
    shapes: Iterable[tuple[int, ...]] = ((1,),),
) -> ModelProto:
    """Without a node, the graph just returns its input."""
    inputs = [helper.make_tensor_value_info(f"x{index}", element, shape) for index, shape in enumerate(shapes)]
    graph = helper.make_graph([node] if node else [], "trial", inputs, [ValueInfoProto(name="y0")] if node else inputs)
    versions = {DEFAULT_DOMAIN: 13} | (opsets or {})
    imports = [
        helper.make_opsetid("" if domain == DEFAULT_DOMAIN else domain, version) for domain, version in versions.items()
    ]
    return helper.make_model(graph, opset_imports=imports, ir_version=ir)


def load_error(model: ModelProto) -> str | None:
    try:
        _runtime().InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors have no common class
        return str(error)
    return None


def _try_node(schema: Any, shapes: Sequence[tuple[int, ...]], attributes: dict[str, Any]) -> str | None:
    inputs, outputs = (
        [f"x{index}" for index in range(len(shapes))],
        [f"y{index}" for index in range(max(1, schema.min_output))],
    )
    node = helper.make_node(schema.name, inputs, outputs, domain=schema.domain, **attributes)
    return load_error(trial_model({domain_name(schema.domain): schema.since_version}, node=node, shapes=shapes))


def _refuses(schema: Any, setting: Setting) -> bool:
    """True if a trial model loads without the setting and fails with it."""
    error_without = _try_node(schema, setting.shapes, setting.others)
    error_with = _try_node(schema, setting.shapes, setting.others | setting.values)
    return not error_without and bool(error_with)


def _checks_attributes(schema: Any) -> bool:
    """True if the op rejects unknown attributes. A few accept them, and their schemas do not expose that."""
    return "Unrecognized attribute" in (_try_node(schema, [(1,)] * schema.min_input, {"no_such_attribute": 1}) or "")
