"""What Caffe's own layers are called, when a net includes them, and which weights they need."""

import math

from onnx import TensorProto

from registry.model.readers.caffe_text import Message

_OLD_TYPES = (
    "AbsVal Accuracy ArgMax BNLL Concat ContrastiveLoss Convolution Data Deconvolution Dropout DummyData Eltwise "
    "EuclideanLoss Exp Flatten HDF5Data HDF5Output HingeLoss Im2col ImageData InfogainLoss InnerProduct LRN MemoryData "
    "MultinomialLogisticLoss MVN Pooling Power ReLU Sigmoid SigmoidCrossEntropyLoss Silence Slice Softmax "
    "SoftmaxWithLoss Split TanH Threshold WindowData"
)
_NEW_TYPES = (
    "BatchNorm BatchReindex Bias Clip Crop ELU Embed Filter Input Log LSTM LSTMUnit Parameter PReLU Python Reduction "
    "Reshape RNN Scale SPP Swish Tile"
)
STANDARD_TYPES = frozenset(f"{_OLD_TYPES} {_NEW_TYPES}".split())
_BY_ENUM = {name.upper(): name for name in _OLD_TYPES.split()} | {"SOFTMAXLOSS": "SoftmaxWithLoss"}
# The layers whose blobs are a kernel and maybe a bias, and where their settings are. Forks add the depthwise ones.
_KERNELS = {"InnerProduct": "inner_product_param", "Embed": "embed_param"} | dict.fromkeys(
    ("Convolution", "Deconvolution", "ConvolutionDepthwise", "DepthwiseConvolution"), "convolution_param"
)
_WITH_BLOBS = ("BatchNorm", "PReLU", "LSTM", "RNN", "Parameter", "Normalize", *_KERNELS)


def upgraded_type(enum: str) -> str:
    """Returns today's name for a type in `layers`, such as InnerProduct for INNER_PRODUCT."""
    return _BY_ENUM.get(enum.replace("_", ""), enum)


def is_included(layer: Message, state: Message) -> bool:
    """True if Caffe keeps the layer when it loads the net for inference."""
    if rules := layer.messages("include"):
        return any(_meets(state, rule) for rule in rules)
    return not any(_meets(state, rule) for rule in layer.messages("exclude"))


def _meets(state: Message, rule: Message) -> bool:
    stages, level = set(state.texts("stage")), _number(state, "level", 0)
    return (
        rule.text("phase") in ("", "TEST", "1")
        and _number(rule, "min_level", level) <= level <= _number(rule, "max_level", level)
        and stages.issuperset(rule.texts("stage"))
        and stages.isdisjoint(rule.texts("not_stage"))
    )


def _number(message: Message, name: str, default: int) -> int:
    return next((value for value in message.scalars(name) if isinstance(value, int)), default)


def needs_blobs(kind: str, layer: Message) -> bool:
    return kind in _WITH_BLOBS or (kind in ("Scale", "Bias") and len(layer.texts("bottom")) == 1)


def has_fixed_filler(layer: Message) -> bool:
    """True if the graph itself gives the layer's weights, as it does for bilinear upsampling."""
    return any(
        path.endswith((".filler.value", ".weight_filler.value"))
        or (path.endswith(".weight_filler.type") and values == ["bilinear"])
        for path, values in layer.flattened()
    )


def mismatch(kind: str, layer: Message, blobs: list[TensorProto]) -> str | None:
    """Says how a kernel and its bias contradict their layer's settings, if they do."""
    if kind not in _KERNELS or not (settings := layer.messages(_KERNELS[kind])):
        return None
    count = 1 if settings[0].text("bias_term") in ("false", "False", "f", "0") else 2
    if len(blobs) != count:
        return f"needs {'a kernel and a bias' if count == 2 else 'only a kernel'}, and has {len(blobs)} of them"
    outputs, kernel = _number(settings[0], "num_output", 0), blobs[0].dims[:]
    if kind == "Deconvolution":
        sizes = [size * _number(settings[0], "group", 1) for size in kernel[1:2]]
    else:
        sizes = kernel[:1] if _KERNELS[kind] == "convolution_param" else kernel[-2:]
    if outputs and (outputs not in sizes or any(math.prod(bias.dims) != outputs for bias in blobs[1:])):
        return f"has {outputs} outputs, and weights of the shape {' and '.join(str(blob.dims[:8]) for blob in blobs)}"
    return None
