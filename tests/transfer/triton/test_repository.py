import importlib.util
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from google.protobuf import text_format
from onnx import TensorProto, helper

from registry.transfer.triton import signature
from tests.support.models import make_model, mlp, save, value, weight
from tests.support.needs import unavailable


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def no_child_process(request, monkeypatch):
    """A child process for each pull would double the time of this file, so most tests use the estimated dims."""
    if "session" not in request.fixturenames:
        monkeypatch.setattr(signature, "_session_shapes", lambda _: None)


@pytest.fixture
def session():
    """Lets the pull ask onnxruntime, and returns a function that reads a session's output dims."""

    def dims(path):
        outputs = onnxruntime.InferenceSession(str(path)).get_outputs()
        return [[dim if isinstance(dim, int) else -1 for dim in output.shape] for output in outputs]

    return dims


@pytest.fixture(scope="module")
def schema():
    """Triton's config schema. It is loaded from its file, since its package would import gRPC."""
    package = importlib.util.find_spec("tritonclient") or unavailable("tritonclient is not installed")
    path = Path(*package.submodule_search_locations, "grpc/model_config_pb2.py")
    spec = importlib.util.spec_from_file_location("model_config_pb2", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.fixture
def config(schema):
    return lambda name: text_format.Parse(config_path(name).read_text(), schema.ModelConfig())


@pytest.fixture
def pull(cli):
    return lambda *arguments, **options: cli("pull", *arguments, "--layout", "triton", **options)


def config_path(name):
    return Path("model_repository", name, "config.pbtxt")


def written():
    top = Path("model_repository")
    return {path.relative_to(top).as_posix() for path in top.rglob("*") if path.is_file()}


def run_model(model):
    source = str(model) if isinstance(model, Path) else model.SerializeToString()
    return onnxruntime.InferenceSession(source).run(None, {"x": np.ones((1, 160), np.float32)})[0].tolist()


def served(name, version=1):
    path = Path("model_repository", name, str(version), "model.onnx")
    return run_model(path / "model.onnx" if path.is_dir() else path)


def identities(*inputs):
    outputs = [helper.make_value_info(f"{tensor.name}_out", tensor.type) for tensor in inputs]
    return make_model(
        [helper.make_node("Identity", [tensor.name], [f"{tensor.name}_out"]) for tensor in inputs], inputs, outputs
    )


def test_a_single_file(registry, pull):
    registry.push(save(mlp(), Path("bert-base.onnx")), name="nlp/bert")
    assert pull("nlp/bert").stdout.strip() == str(Path("model_repository").absolute())
    assert written() == {"nlp-bert/config.pbtxt", "nlp-bert/1/model.onnx"}
    assert served("nlp-bert") == run_model(mlp())


@pytest.mark.parametrize("folder", ["export", "export/onnx/fp32"])
@pytest.mark.parametrize("data", ["bert.onnx_data", "weights/all.bin"])
def test_external_data_lies_with_its_graph_in_a_folder(registry, pull, folder, data):
    Path(folder, data).parent.mkdir(parents=True)
    save(mlp(), Path(folder, "bert.onnx"), external=data)
    Path("export/vocab.txt").write_text("a")
    registry.push("export", name="bert", bundle=True)
    pull("bert")
    files = {"config.pbtxt", "1/vocab.txt", "1/model.onnx/model.onnx", f"1/model.onnx/{data}"}
    assert written() == {f"bert/{file}" for file in files}
    assert served("bert") == run_model(mlp())


def test_each_graph_of_a_bundle_is_a_model_and_one_may_be_picked(registry, pull):
    save(mlp(0), Path("export/onnx/encoder.onnx"), external="encoder.data")
    save(mlp(1), Path("export/onnx/Decoder Merged.onnx"))
    registry.push("export", name="asr", bundle=True)
    pull("asr#encoder.onnx")
    assert {file.split("/")[0] for file in written()} == {"asr-encoder"}
    pull("asr")
    assert (served("asr-encoder"), served("asr-decoder-merged")) == (run_model(mlp(0)), run_model(mlp(1)))
    assert sum(file.endswith("encoder.data") for file in written()) == 1


@pytest.mark.parametrize("ref", ["asr", "asr#onnx/model.onnx"])
def test_graphs_that_would_share_a_name_are_refused(registry, pull, ref):
    save(mlp(0), Path("export/model.onnx"))
    save(mlp(1), Path("export/onnx/model.onnx"))
    registry.push("export", name="asr", bundle=True)
    if ref != "asr":
        pull("asr#model.onnx")
    before = written()
    assert "asr-model" in pull(ref, status=1).stderr
    assert written() == before


def test_a_model_does_not_take_over_the_folder_of_another(registry, pull):
    registry.push(mlp(0), name="nlp/bert")
    for seed in (1, 2):
        registry.push(mlp(seed), name="nlp-bert")
    pull("nlp/bert")
    assert "another model" in pull("nlp-bert", status=1).stderr
    assert "nlp-bert/2/model.onnx" not in written()
    pull("nlp-bert", "--force")
    assert served("nlp-bert", 2) == run_model(mlp(2))


def test_a_rollback_pins_the_older_version(registry, pull, config):
    for seed in (0, 1):
        registry.push(mlp(seed), name="bert", alias="production")
        pull("bert:production")
        assert config("bert").version_policy.specific.versions == [seed + 1]
    registry.rollback("bert", "production")
    pull("bert:production")
    assert config("bert").version_policy.specific.versions == [1]
    assert (served("bert", 1), served("bert", 2)) == (run_model(mlp(0)), run_model(mlp(1)))


@pytest.mark.parametrize("edit", [lambda text: text.replace("size: 0", "size: 8"), lambda _: 'name: "bert"\n'])
def test_an_unfit_or_foreign_configuration_stops_the_pull_until_it_is_forced(registry, pull, edit):
    registry.push(mlp(0), name="bert")
    pull("bert")
    config_path("bert").write_text(edited := edit(config_path("bert").read_text()))
    registry.push(mlp(1), name="bert")
    assert "--force" in pull("bert", status=1).stderr
    assert (config_path("bert").read_text(), written()) == (edited, {"bert/config.pbtxt", "bert/1/model.onnx"})
    pull("bert", "--force")
    assert "versions: [2]" in config_path("bert").read_text()


def test_the_configuration_has_every_type_and_shape(registry, pull, config, schema):
    names = ["BOOL", "STRING", *(f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64))]
    types = {name: name for name in names} | {"FLOAT16": "FP16", "FLOAT": "FP32", "DOUBLE": "FP64", "BFLOAT16": "BF16"}
    inputs = [value(name, ["batch", None, 3], getattr(TensorProto, name)) for name in types]
    registry.push(identities(*inputs, value("scalar", [])), name="all")
    pull("all")
    parsed = config("all")
    assert (parsed.name, parsed.platform, parsed.max_batch_size) == ("all", "onnxruntime_onnx", 0)
    expected = [(name, f"TYPE_{kind}", [-1, -1, 3]) for name, kind in types.items()] + [("scalar", "TYPE_FP32", [1])]
    for tensors, suffix in ((parsed.input, ""), (parsed.output, "_out")):
        described = [(tensor.name, schema.DataType.Name(tensor.data_type), list(tensor.dims)) for tensor in tensors]
        assert described == [(name + suffix, *rest) for name, *rest in expected]


