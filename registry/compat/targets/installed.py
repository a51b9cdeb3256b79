"""Asks the installed onnxruntime what it has.

Its published table of IR and opset limits does not always hold, so those are found by trial loads.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from onnx import NodeProto, TensorProto, ValueInfoProto, defs, helper

from registry.compat.refused_attributes import SETTINGS, Setting
from registry.compat.type_inference import formals, normalised
from registry.model.traversal import domain_name
from registry.records.errors import BadInput
from registry.records.graph import DEFAULT_DOMAIN, op_label
from registry.records.targets import Definition, Kernel, Target

_FOR_EVER = 2**31 - 1
_HIGHEST = 64
_INTERNAL = ("com.ms.internal.nhwc",)
_NOT_FOR_MODELS = ("AzureExecutionProvider",)


def _runtime() -> Any:
    try:
        import onnxruntime
    except ImportError:
        raise BadInput("onnxruntime is not installed here. Install it, or give a file of ops.", "no-runtime") from None
    onnxruntime.set_default_logger_severity(4)
    return onnxruntime


def capture(name: str) -> Target:
    runtime = _runtime()
    state, providers = (
        runtime.capi._pybind_state,
        [one for one in runtime.get_available_providers() if one not in _NOT_FOR_MODELS],
    )
    kernels = defaultdict(list)
    for kernel in state.get_all_opkernel_def():
        if kernel.provider in providers:
            kernels[kernel.domain, kernel.op_name].append(kernel)
    ir = max(version for version in range(3, _HIGHEST) if not _refusal(ir=version))
    opsets = {
        domain: (1, max(version for version in range(1, _HIGHEST) if not _refusal({domain: version})))
        for domain in (DEFAULT_DOMAIN, "ai.onnx.ml", "com.microsoft")
    }
    ops = defaultdict(list)
    for schema in sorted(state.get_all_operator_schema(), key=lambda one: (one.domain, one.name, one.since_version)):
        op, since = op_label(domain_name(schema.domain), schema.name), schema.since_version
        if schema.domain not in _INTERNAL:
            own = [_kernel(schema, kernel) for kernel in kernels[schema.domain, schema.name] if _serves(kernel, since)]
            refuses = tuple(setting.label for setting in SETTINGS if setting.op == op and _refuses(schema, setting))
            attributes = tuple(sorted(schema.attributes)) if _checks_attributes(schema) else None
            most_inputs = schema.max_input if schema.max_input < _FOR_EVER else None
            ops[op].append(Definition(since, None, _merged(own), schema.deprecated, refuses, attributes, most_inputs))
    opset = {DEFAULT_DOMAIN: opsets[DEFAULT_DOMAIN][1]}
    types = [
        name.lower() for name, code in TensorProto.DataType.items() if code and not _refusal(opset, ir=ir, element=code)
    ]
    compiles = bool({*providers} - {kernel.provider for listed in kernels.values() for kernel in listed})
    about = (
        f"onnxruntime {runtime.__version__}, {', '.join(one.removesuffix('ExecutionProvider') for one in providers)}"
    )
    return Target(name, "kernels", about, ir, opsets, dict(ops), types, compiles)


def contrib_signatures() -> dict[str, tuple[list[str], list[str]]]:
    """Of the ops that onnx has no schema for, so that types can be followed through them."""
    found = {}
    for schema in sorted(_runtime().capi._pybind_state.get_all_operator_schema(), key=lambda one: -one.since_version):
        if schema.domain not in _INTERNAL and not defs.has(schema.name, schema.since_version, schema.domain):
            found[op_label(domain_name(schema.domain), schema.name)] = formals(schema, "typeStr")
    return dict(sorted(found.items()))


def _serves(kernel: Any, since: int) -> bool:
    """A kernel with no last version serves only the definition that it was written for."""
    first, last = kernel.version_range
    return bool(first == since or first < since <= last < _FOR_EVER)


def _kernel(schema: Any, kernel: Any) -> Kernel:
    parameters = [
        (f"{side}{index}{'+' * (str(one.option).endswith('Variadic'))}", {one.typeStr, one.name})
        for side, listed in (("i", schema.inputs), ("o", schema.outputs))
        for index, one in enumerate(listed)
    ]
    constraints = (
        (" ".join(place for place, names in parameters if name in names), " ".join(sorted(map(normalised, types))))
        for name, types in kernel.type_constraints.items()
    )
    return Kernel(tuple(sorted(constraint for constraint in constraints if constraint[0])))


def _merged(kernels: Iterable[Kernel]) -> tuple[Kernel, ...]:
    """Kernels that differ in their first constraint alone become one."""
    alike: dict[object, tuple[Kernel, set[str]]] = {}
    for kernel in kernels:
        first = kernel.constraints[0] if kernel.constraints else ("", "")
        alike.setdefault((first[0], kernel.constraints[1:]), (kernel, set()))[1].update(first[1].split())
    merged = (
        Kernel(((kernel.constraints[0][0], " ".join(sorted(types))), *kernel.constraints[1:])) if types else kernel
        for kernel, types in alike.values()
    )
    return tuple(sorted(merged, key=lambda kernel: kernel.constraints))


def _refusal(
    opsets: dict[str, int] | None = None,
    *,
    ir: int = 7,
    element: int = TensorProto.FLOAT,
    node: NodeProto | None = None,
    shapes: Iterable[tuple[int, ...]] = ((1,),),
) -> str | None:
    """Why a trial does not load. Without a node, it is a graph that hands its input back."""
    inputs = [helper.make_tensor_value_info(f"x{index}", element, shape) for index, shape in enumerate(shapes)]
    graph = helper.make_graph([node] if node else [], "trial", inputs, [ValueInfoProto(name="y0")] if node else inputs)
    versions = {DEFAULT_DOMAIN: 13} | (opsets or {})
    imports = [helper.make_opsetid("" if domain == DEFAULT_DOMAIN else domain, one) for domain, one in versions.items()]
    try:
        model = helper.make_model(graph, opset_imports=imports, ir_version=ir).SerializeToString()
        _runtime().InferenceSession(model, providers=["CPUExecutionProvider"])
    except Exception as error:  # they have no common class
        return str(error)
    return None


def _try_node(schema: Any, shapes: Sequence[tuple[int, ...]], attributes: dict[str, Any]) -> str | None:
    inputs, outputs = (
        [f"x{index}" for index in range(len(shapes))],
        [f"y{index}" for index in range(max(1, schema.min_output))],
    )
    node = helper.make_node(schema.name, inputs, outputs, domain=schema.domain, **attributes)
    return _refusal({domain_name(schema.domain): schema.since_version}, node=node, shapes=shapes)


def _refuses(schema: Any, setting: Setting) -> bool:
    """Only if the trial loads without the setting."""
    plain, with_it = (
        _try_node(schema, setting.shapes, one) for one in (setting.others, setting.others | setting.values)
    )
    return not plain and bool(with_it)


def _checks_attributes(schema: Any) -> bool:
    """A few ops take attributes that they do not know, and their schemas do not tell Python so."""
    return "Unrecognized attribute" in (_try_node(schema, [(1,)] * schema.min_input, {"no_such_attribute": 1}) or "")
