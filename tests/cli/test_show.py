from onnx import helper

from tests.support.models import conv, make_model, mlp, save, value, weight


def lines(result):
    return [" ".join(line.split()) for line in result.stdout.splitlines()]


def test_show_lists_history_signature_operators_and_weights(cli, registry):
    registry.push("net.onnx", alias="staging", tags={"team": "vision"}, metrics={"f1": 0.5}, message="first")
    shown = lines(cli("show", "net"))
    assert shown[0].startswith("net:1 (staging) ")
    assert set(shown) >= {
        "message first",
        "tags team=vision",
        "metrics f1=0.5",
        "format ONNX, IR 8, ai.onnx 17",
        "image float32[batch,3,8,8]",
        "features float32[batch,4,?,?]",
        "Operators 1 node of 1 kind",
        "float32 1 tensor 108 432 B",
    }
    assert "Tensors" not in shown
    assert lines(cli("show", "net", "--tensors"))[-1].startswith("kernel float32[4,3,3,3] 432 B ")


def test_json_has_the_documented_keys(cli, registry):
    registry.push("net.onnx")
    shown = cli.json("show", "net", "--tensors")
    (file,), (graph,) = shown["files"], shown["graphs"]
    for record, keys in [
        (shown, "name version digest aliases tags metrics provenance"),
        (file, "path role size sha256"),
        (graph, "path header opsets ops inputs outputs functions weights warnings"),
        (graph["header"], "ir_version producer_name producer_version domain model_version doc_string graph_name"),
        (graph["ops"][0], "domain op_type since_version count"),
        (graph["weights"], "tensors parameters bytes by_dtype"),
        (graph["tensors"][0], "name dtype shape elements bytes min max mean std zeros nans infs"),
    ]:
        assert record.keys() >= set(keys.split())
    output = {"name": "features", "type": "float32[batch,4,?,?]", "dtype": "float32", "shape": ["batch", 4, None, None]}
    assert graph["outputs"][0].items() >= output.items()
    assert (graph["opsets"], graph["header"]["metadata"]) == ({"ai.onnx": 17}, [])
    assert "tensors" not in cli.json("show", "net")["graphs"][0]


def test_file_is_shown_without_making_a_registry(cli, isolated):
    assert lines(cli("show", "net.onnx"))[0].startswith("net.onnx ")
    assert "version" not in cli.json("show", "net.onnx")
    assert cli.json("show", "absent.onnx", status=1)["error"]["code"] == "no-such-file"
    assert not (isolated / "registry").exists()


def test_existing_file_wins_over_a_model_of_that_name(cli, registry, workspace):
    registry.push(mlp(width=4), name="net")
    (workspace / "net.onnx").rename("net")
    assert "name" not in cli.json("show", "net")
    assert cli.json("show", "net:1")["name"] == "net"


def test_bundle_is_shown_graph_by_graph_with_its_files(cli, workspace):
    save(conv(1), workspace / "second.onnx")
    cli("push", ".", "--bundle", "--name", "pair")
    assert {"net.onnx", "second.onnx", "Files"} <= set(lines(cli("show", "pair")))


def test_escape_sequences_in_a_model_stay_text(cli, workspace):
    text = "a\x1b]0;title\x07\x1b[2J\x9b\r\u202ez"
    node = helper.make_node(text, [text], ["y"], domain=text)
    fields = {"producer_name": text, "doc_string": text, "domain": text, "domains": {text: 1}}
    model = make_model([node], [value(text, [text])], [value("y", [1])], [weight(f"w{text}", (2,))], **fields)
    model.graph.name = text
    helper.set_model_props(model, {text: text})
    save(model, workspace / "odd.onnx")
    # With colour on, since click strips some sequences from output that has none.
    outputs = [cli("push", "odd.onnx", "-m", text, "--tag", f"note={text}", color=True).output]
    for command in ("show odd --tensors", "show odd.onnx", "list odd", "search", "ops", "tag set odd a=b"):
        outputs.append(cli(*command.split(), color=True).output)
        assert "a\\x1b]0;title" in outputs[-1], command
    outputs += [cli(command, text, status=1, color=True).output for command in ("show", "pull", "push")]
    for output in outputs:
        assert not [raw for raw in ("\x1b]", "\x1b[2J", "\x07", "\x9b", "\r", "\u202e") if raw in output]
    assert cli.json("show", "odd")["graphs"][0]["header"]["doc_string"] == text


def test_show_says_what_it_shortens_and_keeps_a_metric_whole(cli, registry):
    registry.push(mlp(0, width=4), name="chain")
    for seed in range(1, 9):
        registry.push(mlp(seed, width=4), name="chain", parent=f"chain:{seed}", message="x" * 300)
    registry.tag("chain:9", metrics={"steps": 1200005})
    shown = lines(cli("show", "chain"))
    assert f"message {'x' * 199}… (shortened; --json has all of it)" in shown and "metrics steps=1200005" in shown
    assert any(line.endswith("← chain:3 and 2 more; --json lists all") for line in shown)