def test_odd_names_survive_the_configuration(registry, pull, config):
    names = ["input:0", 'a" } ] backend: "python', "back\\slash", "two\nlines", "größe7", "# note"]
    registry.push(identities(*(value(name, [1]) for name in names)), name="模型/v1.5")
    pull("模型/v1.5")
    parsed = config("模型-v1.5")
    assert (parsed.name, parsed.backend, [tensor.name for tensor in parsed.input]) == ("模型-v1.5", "", names)


def test_an_input_with_a_default_is_not_asked_for(registry, pull, config):
    model = mlp()
    model.graph.input.append(value("b0", [160]))
    registry.push(model, name="bert")
    pull("bert")
    assert [tensor.name for tensor in config("bert").input] == ["x"]


@pytest.mark.parametrize(
    "odd",
    [
        helper.make_tensor_sequence_value_info("sequence", TensorProto.FLOAT, [1]),
        helper.make_value_info("map", helper.make_map_type_proto(TensorProto.INT64, value("", [1]).type)),
        value("unranked", None),
        value("complex", [1], TensorProto.COMPLEX64),
        value("empty", [0, 3]),
    ],
    ids=lambda odd: odd.name,
)
def test_what_triton_cannot_describe_is_refused_before_anything_is_written(registry, pull, odd):
    save(mlp(), Path("export/a.onnx"))
    save(identities(odd), Path("export/b.onnx"))
    registry.push("export", name="odd", bundle=True)
    assert f"cannot describe the input {odd.name}" in pull("odd", status=1).stderr
    assert not written()


def test_a_text_form_is_refused(registry, pull):
    registry.push(save(mlp(width=4), Path("tiny.json")))
    assert "text form" in pull("tiny", status=1).stderr


def test_from_a_server_and_then_offline(server, cli, pull, monkeypatch):
    server.local.push(save(mlp(), Path("export/m.onnx"), external="m.data"), name="bert")
    monkeypatch.setenv("ONNX_REGISTRY_URL", server.url)
    monkeypatch.setenv("ONNX_REGISTRY_TOKEN", server.token)
    pull("bert", "-o", "online")
    cli("pull", "bert")
    monkeypatch.delenv("ONNX_REGISTRY_TOKEN")
    pull("bert", "--offline")
    assert served("bert") == run_model(Path("online/bert/1/model.onnx/model.onnx")) == run_model(mlp())
    assert config_path("bert").read_text() == Path("online/bert/config.pbtxt").read_text()


