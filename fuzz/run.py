"""Fuzzes one of our parsers. Any exception but a RegistryError is a finding, and so is a hang or a memory blow-up.

    pip install --editable . atheris
    python fuzz/run.py TARGET [libFuzzer options]

TARGET is model, text, tflite, tensorflow, caffe, ncnn, chunk, recipe, query, reference or triton. A run ends after
40 s, unless -max_total_time says otherwise, or at the first finding. Its input and the corpus are kept in
build/fuzz/TARGET. To replay a file, name it after TARGET. The four other formats take their seeds from tests/support,
which needs the test dependencies.
"""

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import atheris  # type: ignore
import msgspec
import numpy as np
from onnx import AttributeProto, ModelProto, TensorProto, helper, numpy_helper, parser

with atheris.instrument_imports(include=["registry"]):
    from registry import Registry, RegistryError
    from registry.diff.compare import compare
    from registry.index.search.filters import FILTERS
    from registry.model import formats, wire
    from registry.model.open_model import open_model
    from registry.model.tensor_stats import TensorStats
    from registry.reader.analyse import analyse_graph
    from registry.reader.disk import MemoryFile
    from registry.reader.fileset import FileSet, gather_alone
    from registry.reader.open_version import version_on_disk
    from registry.records.graph import Contents, File
    from registry.records.recipes import ChunkRef, Recipe, check_recipes
    from registry.records.refs import parse_ref
    from registry.store import codec, random_access, stream
    from registry.transfer.triton.config import generate_config
    from registry.transfer.triton.config_edits import carry_over_edits
    from registry.transfer.triton.signature import Signature

Target = tuple[Callable[[bytes], None], list[bytes]]
"""The function that runs an input, and the seed inputs."""

ROOT = Path(__file__).parent.parent
CAPS = ["-max_total_time=40", "-timeout=10", "-rss_limit_mb=2048", "-max_len=4096"]
TEXT_PATHS = ["model.json", "model.textproto", "model.onnxtxt"]
GRAPHS = [
    """net (float[N,3] x) => (float[N,2] y) <float[3,2] w = {1,2,3,4,5,6}, int64[2] s = {-1,2}> {
        m = MatMul(x, w)  r = LeakyRelu<alpha = 0.1>(m)  y = Reshape(r, s) }""",
    """net (bool c, seq(float[2]) q) => (float[2] y) { y = If(c) <
        then_branch = a () => (float[2] t) { t = Constant<value = float[2] {1,2}>() },
        else_branch = b () => (float[2] e) { e = local.F<k = 2.0>(q) }> }
    <domain: "local", opset_import: ["" : 17]> F <k> (i) => (o) { o = Constant<value_float: float = @k>() }""",
    """net () => (float[2,2] y) <int8[2,2] w = {1,-2,3,4}, float[2] s = {0.5,2}, int8[2] z = {0,1}> {
        y = DequantizeLinear<axis = 0>(w, s, z)  t = Constant<value_strings = ["a","b"]>() }""",
]
PARTNER = b"\n--partner--\n"
MORE_SEEDS = {
    "tensorflow": [
        b"""node { name: "x" op: "Placeholder" attr { key: "shape" value { shape { dim { size: -1 } } } } }
        node { name: "w" op: "Const" attr { key: "value" value { tensor {
            dtype: DT_FLOAT tensor_shape { dim { size: 3 } } float_val: 1 float_val: 2 } } } }
        node { name: "y" op: "f" input: "x:0" input: "^w" attr { key: "a" value { list { i: 1 } } } }
        library { function { signature { name: "f" input_arg { name: "i" } } ret { key: "o" value: "i" } } }"""
    ],
    "caffe": [
        b"""input: "x" input_dim: 1 layers { name: "dense" type: CONVOLUTION bottom: "x" top: "x"
        convolution_param { num_output: 2 kernel_size: [1, 1] } include { phase: TEST } }"""
    ],
    "ncnn": [
        b"""7767517\n7 7\nInput x 0 1 x 0=2 1=2 2=1\nConvolutionDepthWise c 1 1 x a 0=1 1=1 5=1 6=1 8=101
        LSTM l 1 1 a b 0=1 1=4\nGemm g 1 1 b c 5=1 6=1 8=1 9=1 -23330=2,1,1\nReshape r 1 1 c d 6="w,h" 7=1.5,2
        Custom u 1 1 d e\nMultiHeadAttention m 1 1 e y 0=1 2=1"""
        + PARTNER
        + bytes(160)
    ],
}


