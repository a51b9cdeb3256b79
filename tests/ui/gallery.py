"""A registry with one of each odd model, and the pages that show them."""

from unittest.mock import patch
from urllib.parse import urlencode

import numpy as np
from onnx import helper, numpy_helper

from registry.ci.provenance import ProvenanceReader
from tests.support import tflite
from tests.support.models import conv, make_model, mlp, save, value, weight
from tests.support.runs import record

MARKUP = "\"'></title></textarea><img data-injected src=x onerror=alert(1)>{{7*7}}"
FILE_MARKUP = "\"'><img data-injected src=x> #%41?"
KEY_MARKUP = "\"' data-injected &lt;b&gt;"  # a key may not hold =, < or >
LONG = "a" * 60 + "/" + "long_name" * 7
CARD = "# Net\n\nTrained on **random** numbers.\n\n| input | shape |\n|---|---|\n| `x` | 1, 4 |\n"
PROVENANCE = {
    "commit": "1f3a9c04" * 5,
    "dirty": True,
    "branch": "main",
    "repository": "https://git.example/team/models",
    "ci": "github",
    "run": "https://git.example/team/models/actions/runs/123456789",
    "actor": "alice",
}


def small(seed=0, **options):
    return mlp(seed, width=4, **options)


def one_node(op="Relu", *, domain="", weights=(), shape=(2,), **options):
    node = helper.make_node(op, ["x"], ["y"], "node", domain=domain)
    return make_model([node], [value("x", shape)], [value("y", shape)], weights, **options)


def model_with_text(text, seed=0):
    """A model with `text` in every field that can hold text."""
    x, w, h, y = (text + part for part in ("x", "w", "h", f"y{seed}"))
    nodes = [
        helper.make_node("Add", [x, w], [h], text, text),
        helper.make_node(text + str(seed), [h], [y], f"{text}2", domain=text, **{text: text}),
    ]
    fields = dict.fromkeys(("doc_string", "producer_name", "producer_version", "domain"), text)
    model = make_model(
        nodes, [value(x, [text])], [value(y, [text])], [weight(w, (4,), seed)], domains={text: 1}, **fields
    )
    model.graph.name = model.graph.doc_string = text
    helper.set_model_props(model, {text: text + str(seed)})
    return model


def extremes(scale=1):
    arrays = {
        "some_nan": np.float32([np.nan, scale, np.inf, 0]),
        "all_nan": np.float32([np.nan] * 2),
        "infinite": np.float32([np.inf, -np.inf * scale]),
        "empty": np.zeros((0, 3), np.float32),
        "zeros": np.float32([0, scale - 1]),
        "vast": np.float64([-1.7e308, 1.7e308 / scale]),
        "scalar": np.array(scale),
        "flags": np.array([True, False]),
        "words": np.array(["a", "é"], object),
        "complex": np.complex64([1j * scale]),
    }
    return one_node(weights=[numpy_helper.from_array(array, name) for name, array in arrays.items()])


def fill_gallery(registry, folder):
    def push(model, name, provenance=None, **options):
        with patch.object(ProvenanceReader, "of", return_value=provenance or {}):
            registry.push(model, name=name, **options)

    push(small(opset=13, producer_name="pytorch"), "net", alias="production", metrics={"accuracy": 0.91})
    tuned = small(1, activation="Tanh", batch=1, producer_name="pytorch")
    push(tuned, "net", PROVENANCE, metrics={"accuracy": 0.93}, tags={"team": "vision"}, message="A new exporter")
    push(conv(), "視覚/модель", alias="本番", parent="net:1", metrics={"huge": -1.7e308})
    push(conv(1), "視覚/модель", metrics={"huge": 1.7e308})
    push(one_node(shape=None, producer_name="pytorch lightning"), "unknown-rank")
    push(one_node("Gelu", opset=20, ir=9, domains={"com.microsoft": 1}), "no-weights")
    push(one_node("Gelu", domain="com.microsoft", domains={"com.microsoft": 1}), "contrib")
    foreign = one_node("Binarizer", domain="ai.onnx.ml", domains={"ai.onnx.ml": 1})
    del foreign.opset_import[0]
    push(foreign, "no-opset")
    push(make_model([], [value("x", [1])], [value("x", [1])]), "no-nodes")
    for seed in (0, 1):
        push(extremes(seed + 1), "extremes")
        save(mlp(seed, layers=1), folder / "bundle/encoder.onnx", external="encoder.data")
        save(conv(), folder / f"bundle/parts/decoder{seed}.onnx")
        (folder / "bundle/config.json").write_text("{}")
        push(folder / "bundle", "bundle", bundle=True)
        for name, text, key, file in (("markup", MARKUP, KEY_MARKUP, FILE_MARKUP), (LONG, "W" * 150, *["k" * 90] * 2)):
            save(model_with_text(text, seed), folder / name / f"{file}.onnx")
            save(conv(), folder / name / "other.onnx")
            hostile_provenance = dict.fromkeys(("branch", "ci", "actor", text), text)
            hostile_provenance |= {"repository": "javascript:alert(1)", "run": f"https://git.example/{text}"}
            labels = {"tags": {key: text}, "metrics": {key: seed}, "message": text, "alias": "b" * 80}
            push(folder / name, name, hostile_provenance, bundle=True, **labels)
    for seed in range(3):
        push(small(seed), "gaps")
    push(conv(), "trashed")
    push(conv(), "orphan", parent="trashed:1")
    for seed in range(2):
        save(conv(seed), folder / "variants/model.onnx")
        save(conv(seed + 2), folder / "variants/onnx/model_large.onnx")
        tflite.small_model(folder / "variants/mobile", np.eye(4) * (seed + 1))
        push(folder / "variants", "variants", bundle=True, alias="production")
    registry.yank("variants:2", "The TFLite copy doubles its outputs")
    registry.describe("net", description="Scores four numbers", owner="vision-team", card=CARD)
    registry.describe("markup", description=MARKUP, owner=MARKUP, card=MARKUP)
    record(registry, "net:2")
    record(registry, "markup:2", "fails", MARKUP, machine=MARKUP)
    registry.delete("gaps:2")
    registry.delete("trashed", all_versions=True)


def diff_of(old, new):
    return "/diff?" + urlencode({"old": old, "new": new})


MARKUP_PAGES = ["/?q=markup", "/models/markup", "/models/markup:2", diff_of("markup:1", "markup:2"), "/operators"]
PAGES = [
    "/",
    "/?q=op:Gelu+opset:20",
    "/?q=op:Absent",
    "/?q=opp:Conv",
    "/models/net",
    "/models/net:2",
    "/models/extremes:1",
    "/models/bundle:2",
    "/models/variants",
    "/models/variants:2",
    "/models/variants:1?graph=mobile/model.tflite",
    "/promote?ref=net:2&alias=production",
    f"/models/{LONG}",
    f"/models/{LONG}:2",
    "/graph?ref=net:1",
    "/diff",
    diff_of("net:1", "net:2"),
    diff_of("net:1", "net:1"),
    diff_of("net:1", "absent"),
    diff_of("bundle:1", "bundle:2"),
    diff_of(f"{LONG}:1", f"{LONG}:2"),
    "/operators",
    "/operators?target=onnxruntime@1.20",
    "/docs",
    "/login",
]