PIN = "version_policy { specific { versions: [1] } }"
TUNING = """# tuned for größe; not versions: [1]
instance_group [ { count: 2, kind: KIND_GPU, gpus: [0, 1] } ]
dynamic_batching < max_queue_delay_microseconds: 100 >;
parameters { key: 'note' value: { string_value: "input { versions: [1] # " "\\"" } }
"""


@pytest.fixture
def edit(registry, pull):
    """Pulls version 1, and returns a function that replaces text in its configuration."""
    registry.push(mlp(0), name="bert")
    pull("bert")

    def replaced(*pairs):
        text = config_path("bert").read_bytes().decode()
        for old, new in pairs:
            assert old in text
            text = text.replace(old, new)
        config_path("bert").write_bytes(text.encode())
        return text

    return replaced


BATCHED = [("size: 0\n", f"size: 8\n{TUNING}"), ("[-1, 160]", "[160]")]


@pytest.mark.parametrize(
    "edits",
    [
        BATCHED,
        [*BATCHED, ("\n", "\r\n")],
        [('"x", data_type: TYPE_FP32, dims: [-1', '"x", data_type: TYPE_FP32, dims: [4')],
        [("dims: [-1, 160]", "dims: 16 dims: 10 reshape { shape: [-1, 160] }")],
        [('"x"', "'\\170'")],
        [('{ name: "y", data_type: TYPE_FP32, dims: [-1, 160] }', "")],
        [('{ name: "x", data_type: TYPE_FP32, dims: [-1, 160] }', "")],
    ],
)
def test_edits_outlast_a_later_version_and_a_rollback(registry, pull, config, edit, edits):
    edited = edit(*edits)
    config_path("bert").chmod(0o640)
    mode = config_path("bert").stat().st_mode
    registry.push(mlp(1), name="bert")
    for version in (2, 1):
        pull(f"bert:{version}")
        assert config_path("bert").read_bytes().decode() == edited.replace(PIN, PIN.replace("1", str(version)))
        assert config("bert").version_policy.specific.versions == [version]
    assert (served("bert", 2), config_path("bert").stat().st_mode) == (run_model(mlp(1)), mode)


@pytest.mark.parametrize(
    ("policy", "after"),
    [
        ("version_policy: { specific: { versions: 1 } }", "version_policy: { specific: { versions: 2 } }"),
        (PIN.replace("1", "1, 7"), PIN.replace("1", "1, 7, 2")),
        (PIN.replace("[1]", "1 versions: 7"), PIN.replace("[1]", "1 versions: 7 versions: 2")),
        (PIN.replace("1", "2, 1"), None),
        ("version_policy { all {} }", None),
        ("version_policy { latest { num_versions: 1 } }", None),
        ("", None),
    ],
)
def test_the_users_version_policy_comes_to_serve_the_version(registry, pull, config, edit, policy, after):
    edited = edit((PIN, f"# mine\n{policy}#"))
    registry.push(mlp(1), name="bert")
    pull("bert")
    assert config_path("bert").read_text() == edited.replace(f"{policy}#", f"{after or policy}#")
    assert config("bert").name == "bert"


def test_a_rollback_that_the_users_policy_would_not_serve_is_refused(registry, pull, edit):
    edit((PIN, ""))
    registry.push(mlp(1), name="bert")
    pull("bert")
    assert "version_policy" in pull("bert:1", status=1).stderr


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (mlp(width=4), "the input x is float32[batch,4], and it has the shape [-1, 160]"),
        (mlp(batch=1), "the input x is float32[1,160]"),
        (identities(value("x", ["batch", 160], TensorProto.INT64)), "it has TYPE_FP32"),
        (identities(value("x", ["batch", 160])), "there is no output y"),
        (identities(value("x", ["batch", 160]), value("mask", [1])), "it lacks the input mask"),
    ],
)
def test_edited_configuration_that_no_longer_fits_says_why(registry, pull, edit, model, message):
    edited = edit(*BATCHED)
    registry.push(model, name="bert")
    assert message in pull("bert", status=1).stderr.replace("batch, ", "batch,").replace("[1, ", "[1,")
    assert (config_path("bert").read_bytes().decode(), len(written())) == (edited, 2)


def test_inputs_that_triton_feeds_or_that_have_a_default_fit(registry, pull, edit):
    feeds = 'sequence_batching { control_input [{ name: "start" }] state [{ input_name: "past" }] }\n'
    edit((PIN, feeds + PIN + 'input { name: "b0" data_type: TYPE_FP32 dims: 160 optional: true }'))
    model = mlp(1)
    model.graph.input.extend([value("start", [1]), value("past", [1]), value("b0", [160])])
    registry.push(model, name="bert")
    pull("bert")