def small_models() -> list[ModelProto]:
    header = '<ir_version: 8, opset_import: ["" : 17, "local" : 1], metadata_props: ["k" : "v"]>'
    models = [parser.parse_model(header + graph) for graph in GRAPHS]
    for code in sorted(set(helper.get_all_tensor_dtypes()) - {TensorProto.STRING}):
        values = np.arange(1, 21).astype(helper.tensor_dtype_to_np_dtype(code))
        models.append(model := parser.parse_model(header + "net () => (float[20] y) { y = Add(raw, typed) }"))
        model.graph.initializer.append(numpy_helper.from_array(values, "raw"))
        model.graph.initializer.append(helper.make_tensor("typed", code, [20], values))
    counting = numpy_helper.from_array(np.arange(4), "sparse")
    sparse = helper.make_sparse_tensor(counting, counting, [3, 3])
    models[0].graph.sparse_initializer.append(sparse)
    models[0].graph.node[0].attribute.add(name="more", type=AttributeProto.SPARSE_TENSOR, sparse_tensor=sparse)
    models.append(parser.parse_model(header + GRAPHS[0]))
    outside = models[-1].graph.initializer.add(name="outside", data_type=1, dims=[2], data_location="EXTERNAL")
    for key, text in {"location": "data/w.bin", "offset": "4", "length": "8"}.items():
        outside.external_data.add(key=key, value=text)
    return models


def analyse_bytes(path: str, data: bytes) -> tuple[FileSet, Contents]:
    fileset = gather_alone(path, MemoryFile(data))
    file = File(path, "graph", len(data), hashlib.sha256(data).hexdigest())
    return fileset, Contents(file.sha256, [file], [analyse_graph(fileset.models[0], TensorStats())])


def check_model(path: str, data: bytes) -> None:
    with patch.object(wire, "PAYLOAD_MIN", 16):  # so that the walk goes deep into a small file
        fileset, walked = analyse_bytes(path, data)
    if formats.format_of(path) == formats.BINARY:
        ModelProto.FromString(data)
        try:
            _, parsed = analyse_bytes(path, data)  # nothing is large enough to be lifted, so protobuf parses it all
        except RegistryError as error:
            raise AssertionError("only the walk accepts it") from error
        for tensor in (*(walked.graphs[0].tensors or ()), *(parsed.graphs[0].tensors or ())):
            tensor.offset = None
        assert msgspec.json.encode(walked) == msgspec.json.encode(parsed)
    assert not compare(
        version_on_disk("old", fileset, walked), version_on_disk("new", *analyse_bytes(path, data))
    ).changes


def model_target(_: Path) -> Target:
    return lambda data: check_model("model.onnx", data), [model.SerializeToString() for model in small_models()]


def text_target(_: Path) -> Target:
    """The first byte picks the form."""
    seeds = [
        bytes([index]) + formats.serialise(model, formats.format_of(path))
        for model in small_models()[:4]
        for index, path in enumerate(TEXT_PATHS)
    ]
    return lambda data: check_model(TEXT_PATHS[sum(data[:1]) % len(TEXT_PATHS)], data[1:]), seeds


def format_target(name: str, graph: str, partner: str, folder: Path) -> Target:
    """An input is the graph's file, and then that of its weights if the format has one."""
    with atheris.instrument_imports(include=["registry"]):
        import_module(f"registry.model.readers.{name}")

    def run(data: bytes) -> None:
        sources = dict(zip((graph, partner), map(MemoryFile, data.split(PARTNER, 1)), strict=False))
        model = open_model(graph, sources[graph], sources.get)
        fileset = FileSet({path: ("graph" if path == graph else "data", sources[path]) for path in sources}, [model])
        for path, ranges in fileset.payload_ranges().items():
            assert all(0 <= part.offset <= part.offset + part.length <= sources[path].size for part in ranges)
        files = [File(path, role, source.size, "") for path, (role, source) in fileset.files.items()]
        contents = Contents("", files, [analyse_graph(model, TensorStats())])
        msgspec.json.encode(contents)
        assert not compare(*(version_on_disk(side, fileset, contents) for side in ("old", "new"))).changes

    sys.path.insert(0, str(ROOT))
    path = import_module(f"tests.support.{name}").small_model(folder, np.arange(6, dtype=np.float32).reshape(2, 3))
    weights = PARTNER + (folder / partner).read_bytes() if partner else b""
    graphs = [path.read_bytes(), *MORE_SEEDS.get(name, ())]
    return run, [seed if PARTNER in seed else seed + weights for seed in graphs]


def chunk_target(_: Path) -> Target:
    older = np.random.default_rng(0).integers(0, 1 << 62, 64)
    plain, base = (older + 1).tobytes(), (codec.chunk_hash(older.tobytes()), older.tobytes())
    delta = b"".join(codec.encode(plain, 8, base))

    def run(data: bytes) -> None:
        codec.size_of(data)
        for stored, base_bytes in ((data, base[1] if codec.base_of(data) else None), (delta, data)):
            with suppress(RegistryError):
                assert codec.decode(stored, codec.chunk_hash(plain), base_bytes) == plain

    standalone = [b"".join(codec.encode(data, width)) for data in (plain, bytes(512)) for width in (0, *codec.WIDTHS)]
    return run, [delta, *standalone]


