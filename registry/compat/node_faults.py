"""Checks one node against its op's schema, and infers the types and shapes of its outputs."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from onnx import AttributeProto, NodeProto, defs

from registry.compat import value_types
from registry.compat.findings import Finding
from registry.compat.native import Native
from registry.compat.type_inference import normalised
from registry.compat.type_names import type_names
from registry.records.graph import DEFAULT_DOMAIN
from registry.records.text import plural

_UNBOUNDED = 2**31 - 1
# onnx's inference has grown stricter over time. For these ops, every built-in release rejects what it rejects.
_LONG_CHECKED = ("Add", "Sub", "Mul", "Div", "Pow", "MatMul", "Concat", "Where", "Equal", "Less", "Greater")
# For these, the newest release refused every slip that onnx rejects. It takes more of others, such as DepthToSpace.
_NOW_CHECKED = """
    AffineGrid And ArgMax ArgMin Attention AveragePool BatchNormalization BitCast BitShift BitwiseAnd BitwiseOr
    BitwiseXor Cast CausalConvWithState Col2Im Compress ConstantOfShape Conv ConvInteger ConvTranspose DFT
    DeformConv Det Dropout Einsum Expand EyeLike Flatten GRU Gather GreaterOrEqual GridSample Hardmax LSTM
    LabelEncoder LayerNormalization LessOrEqual LinearAttention LogSoftmax Loop LpPool MatMulInteger Max MaxPool
    MaxUnpool Mean Min Mod NegativeLogLikelihoodLoss OneHot Or Pad QLinearConv QLinearMatMul RMSNormalization RNN
    ReduceMax ReduceMean Reshape Resize ReverseSequence RotaryEmbedding Scan Softmax Split SplitToSequence Squeeze
    StringConcat StringNormalizer Sum TensorScatter TfIdfVectorizer TopK Transpose TreeEnsemble Trilu Unique
    Unsqueeze Xor
""".split()  # noqa: SIM905
_OPTION = defs.OpSchema.FormalParameterOption


class Value(NamedTuple):
    type: bytes
    data: bytes = b""
    """The serialised tensor, for a constant that is small enough to be a shape, an axis or a scale."""


class _Parameter(NamedTuple):
    name: str
    constraint: str
    allowed: frozenset[str]
    required: bool
    homogeneous: bool


class _Signature(NamedTuple):
    inputs: list[_Parameter]
    outputs: list[_Parameter]
    attributes: dict[str, int]
    required: list[str]


@lru_cache(4096)
def _signature(schema: Any) -> _Signature:
    def parameters(formals: Sequence[Any]) -> list[_Parameter]:
        return [
            _Parameter(
                formal.name,
                formal.type_str,
                frozenset(map(normalised, formal.types)),
                formal.option == _OPTION.Single,
                formal.is_homogeneous,
            )
            for formal in formals
        ]

    attributes = schema.attributes
    return _Signature(
        parameters(schema.inputs),
        parameters(schema.outputs),
        {name: int(attribute.type) for name, attribute in attributes.items()},
        sorted(name for name, attribute in attributes.items() if attribute.required),
    )


def schema_faults(schema: defs.OpSchema, node: NodeProto, inputs: Sequence[Value | None]) -> Iterator[Finding]:
    """Yields the faults in a node's counts, attributes and input types. An absent input is None."""
    op, signature = schema.name, _signature(schema)
    for side, present, parameters, least, most in (
        ("input", [value is not None for value in inputs], signature.inputs, schema.min_input, schema.max_input),
        ("output", [*map(bool, node.output)], signature.outputs, schema.min_output, schema.max_output),
    ):
        if not least <= len(present) <= most:
            wanted = plural(most, side) if least == most else f"{least} to {most} {side}s"
            wanted = f"at least {plural(least, side)}" if most == _UNBOUNDED else wanted
            yield Finding("wrong-count", f"{op} takes {wanted}, and has {len(present)}")
            return
        for parameter, is_present in zip(parameters, present, strict=False):
            if parameter.required and not is_present:
                yield Finding("wrong-count", f"{op} lacks its {side} {parameter.name}")
    given = {attribute.name: attribute.type for attribute in node.attribute}
    for name in signature.required:
        if name not in given:
            yield Finding("bad-attribute", f"{op} lacks its attribute {name}")
    for name, kind in given.items():
        if kind and signature.attributes.get(name, kind) != kind:
            actual, wanted = (AttributeProto.AttributeType.Name(code) for code in (kind, signature.attributes[name]))
            yield Finding("bad-attribute", f"the attribute {name} of {op} is {actual}, and must be {wanted}")
    yield from _type_faults(op, signature.inputs, inputs)


def _type_faults(op: str, parameters: Sequence[_Parameter], inputs: Sequence[Value | None]) -> Iterator[Finding]:
    bound: dict[str, str] = {}
    for index, value in enumerate(inputs):
        if value and value.type:
            parameter, text = parameters[min(index, len(parameters) - 1)], value_types.text_of(value.type)
            # onnxruntime takes a sparse tensor for a dense one.
            if (text := text.removeprefix("sparse_")) not in parameter.allowed:
                name = value_types.name_of(value.type)
                yield Finding("wrong-type", f"{op} does not take {name} as its input {parameter.name}")
            elif parameter.homogeneous and bound.setdefault(parameter.constraint, text) != text:
                names = " and ".join(type_names((bound[parameter.constraint], text)))
                yield Finding("mixed-types", f"{op} needs inputs of one type, and gets {names}")


def infer(
    native: Native, schema: defs.OpSchema, node: NodeProto, inputs: Sequence[Value | None], opsets: Mapping[str, int]
) -> list[bytes] | Finding | None:
    """Returns the outputs' types, or why onnx rejects the node, or None if inference gave no answer."""
    names = [f"i{index}" if value else "" for index, value in enumerate(inputs)]
    outputs = [f"o{index}" if name else "" for index, name in enumerate(node.output)]
    plain = NodeProto(op_type=schema.name, domain=schema.domain, input=names, output=outputs)
    # Which other attributes are allowed depends on the release, so that is left to the targets.
    known = _signature(schema).attributes
    for attribute in {attribute.name: attribute for attribute in node.attribute if attribute.name in known}.values():
        plain.attribute.append(attribute)
    present = {name: value for name, value in zip(names, inputs, strict=True) if value}
    if schema.name == "STFT":  # onnxruntime also takes a real signal without its last axis, as PyTorch exports it
        present["i0"] = Value(value_types.of_text(value_types.text_of(present["i0"].type)))
    answer = native.infer(
        schema,
        plain,
        {name: value.type for name, value in present.items()},
        {name: value.data for name, value in present.items() if value.data},
        {"" if domain == DEFAULT_DOMAIN else domain: min(version, _UNBOUNDED) for domain, version in opsets.items()},
    )
    if answer.value is not None:
        return [value_types.cleaned(answer.value.get(name, b"")) for name in outputs]
    if not answer.error_class:
        return None
    reason = re.sub(r"\[\w+Error] |Node\(\) with schema\(.*?\) |==> Context.*", "", " ".join(answer.error.split()))
    types = ", ".join(value_types.label_of(value.type) for value in [*present.values()][:6])
    message = f"{schema.name}{f' on {types}' if types else ''} is rejected by onnx: {reason.strip().rstrip('.')}"
    certain = answer.error_class == "InferenceError" and schema.name in (*_LONG_CHECKED, *_NOW_CHECKED)
    code = "bad-shapes" if schema.name in _LONG_CHECKED else "rejected"
    return Finding(code, message, "invalid" if certain else "doubtful")