@pytest.mark.parametrize(
    "broken", ["input [ {", "}", 'a: "open', pytest.param("a {" * 2000, id="deep"), "max_batch_size: many", "input: 3"]
)
def test_configuration_that_cannot_be_read_is_left_alone(pull, edit, broken):
    edited = edit(("max_batch_size: 0", broken))
    assert "cannot be read" in pull("bert", status=1).stderr
    assert config_path("bert").read_text() == edited


def test_configuration_that_is_a_link_stays_one(registry, pull, edit, tmp_path):
    edit(*BATCHED)
    config_path("bert").symlink_to(config_path("bert").rename(tmp_path / "mine.pbtxt"))
    registry.push(mlp(1), name="bert")
    pull("bert")
    assert config_path("bert").is_symlink() and PIN.replace("1", "2") in (tmp_path / "mine.pbtxt").read_text()


def test_configuration_that_names_another_file_does_not_fit(pull, edit):
    edit(("size: 0\n", 'size: 0\ndefault_model_filename: "net.onnx"\n'))
    assert "default_model_filename is net.onnx" in pull("bert", status=1).stderr


def vague_output(shape=("n", "y_dim_1")):
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
    return make_model(nodes, [value("x", ["n", 160])], [value("y", shape)], [weight("w", (160, 128))])


@pytest.mark.parametrize("shape", [("n", "y_dim_1"), None])
def test_output_dims_are_those_of_a_session(registry, pull, config, session, shape):
    registry.push(path := save(vague_output(shape), Path("net.onnx"), external="w.bin"))
    pull("net")
    assert [list(output.dims) for output in config("net").output] == session(path) == [[-1, 128]]
    assert "estimate" not in config_path("net").read_text()


def test_output_dims_of_a_real_export_that_only_the_optimiser_finds(registry, pull, config, session, real_export):
    model = onnx.load(real_export("onnx/model_quantized.onnx"))
    model.graph.output[0].type.tensor_type.shape.dim[2].dim_param = "hidden"
    del model.graph.value_info[:]
    registry.push(path := save(model, Path("net.onnx")))
    pull("net")
    assert [list(output.dims) for output in config("net").output] == session(path) == [[-1, -1, 384]]


def test_output_dims_of_a_model_that_does_not_load_here_are_a_marked_estimate(registry, pull, config, session):
    model = vague_output()
    model.graph.node.append(helper.make_node("Mine", ["x"], ["z"], domain="mine"))
    model.graph.output.append(value("z", ["n", 3]))
    model.opset_import.append(helper.make_opsetid("mine", 1))
    registry.push(model, name="net")
    pull("net")
    assert [list(output.dims) for output in config("net").output] == [[-1, 128], [-1, 3]]
    assert "estimate" in config_path("net").read_text()


@pytest.mark.parametrize("dims", ["[-1, -1]", "[4, 128]"])
def test_edited_output_dims_must_be_exactly_those_of_a_session(registry, pull, session, dims):
    registry.push(vague_output(), name="net")
    pull("net")
    config_path("net").write_text(config_path("net").read_text().replace("[-1, 128]", dims))
    assert f"the output y is float32[n,128], and it has the shape {dims}" in pull("net", status=1).stderr


def test_data_that_only_a_single_value_in_an_attribute_names(registry, pull):
    fill = onnx.numpy_helper.from_array(np.array([7], np.float32), "fill")
    Path("fill.bin").write_bytes(fill.raw_data)
    onnx.external_data_helper.set_external_data(fill, "fill.bin")
    fill.ClearField("raw_data")
    nodes = [helper.make_node("Shape", ["x"], ["s"]), helper.make_node("ConstantOfShape", ["s"], ["y"], value=fill)]
    registry.push(save(make_model(nodes, [value("x", [1, 160])], [value("y", [1, 160])]), Path("net.onnx")))
    pull("net")
    assert written() == {"net/config.pbtxt", "net/1/model.onnx/model.onnx", "net/1/model.onnx/fill.bin"}
    pulled = onnx.load("model_repository/net/1/model.onnx/model.onnx")
    assert onnx.numpy_helper.to_array(pulled.graph.node[1].attribute[0].t).tolist() == [7]


def test_interrupted_pull_leaves_no_version_folder_and_resumes(registry, pull):
    def interrupt(done, _):
        if done > 150_000:
            raise KeyboardInterrupt

    registry.push(mlp(), name="bert")
    with pytest.raises(KeyboardInterrupt):
        registry.pull("bert", layout="triton", progress=interrupt)
    assert not Path("model_repository/bert/1").exists()
    pull("bert")
    assert (written(), served("bert")) == ({"bert/config.pbtxt", "bert/1/model.onnx"}, run_model(mlp()))