def recipe_target(_: Path) -> Target:
    """In MessagePack, which survives mutation better than JSON."""
    chunks = {digit * 64: memoryview(bytes(range(size))) for digit, size in zip("abc", (3, 5, 8), strict=True)}

    def fetch(hashes: list[str]) -> list[memoryview]:
        return [chunks.get(name, memoryview(b"")) for name in hashes]

    def run(data: bytes) -> None:
        try:
            recipes = msgspec.msgpack.decode(data, type=list[Recipe])
        except (msgspec.DecodeError, UnicodeDecodeError):
            return
        check_recipes(recipes)
        for recipe in recipes:
            content = b""
            for span, part in stream.stream(list(recipe.spans()), fetch):
                assert (span.offset, span.length) == (len(content), len(part))
                content += part
            assert (
                random_access.stored_files(recipes, random_access.Chunks(fetch))[recipe.path].read(0, recipe.size)
                == content
            )

    a, b, c = chunks
    graph = Recipe(
        "model.onnx", "graph", 19, a, [ChunkRef(c, 8, 2), ChunkRef(a, 3, 14)], [ChunkRef(a, 3, 0), ChunkRef(b, 5, 3)]
    )
    return run, [msgspec.msgpack.encode([graph, Recipe("data/w", "data", 5, b, [ChunkRef(b, 5, 0)], [])])]


def small_registry(folder: Path) -> Registry:
    registry = Registry.open(folder / "registry")
    for model in small_models()[:3]:
        registry.push(model, name="nlp/bert", alias="production", tags={"team": "vision"}, metrics={"accuracy": 0.95})
    return registry


def query_target(folder: Path) -> Target:
    registry = small_registry(folder)

    def run(data: bytes) -> None:
        registry.search(data.decode(errors="surrogateescape"))

    seeds = [search_filter.example.replace("bert", "nlp/bert") for search_filter in FILTERS.values()]
    seeds += ['-(op:Add@14>=1 OR "a b") AND NOT input:float[?, 3]', "size:1.5e3KiB..*", "pushed:2026-01-01T10:00+02:00"]
    return run, [seed.encode() for seed in seeds]


def reference_target(folder: Path) -> Target:
    registry = small_registry(folder)

    def run(data: bytes) -> None:
        ref = parse_ref(text := data.decode(errors="surrogateescape"))
        assert parse_ref(f"{ref}#{ref.graph or ''}") == ref
        registry.show(text)

    ends = ["", ":2", ":latest", ":Production", ":1#model.onnx", f"@sha256:{registry.show('nlp/bert').digest[:12]}"]
    return run, [f"nlp/bert{end}".encode() for end in ends] + ["हिन्दी/İß:ǰ٣".encode()]


def triton_target(folder: Path) -> Target:
    """An edited config.pbtxt, carried over to version 2."""
    _, contents = analyse_bytes("model.onnx", small_models()[0].SerializeToString())
    (graph,) = contents.graphs
    signature = Signature(graph.inputs, graph.outputs, initializers={"w", "s", "sparse"}, from_session=True)
    path = folder / "config.pbtxt"

    def run(data: bytes) -> None:
        pinned = carry_over_edits(path, data, 2, signature)
        assert carry_over_edits(path, pinned, 2, signature) == pinned

    config = generate_config("net", b"", 1, signature)
    edits = {b"size: 0": b"size: 8 instance_group < count: 2 >", b"[1]": b"1 versions: 0x3", b'"x"': b"'\\170' ''"}
    return run, [config, *(config.replace(*edit) for edit in edits.items())]


TARGETS: dict[str, Callable[[Path], Target]] = {
    "model": model_target,
    "text": text_target,
    "tflite": partial(format_target, "tflite", "model.tflite", ""),
    "tensorflow": partial(format_target, "tensorflow", "model.pb", ""),
    "caffe": partial(format_target, "caffe", "model.prototxt", "model.caffemodel"),
    "ncnn": partial(format_target, "ncnn", "model.param", "model.bin"),
    "chunk": chunk_target,
    "recipe": recipe_target,
    "query": query_target,
    "reference": reference_target,
    "triton": triton_target,
}


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(__doc__)
    name, *options = sys.argv[1:]
    folder = ROOT / "build" / "fuzz" / name
    (corpus := folder / "corpus").mkdir(parents=True, exist_ok=True)
    run, seeds = TARGETS[name](folder)
    for index, seed in enumerate(seeds):
        (corpus / f"seed-{index}").write_bytes(seed)

    def run_input(data: bytes) -> None:
        with suppress(RegistryError):
            run(data)

    if all(option.startswith("-") for option in options):
        options.append(str(corpus))
    atheris.Setup([sys.argv[0], *CAPS, f"-artifact_prefix={folder}/", *options], run_input)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
