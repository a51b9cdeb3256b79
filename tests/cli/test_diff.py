import numpy as np
import pytest

from tests.support.models import conv, mlp, save

HOSTILE = "\x1b[2J\n# [a](http://example.com) <b>@all</b> | ```"


@pytest.mark.parametrize(
    ("kinds", "status"), [("breaking", 0), ("graph,files", 0), ("weights", 3), ("graph, Weights", 3), ("wieghts", 2)]
)
def test_fail_on_exits_3_only_for_a_kind_that_changed(cli, workspace, kinds, status):
    save(conv(1), workspace / "new.onnx")
    result = cli("diff", "net.onnx", "new.onnx", "--fail-on", kinds, status=status)
    assert ("Failed on: weights." in result.stderr) == (status == 3)
    assert ("Changed: weights." in result.stdout) == (status != 2)


def test_lost_batch_axis_fails_the_gate_and_still_prints_json(cli, workspace):
    cli("push", save(mlp(width=4), workspace / "mlp.onnx"))
    save(mlp(width=4, batch=1), workspace / "new.onnx")
    result = cli.json("diff", "mlp:1", "new.onnx", "--fail-on", "breaking", status=3)
    (graph,) = result["graphs"]
    assert (result["changes"], result["files"]) == (["interface", "breaking"], [])
    assert graph.keys() >= {"old", "new", "header", "opsets", "ops", "interface", "nodes", "tensors"}
    assert graph["interface"][0].keys() == {"kind", "name", "old", "new", "breaking", "reason"}
    assert (graph["nodes"]["unchanged"], graph["tensors"]["unchanged"]) == (6, 4)


def test_attribute_that_is_not_finite_is_still_strict_json(cli, workspace):
    save(conv(limit=float("nan")), workspace / "new.onnx")
    (node,) = cli.json("diff", "net.onnx", "new.onnx")["graphs"][0]["nodes"]["changed"]
    assert node["attributes"] == [{"name": "limit", "old": None, "new": "nan"}]


def test_identical_models_take_one_line_and_pass_every_gate(cli):
    cli("push", "net.onnx")
    result = cli("diff", "net", "net.onnx", "--fail-on", "metadata,files,weights,graph,interface,breaking")
    assert result.stdout == "net:1 → net.onnx  Identical.\n"


def test_push_prints_how_the_version_differs_from_the_last(cli, workspace):
    cli("push", "net.onnx")
    assert "same graph, new weights" in cli("push", save(conv(1), workspace / "net.onnx")).stdout


def test_missing_file_is_an_error_that_names_it(cli):
    assert "gone.onnx" in cli("diff", "net.onnx", "gone.onnx", status=1).stderr


@pytest.fixture
def hostile(workspace):
    model = conv(1, note=HOSTILE)
    model.doc_string = model.graph.node[0].name = model.graph.node[0].input[1] = HOSTILE
    model.graph.initializer[0].name = HOSTILE
    return save(model, workspace / "new.onnx")


@pytest.mark.parametrize("options", [[], ["--detail"]])
def test_text_of_a_model_cannot_steer_the_terminal(cli, hostile, options):
    text = cli("diff", "net.onnx", hostile, *options, color=True).stdout
    assert "\\x1b[2J\\n# [a]" in text and "\x1b[2J" not in text and "\n# " not in text


def test_text_of_a_model_is_not_markup_in_markdown(cli, hostile):
    text = cli("diff", "net.onnx", hostile, "--format", "markdown", "--detail").stdout
    parts = text.split("\n````")
    outside, fenced = "".join(parts[::2]), "".join(parts[1::2])
    assert "<b>@all</b>" in fenced and "\x1b" not in text and "\n# " not in text
    assert not any(markup in outside for markup in ("<b>", "[a]", "@all", "http://", "```"))
    assert {row.replace("\\|", "").count("|") for row in outside.splitlines() if row.startswith("|")} == {6}


def test_push_names_the_attachments_that_came_went_or_changed(cli, workspace):
    def push(**files):
        for name, text in files.items():
            (workspace / f"{name}.json").write_text(text)
        return cli("push", "net.onnx", *(f"--attach={name}.json" for name in files)).stdout

    push()
    assert "same weights, tokenizer.json added." in push(tokenizer="1")
    assert "same weights, tokenizer.json changed." in push(tokenizer="2")
    assert "tokenizer.json removed, a.json added, b.json added and 2 more." in push(a="", b="", c="", d="")


def non_finite(number):
    model = conv()
    model.graph.initializer[0].raw_data = np.float32(number).tobytes() + model.graph.initializer[0].raw_data[4:]
    return model


@pytest.mark.parametrize("number", [np.nan, np.inf])
def test_fail_on_nan_is_the_gate_of_ci(cli, workspace, number):
    save(non_finite(number), workspace / "new.onnx")
    assert "Failed on: nan." in cli("diff", "net.onnx", "new.onnx", "--fail-on", "breaking,nan", status=3).stderr
    cli("diff", "new.onnx", "net.onnx", "--fail-on", "nan")
    cli("diff", "net.onnx", "new.onnx", "--fail-on", "target", status=2)


def test_fail_on_nan_sees_a_graph_that_a_bundle_gained(cli, workspace):
    for name, model in (("a", conv()), ("b", non_finite(np.nan))):
        save(model, workspace / f"both/{name}.onnx")
        cli("push", "both", "--bundle")
    for new in ("both:2", "both/"):
        cli("diff", "both:1", new, "--fail-on", "nan", status=3)


def test_one_version_is_compared_with_the_nearest_before_it(cli, registry):
    for seed in range(4):
        registry.push(conv(seed), name="clf", alias=f"a{seed}" if seed == 2 else ())
    registry.delete("clf:2")
    for ref, title in {
        "clf:3": "clf:1 → clf:3",
        "clf:a2": "clf:1 → clf:3",
        "clf": "clf:3 → clf:4",
        "clf#model.onnx": "clf:3#model.onnx → clf:4#model.onnx",
    }.items():
        assert cli("diff", ref).stdout.startswith(f"{title} ")
    assert "clf:1 has no earlier version" in cli("diff", "clf:1", status=1).stderr
    assert "registry diff REF net.onnx" in cli("diff", "net.onnx", status=2).stderr
